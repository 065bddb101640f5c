package cheat

import (
	"slices"
	"sync"

	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
)

// eavesdropper knows the last words of each open request, so that it can make up a
// grant that the client will take.
type eavesdropper struct {
	mu       sync.Mutex
	requests map[lock.ID]*wire.Request
	heads    map[string]*wire.Mark
	waiting  []*wire.Reply // the first Wait of each request that has had no grant since
}

func idOf(r *wire.Reply) lock.ID { return lock.ID{Session: journal.Session(r.Session), Request: r.Id} }

func eavesdrop(lie func(*eavesdropper, *wire.Reply)) access.Hooks {
	e := &eavesdropper{requests: map[lock.ID]*wire.Request{}, heads: map[string]*wire.Mark{}}
	return access.Hooks{Hear: e.hear, Reply: func(r *wire.Reply, extra *wire.Extra) {
		e.mu.Lock()
		defer e.mu.Unlock()
		to := idOf(r)
		if lie(e, r); idOf(r) != to && extra != nil {
			r.Share, extra.Share, extra.Body = nil, nil, nil
		}
	}}
}

func (e *eavesdropper) hear(session journal.Session, messages []journal.Incoming) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, in := range messages {
		if id := (lock.ID{Session: session, Request: in.Message.Id}); in.Message.GetRequest() != nil {
			e.requests[id] = in.Message.GetRequest()
		} else if in.Message.GetRelease() != nil {
			delete(e.requests, id)
			e.stopWaiting(id)
		}
		var certificate wire.Certificate
		if certificate.UnmarshalVT(in.Extra.GetCertificate()) == nil {
			e.learn(in.Message.Name, certificate.Mark)
		}
	}
	return true
}

func (e *eavesdropper) learn(name string, head *wire.Mark) {
	if head.Compare(e.heads[name]) > 0 {
		e.heads[name] = head
	}
}

func (e *eavesdropper) stopWaiting(id lock.ID) (was bool) {
	before := len(e.waiting)
	e.waiting = slices.DeleteFunc(e.waiting, func(r *wire.Reply) bool { return idOf(r) == id })
	return len(e.waiting) < before
}

// suit makes a grant into one that answers a request.
func (e *eavesdropper) suit(g *wire.Grant, id lock.ID) {
	request := e.requests[id]
	g.Round, g.Fence, g.Floor, g.LeaseMs, g.Group = request.GetRound(), request.GetFence(), 0, request.GetLeaseMs(), ""
	if groups := request.GetGroups(); len(groups) > 0 {
		g.Group = groups[0]
	}
}

// doubleGrant tells everyone who should wait for a holder that they are in. It keeps
// its numbers rising and its heads fresh, so that this is its only lie.
func doubleGrant() access.Hooks {
	var last *wire.Grant
	var invented uint64
	return eavesdrop(func(e *eavesdropper, r *wire.Reply) {
		e.learn(r.Name, history.HeadIn(r))
		if g := ownGrant(r); g != nil && !g.Renewal {
			g.WriteNumber, last = g.WriteNumber+invented, g
		}
		if wait := r.GetWait(); wait.GetRival() != nil {
			g := &wire.Grant{Serial: last.GetSerial() + wait.Stamp, Stamp: wait.Stamp, WriteNumber: last.GetWriteNumber() + 1, ReadNumber: last.GetReadNumber(), Head: e.heads[r.Name]}
			e.suit(g, idOf(r))
			r.Kind, last, invented = &wire.Reply_Grant{Grant: g}, g, invented+1
		}
	})
}

// reorder hands a lock over to the waiter that came last, and not to the one in front.
func reorder() access.Hooks {
	return eavesdrop(func(e *eavesdropper, r *wire.Reply) {
		id := idOf(r)
		if r.GetWait() != nil && !slices.ContainsFunc(e.waiting, func(w *wire.Reply) bool { return idOf(w) == id }) {
			e.waiting = append(e.waiting, r)
		}
		if r.GetGrant() == nil || r.GetGrant().Renewal || !e.stopWaiting(id) {
			return
		}
		for _, late := range slices.Backward(e.waiting) {
			if late.Name == r.Name && (r.GetGrant().Group == "" || len(e.requests[idOf(late)].GetGroups()) == 0) {
				r.Session, r.Id, r.Op, r.Action, r.User = late.Session, late.Id, late.Op, late.Action, late.User
				e.suit(ownGrant(r), idOf(late))
				return
			}
		}
	})
}
