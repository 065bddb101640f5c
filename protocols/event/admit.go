package event

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Admit is a node's judgement of a verified parcel with its content: the ticket, the
// capsule's label and the nodes' extensions. It returns what the node must journal
// before it retains the parcel.
func Admit(r *roster.Roster, p *Parcel, wall int64, extensions []Extension) (*wire.Reply, error) {
	if user := r.User(p.Sender()); !user.May(roster.Publish, p.Topic, wall) {
		return nil, user.Denial(roster.Publish, p.Topic)
	}
	topic, err := r.Topic(p.Topic)
	if err != nil {
		return nil, err
	}
	plan, replaced := topic.PlanAt(roster.Epoch(p.Epoch))
	if p.Epoch > uint64(r.Epoch()) || replaced < Closed(p.Time) {
		return nil, errors.New("the events went through a policy that is not in force")
	}
	chain, err := NewChain(plan, policy.Nodes, extensions)
	if err != nil {
		return nil, err
	}
	payload, err := p.Unpack()
	if err != nil {
		return nil, err
	}
	if _, err := p.Capsule(payload); err != nil {
		return nil, err
	}
	trip := Trip{Route: p.Route(r)}
	if len(p.To) > 0 && !r.User([32]byte(p.To)).May(roster.Subscribe, p.Topic, wall) {
		trip.Barred = fault.New(fault.ErrDenied, "its recipient %s lacks the subscribe right on %q", trip.Recipient, p.Topic)
	}
	for _, e := range payload.Events {
		if err := chain.Run(&trip, e); err != nil {
			return nil, fmt.Errorf("event %d: %w", trip.Seq, err)
		}
		trip.Seq++
	}
	// Each parcel is a session of its own, so that no two can share a line of the audit log.
	const sessionSize = 16
	return &wire.Reply{
		Session: []byte(p.Place[len(p.Place)-sessionSize:]), Id: 1, Name: p.Topic, Action: wire.Action_PUBLISH, User: trip.Sender,
		Kind: &wire.Reply_Published{Published: &wire.Publication{
			Waybill: p.Signed, To: trip.Recipient, Hash: Root(trip.Hashes), Capsule: history.CapsuleDigest(payload.Capsule),
		}},
	}, nil
}

// Capsule returns the payload's capsule, if its label names the waybill's topic and
// recipient. Its proof is checked by each node that is asked for a share.
func (p *Parcel) Capsule(payload *wire.Payload) (*threshold.Capsule, error) {
	var label wire.Label
	capsule, err := threshold.ParseCapsule(payload.Capsule)
	if err != nil || label.UnmarshalVT(capsule.Label()) != nil || label.Kind != wire.Label_TOPIC || label.Name != p.Topic || !bytes.Equal(label.To, p.To) || label.Epoch > p.Epoch {
		return nil, errors.New("the parcel's key was made for something else")
	}
	return capsule, nil
}
