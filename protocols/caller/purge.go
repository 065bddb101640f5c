package caller

import (
	"errors"
	"fmt"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// ErrPurged reports a version whose content was destroyed. It comes with [fault.ErrNotFound].
var ErrPurged = errors.New("purged")

// Purged is the outcome of a purge.
type Purged struct {
	// Before is the version below which no content is left.
	Before uint64
	// Unconfirmed are the nodes that have not said that they erased it.
	Unconfirmed quorum.Set
}

// Purge destroys the content of the versions before a number. With zero it deletes the
// object, and destroys them all. It fails unless a quorum has erased them.
func (c *Caller) Purge(port Port, name string, before uint64) (Purged, error) {
	call := c.call(port, name)
	h, err := call.enter(wire.Action_PURGE, Terms{}, false)
	if err != nil {
		return Purged{}, err
	}
	before, err = h.clear(before)
	if h.leave(); err != nil {
		return Purged{}, err
	}
	certified, err := call.agree(before, &wire.Extra{Certificate: h.head.Certificate(), Evidence: &wire.Evidence{Record: h.version.record.Signed}})
	if err != nil {
		return Purged{}, err
	}
	erased, err := call.erase(certified)
	if err != nil {
		return Purged{}, fault.Because(err, err.Error()+"; the purge is not finished, so run it again", nil)
	}
	return Purged{before, call.quorums.All() &^ erased}, nil
}

// clear pins a head that allows the purge, and returns its floor.
func (h *Hold) clear(before uint64) (uint64, error) {
	c := h.call
	err := h.ready()
	if err == nil {
		err = h.version.describe(c)
	}
	switch v := h.version; {
	case err != nil:
		return 0, err
	case !v.exists():
		return 0, c.notFound(v)
	case before == 0 && v.record.Deleted():
		return v.mark.Version + 1, nil
	case before == 0:
		deletion, err := h.write(Change{Delete: true}, history.Sealed{})
		return deletion + 1, err
	case history.CheckFloor(before, v.record) != nil:
		return 0, fault.New(fault.ErrInvalid, "the last version of %q is %d, so nothing was purged; to purge every version, leave out --before", c.name, v.mark.Version)
	}
	return before, nil
}

func (c *call) purgeMessage(before uint64) *wire.Message {
	m := c.message(wire.Action_PURGE)
	m.Kind = &wire.Message_Purge{Purge: &wire.Purge{Before: before}}
	return m
}

// agree has a quorum put the purge on the record.
func (c *call) agree(before uint64, head *wire.Extra) (*wire.Purge, error) {
	var receipts []*wire.Receipt
	var agreed quorum.Set
	err := c.ask(question{message: c.purgeMessage(before), extra: head, count: quorum.MaxNodes, forget: func() { receipts, agreed = nil, 0 }, hear: func(e Event) progress {
		if e.Reply.Name == c.name && e.Reply.GetPurged().GetBefore() == before {
			receipts, agreed = append(receipts, e.Receipt), agreed|quorum.Only(e.Node)
		}
		return when(c.quorums.IsQuorum(agreed))
	}})
	return history.CertifyPurge(before, receipts), err
}

// erase returns the nodes that have erased all that a purge covers, which are a quorum or
// more. A node erases a page at a time, and is asked again for as long as it gets further.
func (c *call) erase(p *wire.Purge) (erased quorum.Set, err error) {
	swept := map[quorum.Node]uint64{}
	for busy := c.quorums.All(); busy != 0; {
		awaited := busy
		busy = 0
		err = c.ask(question{message: c.purgeMessage(p.Before), extra: &wire.Extra{Purge: p}, count: quorum.MaxNodes, skip: c.quorums.All() &^ awaited, hear: func(e Event) progress {
			node := quorum.Only(e.Node)
			if reached := e.Reply.GetPurged().GetSwept(); reached >= p.Before {
				erased |= node
			} else if reached > swept[e.Node] {
				swept[e.Node], busy = reached, busy|node
			}
			awaited &^= node
			return when(awaited&^c.Outlook.Down() == 0 && c.quorums.IsQuorum(erased|busy))
		}})
	}
	if c.quorums.IsQuorum(erased) {
		return erased, nil
	} else if err == nil || errors.Is(err, errExhausted) {
		err = c.noQuorum(c.quorums.All()&^erased, nil)
	}
	return erased, err
}

// notePurge keeps what a node says was purged of the call's name.
func (c *call) notePurge(e Event) {
	if p := e.Extra.GetPurge(); p != nil && e.Reply.GetName() == c.name {
		if c.purges == nil {
			c.purges = make([]*wire.Purge, quorum.MaxNodes)
		}
		c.purges[e.Node] = p
	}
}

// floor returns the version before which the nodes have shown the name to be purged.
func (c *call) floor() uint64 {
	if c.purges == nil {
		return 0
	}
	return history.Floor(c.Checker, c.quorums, c.name, c.purges).Before
}

// purged returns an error if the version's content is known to be gone.
func (v *version) purged(c *call) error {
	if !v.exists() || v.mark.Version >= c.floor() {
		return nil
	}
	return fault.Because(fault.ErrNotFound, fmt.Sprintf("version %d of %q was purged, and its content is gone; see `quorate history`", v.mark.Version, c.name), ErrPurged)
}
