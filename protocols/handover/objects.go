package handover

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// Object is one name that some source lists.
type Object struct {
	Name string

	chosen *Chosen     // nil until it is known
	bar    *wire.Mark  // the highest head when the sources were first asked for evidence
	floor  *wire.Purge // nil if nothing is known to be purged
	below  *Chosen     // what is committed under an unfinished head, if no certificate shows it
	doubt  error       // why the sources last showed no head at all, if they did not
}

// Head returns the head that [Copier.Copy] brings, or nil until that is known.
func (o *Object) Head() *wire.Mark {
	if o.chosen == nil {
		return nil
	}
	return o.chosen.Head
}

// Assume has [Copier.Copy] take the highest head, though it found that unfinished. Every
// acknowledged write is below it. It is only for a store that has no vote.
func (o *Object) Assume() {
	if o.chosen == nil && o.bar != nil {
		o.chosen = &Chosen{Head: o.bar}
	}
}

// List returns the next names past after, and where to go on: [listing.End] after the last.
func (c *Copier) List(after string) (objects []*Object, next string, err error) {
	request := c.request()
	request.Kind = &wire.CopyRequest_HeadsAfter{HeadsAfter: []byte(after)}
	var pages []listing.Page[*wire.NamedHead]
	var heard quorum.Set
	err = c.Sources.Ask(c.From, request, func(from quorum.Node, answer []byte) Progress {
		var m wire.Heads
		if m.UnmarshalVT(answer) == nil {
			if p, ok := listing.NewPage(from, m.Heads, after, func(h *wire.NamedHead) (string, bool) { return h.GetName(), names.Valid(h.GetName()) }); ok {
				pages, heard = append(pages, p), heard|quorum.Only(from)
			}
		}
		return c.passable(heard)
	})
	if err != nil {
		return nil, "", err
	}
	next = listing.Merge(c.quorums(), pages, func(name string, row listing.Row[*wire.NamedHead]) bool {
		objects = append(objects, &Object{Name: name, chosen: c.agreed(row), floor: c.floor(name, row)})
		return true
	})
	return objects, next, nil
}

// agreed returns the head that a quorum has, if there is one.
func (c *Copier) agreed(row listing.Row[*wire.NamedHead]) *Chosen {
	for _, l := range row {
		head := l.Entry.GetHead().Bare()
		if !c.quorums().IsQuorum(row.Nodes(func(h *wire.NamedHead) bool { return h.GetHead().Same(head) })) {
			continue
		}
		if head.GetFence() == 0 {
			return &Chosen{Head: head}
		}
		// A holder that pinned it before the change has no certificate that would count after.
		return &Chosen{head, head, history.Certify(head, nil)}
	}
	return nil
}

// Copy brings a name's head, and every version below it, to the store. It returns false if
// the last write is not known to be finished: try again, once that has ended or was settled.
//
// To take such a head anyway would be to vote for it, behind the back of a later holder.
func (c *Copier) Copy(o *Object) (done bool, err error) {
	if o.chosen == nil {
		err = c.weigh(o)
	}
	own := c.Store.Object(o.Name)
	if err = cmp.Or(c.purge(o, own.GetPurge()), err); err != nil || o.chosen == nil {
		return false, err
	}
	if c.strands(o.Name, own, o.chosen.Head) {
		o.chosen = nil
		return false, nil
	}
	err = c.bring(o, own, *o.chosen)
	return err == nil, err
}

func (c *Copier) bring(o *Object, own *wire.Object, chosen Chosen) error {
	head := chosen.Head
	if head.Version <= own.GetWhole() && head.Compare(own.GetHead()) <= 0 && chosen.Committed.Compare(own.GetCommitted()) <= 0 {
		return nil
	}
	for next := head; next.Version > own.GetWhole(); {
		if record, err := history.ParseAt(o.Name, next, c.Store.Kept(o.Name, next)); err == nil {
			next = record.Before()
		} else if below, err := c.fetch(o.Name, next); err == nil {
			next = below
		} else if !c.purgedSince(o, next.Version) {
			return err
		}
	}
	c.Store.Adopt(o.Name, chosen)
	return nil
}

// strands reports whether the change of members would leave the store with a half-done write of
// a large version. That could be settled once the nodes that have its fragments are gone.
func (c *Copier) strands(name string, own *wire.Object, chosen *wire.Mark) bool {
	if !c.Roster.Quorums().Joint() || own.GetHead().Compare(chosen) <= 0 || own.Head.SameVersion(chosen) {
		return false
	}
	// A writer can store under a fence that it never entered on, and that no settling would pass.
	record, err := history.Parse(name, own.Copy.GetRecord())
	return err == nil && record.Predates(c.Roster.Term()) && own.Head.Fence <= c.entered
}

// fetch keeps some versions from one downwards, and returns the next below them. Each
// record vouches for its body and for the one before, so any node may supply them.
func (c *Copier) fetch(name string, next *wire.Mark) (*wire.Mark, error) {
	wanted := next.Version
	request := c.request()
	request.Kind = &wire.CopyRequest_Versions{Versions: &wire.Versions{Name: name, From: next}}
	first, failed := quorum.Node(crc32.ChecksumIEEE([]byte(name))%uint32(c.quorums().Seats())), quorum.Set(c.failed.Load())
	for _, n := range slices.AppendSeq(slices.Collect((c.From &^ failed).From(first)), (c.From & failed).From(first)) {
		// Another node may have what this one lacks, or spoils.
		_ = c.Sources.Ask(quorum.Only(n), request, func(_ quorum.Node, answer []byte) Progress {
			var m wire.VersionCopies
			if m.UnmarshalVTUnsafe(answer) != nil {
				return Lacking
			}
			for _, v := range m.Copies {
				record, err := history.ParseAt(name, next, v.GetRecord())
				if err != nil || c.Store.Keep(name, record, v.Body) != nil {
					break
				}
				next = record.Before()
			}
			return Complete
		})
		if next.Version < wanted {
			return next, nil
		}
		c.failed.Or(uint64(quorum.Only(n)))
	}
	return nil, fmt.Errorf("no node that answers has an intact copy of version %d of %q", wanted, name)
}
