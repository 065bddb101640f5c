package audit

import (
	"cmp"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// Place is where a row stands in the log. An honest node ships its journal in order,
// so places order its rows as it wrote them, through all its incarnations.
type Place uint64

// turnBits can count the rows of an entry, since each takes a session's 16 bytes of
// one [wire.MaxFrame].
const turnBits = 20

// Index returns that of the log's entry.
func (p Place) Index() uint64 { return uint64(p) >> turnBits }

// Digest returns the rows of the log's entry at index, a shipment that was checked
// against those heads. They point into it. A reply that does not decode, or is too
// large, is its node's fault, and must not hide the others.
func Digest(index uint64, heads []*wire.Head, shipment *wire.Shipment) (rows []*wire.Row) {
	for i, head := range heads {
		for _, encoded := range shipment.Batches[i].Records {
			var record wire.Record
			if len(encoded) > journal.MaxReply || !hasReply(encoded) || record.UnmarshalVTUnsafe(encoded) != nil {
				continue
			}
			if r := rowOf(record.GetReply()); r != nil {
				r.Place = index<<turnBits | uint64(len(rows))
				r.Node, r.Incarnation, r.Seq = head.Node, head.Incarnation, head.Seq
				r.Clock, r.Wall, r.Epoch = head.Clock, head.Wall, head.Epoch
				rows = append(rows, r)
			}
		}
	}
	return rows
}

var replyField = (*wire.Record)(nil).ProtoReflect().Descriptor().Fields().ByName("reply").Number()

// hasReply spares the decoding of inputs, which are most of a journal. It passes
// whatever it cannot read on to the decoder.
func hasReply(record []byte) bool {
	for len(record) > 0 {
		field, _, size := protowire.ConsumeField(record)
		if size < 0 || field == replyField {
			return true
		}
		record = record[size:]
	}
	return false
}

// rowOf returns nil for a reply that belongs to no line.
func rowOf(r *wire.Reply) *wire.Row {
	if len(r.GetSession()) != len(journal.Session{}) {
		return nil
	}
	op, seen := sight(r)
	name, once := names.SplitMarker(r.Name)
	switch {
	case op == "", once != "" && op == "history": // the look at a marker is part of the lock
		return nil
	case once != "" && op == "write":
		op = "once"
	}
	row := &wire.Row{
		Name: name, Session: r.Session, Id: cmp.Or(r.Op, r.Id), Op: op, User: r.User, Once: once,
		Stage: uint32(seen.stage), Version: seen.version, Fence: seen.fence,
		Right: r.GetRefusal().GetRight(), Renewal: r.GetGrant().GetRenewal(),
	}
	if topicOps[r.Action] != "" {
		row.Detail = topicDetail(r)
	}
	if op == "purge" {
		row.Detail = "and all versions before it"
	}
	if op == "lock" {
		row.Group = r.GetGrant().GetGroup()
	}
	return row
}

func sight(r *wire.Reply) (op string, s sighting) {
	if r.Action > wire.Action_ACTION_UNSPECIFIED && r.Action <= wire.Action_UNLOCK {
		op = Ops[r.Action-1]
	} else if r.Action == wire.Action_RUN {
		op = "run"
	} else if r.Action == wire.Action_BACKUP {
		return "backup", sighting{stage: done}
	} else if r.Action == wire.Action_PURGE {
		op = "purge"
	}
	op = cmp.Or(op, topicOps[r.Action])
	switch kind := r.Kind.(type) {
	case *wire.Reply_Refusal:
		s.stage = refused
		if kind.Refusal.GetCause() == wire.Refusal_DENIED {
			s.stage = denied
		}
		op = cmp.Or(op, "lock")
	case *wire.Reply_Grant:
		if g := kind.Grant; g.GetFence() != 0 || g.GetGroup() != "" {
			s.stage, s.fence = admitted, g.Fence
		}
	case *wire.Reply_Stored:
		s.stage, s.version, s.fence = done, kind.Stored.GetVersion(), kind.Stored.GetFence()
	case *wire.Reply_Purged:
		s.stage, s.version = done, max(kind.Purged.GetBefore(), 1)-1
	case *wire.Reply_Published, *wire.Reply_Delivered:
		s.stage = done
	case *wire.Reply_Peeked, *wire.Reply_Served, *wire.Reply_Over:
		if s.stage = admitted; r.Action == wire.Action_SETTLE {
			op = "" // housekeeping for another operation
		} else if r.GetOver() != nil {
			s.stage = done
		}
	}
	switch {
	case r.Share != nil && r.Action == wire.Action_SUBSCRIBE:
		s.stage = done
	case r.Share != nil:
		return "read", sighting{stage: done, version: r.Share.Version}
	case s.stage == admitted && (op == "lock" || op == "list" || op == "history" || op == "locks" || op == "run"):
		s.stage = done
	}
	return op, s
}
