package caller

import (
	"errors"

	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// Accept checks the answers in a frame from a node, and returns them as events.
func (c *Caller) Accept(from quorum.Node, frame *wire.NodeFrame) ([]Event, error) {
	head, err := c.Checker.Head(frame.Head)
	if err != nil || head.Node != uint32(from) {
		return nil, errors.New("it sent a reply that it did not sign")
	}
	c.Outlook.heard(head)
	events := make([]Event, len(frame.Answers))
	for i, a := range frame.Answers {
		s, err := journal.Open(head, &wire.Receipt{Head: frame.Head, Record: a.GetRecord(), Index: a.GetIndex(), Path: a.GetPath()})
		if err != nil || string(s.Reply.Session) != string(c.Session[:]) {
			return nil, errors.New("it sent a reply that it did not sign for this client")
		}
		if a.Extra.GetEvidence().SizeVT() > history.MaxEvidence(c.Checker.Quorums()) {
			return nil, errors.New("it sent more evidence than any head has")
		}
		events[i] = Event{Statement: s, Extra: a.Extra}
	}
	return events, nil
}

// Stray returns what to send, if anything, about a reply to an id whose operation
// has ended. A Cancel shows that the node missed the release, and that somebody waits.
func Stray(e Event) []journal.Outgoing {
	if e.Reply.GetCancel() == nil {
		return nil
	}
	release := &wire.Message{Id: e.Reply.Id, Kind: &wire.Message_Release{Release: &wire.Release{Entered: true}}}
	return []journal.Outgoing{{To: quorum.Only(e.Node), Message: release}}
}
