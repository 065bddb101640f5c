package access_test

import (
	"testing"
	"time"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
	"google.golang.org/protobuf/encoding/protowire"
)

func readRequest(m *wire.Message) *wire.Message {
	m.Kind = &wire.Message_Request{Request: &wire.Request{Groups: []string{lock.ReadGroup}, LeaseMs: 1000, Content: true}}
	return m
}

func TestAShareIsSyncedAndTakesTheReadRight(t *testing.T) {
	r := newRig(t)
	d := r.write(1, 0)
	fetch := func(action wire.Action) *wire.Message {
		m := r.message(action)
		m.Kind = &wire.Message_Fetch{Fetch: &wire.Fetch{Version: 1, Hash: d.Hash[:], Share: true}}
		return m
	}
	for _, m := range []*wire.Message{readRequest(r.message(wire.Action_READ)), fetch(wire.Action_READ)} {
		if a := r.tell(0, "reader", m, nil); a.extra.GetShare() == nil || a.Reply.Share.GetVersion() != 1 || !a.synced {
			t.Errorf("the reader gets %v (synced %v), want a share on a synced record", a.Reply, a.synced)
		}
		r.refused(r.tell(0, "locker", m, nil), "lacks the read right")
		r.refused(r.tell(0, "nobody", m, nil), "lacks the read right")
	}
	for _, action := range []wire.Action{wire.Action_LOCK, wire.Action_SETTLE} {
		r.refused(r.tell(0, "locker", readRequest(r.message(action)), nil), "does not go with its action")
		r.refused(r.tell(0, "locker", fetch(action), nil), "does not go with its action")
	}
}

func TestAMarkerOpensNoOtherName(t *testing.T) {
	r := newRig(t)
	d := r.write(1, 0)
	sealed, err := d.Match(d.body)
	marker, markerErr := names.Marker(name, "today")
	if err != nil || markerErr != nil {
		t.Fatal(err, markerErr)
	}
	m := r.message(wire.Action_READ)
	m.Name, m.Kind = marker, &wire.Message_Fetch{Fetch: &wire.Fetch{Share: true, Capsule: d.Capsule}}
	r.refused(r.tell(0, "locker", m, &wire.Extra{Capsule: sealed.Capsule.Bytes()}), "made for something else")
	r.refused(r.tell(0, "reader", m, nil), "lacks the")
}

func TestAWaiterIsDroppedWithItsTicket(t *testing.T) {
	r := newRig(t)
	r.write(1, 0)
	holder := r.lock("writer", wire.Action_LOCK, 2, 0)
	if a := r.tell(0, "reader", readRequest(r.message(wire.Action_READ)), nil); a.Reply.GetWait() == nil {
		t.Fatalf("the reader gets %v, want a wait", a.Reply)
	}
	r.Change(&wire.Change{Kind: &wire.Change_Revoke{Revoke: &wire.Revocation{User: "reader", Scope: "*"}}})
	r.cores[0].SetRoster(r.now, r.Roster)
	r.release(holder, true)
	if grants := r.cores[0].Checkpoint().Grants; len(grants) != 0 {
		t.Errorf("the node has granted %v", grants)
	}
}

func TestWhatAWriterMayNotStore(t *testing.T) {
	r := newRig(t)
	h := r.lock("writer", wire.Action_WRITE, 5, 0)
	good := r.draft("writer", name, 5, nil)
	r.refused(r.store(h, 0, wire.Action_WRITE, r.draft("other", name, 5, nil)), "not signed by this user")
	r.refused(r.store(h, 0, wire.Action_WRITE, r.draft("writer", name, 4, nil)), "not made under this hold")
	r.refused(r.store(h, 0, wire.Action_WRITE, r.draft("writer", "prod/y", 5, nil)), "made for something else")
	r.refused(r.store(h, 0, wire.Action_WRITE, r.draft("writer", name, 5, good.Mark())), "is not certified")
	r.refused(r.store(h, 0, wire.Action_WRITE, draft{good.Record, r.draft("writer", name, 5, nil).body}), "not the one that the record names")
	r.refused(r.store(h, 0, wire.Action_DELETE, good), "does not go with its action")
	r.refused(r.store(h, 0, wire.Action_SETTLE, good), "no quorum endorsed")
	r.refused(r.store(h, 1, wire.Action_WRITE, good), "not live")
	if a := r.store(h, 0, wire.Action_WRITE, good); a.Reply.GetStored() == nil {
		t.Fatalf("the good record gets %v", a.Reply)
	}
	r.refused(r.store(h, 0, wire.Action_WRITE, r.draft("writer", name, 5, nil)), "holds a later head")
	r.now.Mono += 2 * time.Second
	r.refused(r.store(h, 0, wire.Action_WRITE, good), "not live")
}

func TestAReaderCannotWriteUnderItsSettlingLock(t *testing.T) {
	r := newRig(t)
	h := r.lock("reader", wire.Action_SETTLE, 1, 0, 1, 2)
	own := r.draft("reader", name, 1, nil)
	r.refused(r.store(h, 0, wire.Action_WRITE, own), "lacks the write right")
	r.refused(r.store(h, 0, wire.Action_SETTLE, own), "no quorum endorsed")
	r.refused(r.endorse(h, 0, own.Mark(), h.receipts(), own.Signed), "highest head")
}

func TestAReaderCannotUndoAWriteWithOldGrants(t *testing.T) {
	r := newRig(t)
	h := r.lock("reader", wire.Action_SETTLE, 9, 0, 1, 2)
	old := h.receipts()
	r.release(h, false)
	d := r.write(5, 0, 1, 2)
	r.ask(h, 0, 1, 2)
	r.refused(r.endorse(h, 0, nil, old, nil), "later head than the grants show")
	r.refused(r.endorse(h, 0, nil, h.receipts(), nil), "highest head")
	if a := r.endorse(h, 0, d.Mark(), h.receipts(), d.Signed); a.Reply.GetEndorsed() == nil {
		t.Errorf("finishing the write gets %v", a.Reply)
	}
}

func TestOneFenceSettlesOneVersion(t *testing.T) {
	r := newRig(t)
	d := r.write(1, 3)
	h := r.lock("reader", wire.Action_SETTLE, 2, 0, 1, 2, 3)
	if a := r.endorse(h, 1, nil, h.receipts()[:3], nil); a.Reply.GetEndorsed() == nil {
		t.Fatalf("the first endorsement gets %v", a.Reply)
	}
	r.refused(r.endorse(h, 1, d.Mark(), h.receipts()[1:], d.Signed), "another head was endorsed")
}

func TestARequestMustProveWhatItClaims(t *testing.T) {
	r := newRig(t)
	h := r.lock("writer", wire.Action_LOCK, 1, 0, 1, 2)
	claim := func(user string, request *wire.Request, receipts []*wire.Receipt) answer {
		request.LeaseMs = 1000
		m := &wire.Message{Id: h.message.Id, Name: name, Action: wire.Action_LOCK, Kind: &wire.Message_Request{Request: request}}
		return r.tell(3, user, m, &wire.Extra{Receipts: receipts})
	}
	r.refused(claim("writer", &wire.Request{Fence: 1, Held: true}, h.receipts()[:2]), "not from a quorum")
	r.refused(claim("writer", &wire.Request{Fence: 1, Held: true}, append(h.receipts()[:2], h.receipts()[0])), "repeated")
	r.refused(claim("writer", &wire.Request{Fence: 2, Held: true}, h.receipts()), "says something else")
	r.refused(claim("other", &wire.Request{Fence: 1, Held: true}, h.receipts()), "says something else")
	r.refused(claim("writer", &wire.Request{Fence: 1, Durable: true}, nil), "only a lock that was entered")
	r.refused(claim("writer", &wire.Request{Fence: 1, Rank: 7}, h.receipts()), "does not follow from the stamps")

	forged := h.receipts()
	var head wire.Head
	if err := head.UnmarshalVT(forged[0].Head.Body); err != nil {
		t.Fatal(err)
	}
	head.Clock++
	forged[0] = &wire.Receipt{Head: &wire.Signed{Body: wire.Encode(&head), Signature: forged[0].Head.Signature}, Record: forged[0].Record, Index: forged[0].Index, Path: forged[0].Path}
	r.refused(claim("writer", &wire.Request{Fence: 1, Rank: 1}, forged), "not signed by its node")

	if a := claim("writer", &wire.Request{Fence: 1, Held: true, Durable: true}, h.receipts()); !a.Reply.GetGrant().GetDurable() || !a.synced {
		t.Errorf("a true claim gets %v (synced %v), want a synced durable grant", a.Reply, a.synced)
	}
}

func TestNobodyExhaustsTheFences(t *testing.T) {
	r := newRig(t)
	m := r.message(wire.Action_LOCK)
	m.Kind = &wire.Message_Request{Request: &wire.Request{LeaseMs: 1000, Fence: uint64(r.now.Wall) + 1}}
	if a := r.tell(0, "locker", m, nil); a.Reply.GetGrant() == nil || a.Reply.GetGrant().Fence != 0 || a.Head.Clock > 10 {
		t.Errorf("a fence past the wall clock gets %v, with the counter at %d", a.Reply, a.Head.Clock)
	}
}

func TestWhoMayEndAHold(t *testing.T) {
	r := newRig(t)
	h := r.lock("writer", wire.Action_LOCK, 1, 0, 1, 2, 3)
	id := lock.ID{Session: clientOf("writer").Session, Request: h.message.Id}
	end := func(node int, user string, action wire.Action, receipts ...*wire.Receipt) answer {
		m := r.message(action)
		m.Kind = &wire.Message_End{End: &wire.End{Request: id.Wire(), Release: true}}
		return r.tell(node, user, m, &wire.Extra{Receipts: receipts})
	}
	r.refused(end(0, "locker", wire.Action_UNLOCK), "lacks the write right")
	forced := []answer{end(0, "other", wire.Action_UNLOCK), end(1, "admin", wire.Action_UNLOCK)}
	for _, a := range []answer{end(2, "locker", wire.Action_SETTLE), end(2, "locker", wire.Action_SETTLE, forced[0].Receipt)} {
		if a.Reply.GetOver() != nil {
			t.Error("a hold was ended on less than the word of f+1 nodes")
		}
	}
	forced = append(forced, end(2, "locker", wire.Action_SETTLE, forced[0].Receipt, forced[1].Receipt), end(3, "writer", wire.Action_SETTLE))
	for n, a := range forced {
		if a.Reply.GetOver() == nil || !a.synced {
			t.Errorf("node %d answers %v (synced %v), want a synced end", n, a.Reply, a.synced)
		}
		r.refused(r.tell(n, "writer", h.message, nil), "by force")
		if len(r.cores[n].Checkpoint().Grants) != 1 {
			t.Errorf("node %d cut the lease short", n)
		}
	}
}

func TestACommitNeedsItsCertificate(t *testing.T) {
	r := newRig(t)
	d := r.write(1, 0, 1, 2)
	receipts := r.lock("reader", wire.Action_SETTLE, 2, 0, 1, 2).receipts()
	commit := func(receipts []*wire.Receipt) *wire.Mark {
		m := r.message(wire.Action_SETTLE)
		m.Kind = &wire.Message_Commit{Commit: &wire.Commit{}}
		r.tell(3, "reader", m, &wire.Extra{Certificate: history.Certify(d.Mark(), receipts), Records: []*wire.Signed{d.Signed}, Body: d.body})
		return r.cores[3].Disk.Object(name).GetHead()
	}
	if head := commit(receipts[:2]); head != nil {
		t.Errorf("two receipts made %v the head", head)
	}
	if head := commit(receipts); !head.Same(d.Mark()) {
		t.Errorf("a certificate left the head at %v", head)
	}
}

// FuzzCore gives a node that holds a secret any message, from a user who may only
// lock and from one who may do anything.
func FuzzCore(f *testing.F) {
	seed := newRig(f)
	d := seed.write(1, 0, 1, 2)
	h := seed.lock("locker", wire.Action_SETTLE, 2, 0, 1, 2)
	extra := wire.Encode(&wire.Extra{Receipts: h.receipts(), Body: d.body, Grant: 5, Certificate: history.Certify(d.Mark(), h.receipts())})
	for _, m := range []*wire.Message{
		h.message, readRequest(&wire.Message{}),
		{Kind: &wire.Message_Store{Store: &wire.Store{Hold: h.message.Id, Mark: d.Mark().Under(2), Record: d.Signed}}},
		{Kind: &wire.Message_Endorse{Endorse: &wire.Endorse{Hold: h.message.Id, Mark: d.Mark().Under(2)}}},
		{Kind: &wire.Message_Commit{Commit: &wire.Commit{}}},
		{Kind: &wire.Message_Fetch{Fetch: &wire.Fetch{Version: 1, Hash: d.Hash[:], Share: true, Proof: true}}},
		{Kind: &wire.Message_Walk{Walk: &wire.Walk{Last: 9}}},
		{Kind: &wire.Message_List{List: &wire.List{}}},
		{Kind: &wire.Message_End{End: &wire.End{}}},
	} {
		for action := range wire.Action_UNLOCK {
			m.Name, m.Action = name, action+1
			f.Add(wire.Encode(m), extra)
		}
	}
	f.Fuzz(func(t *testing.T, message, extra []byte) {
		m, e := new(wire.Message), new(wire.Extra)
		if m.UnmarshalVT(message) != nil || e.UnmarshalVT(extra) != nil {
			return
		}
		r := newRig(t)
		stored := r.write(1, 0)
		r.lock("locker", wire.Action_SETTLE, 2, 0)
		if a := r.tell(0, "locker", m, e); a.extra.GetShare() != nil && m.Name == name {
			t.Errorf("a user without the read right got a share through %v", m)
		}
		if head := r.cores[0].Disk.Object(name).GetHead(); !head.SameVersion(stored.Mark()) && head.GetFence() != 1 {
			t.Errorf("a user without the write right made %v the head", head)
		}
		r.tell(0, "writer", m, e)
	})
}

func TestPaddingOnAMarkIsNotStored(t *testing.T) {
	r := newRig(t)
	h, d := r.lock("writer", wire.Action_WRITE, 1, 0), r.draft("writer", name, 1, nil)
	padded := new(wire.Mark)
	if err := padded.UnmarshalVT(protowire.AppendBytes(protowire.AppendTag(wire.Encode(d.Mark()), 99, protowire.BytesType), make([]byte, 2000))); err != nil {
		t.Fatal(err)
	}
	m := r.message(wire.Action_WRITE)
	m.Kind = &wire.Message_Store{Store: &wire.Store{Hold: h.message.Id, Mark: padded, Record: d.Signed}}
	r.tell(0, "writer", m, &wire.Extra{Body: d.body, Grant: h.grants[0].Reply.GetGrant().Serial})
	if got, want := r.cores[0].Disk.Object(name).GetHead().SizeVT(), d.Mark().SizeVT(); got != want {
		t.Errorf("the head takes %d bytes, want %d", got, want)
	}
}
