package reshare

import (
	"cmp"
	"errors"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Ask sends a step to some nodes, and returns the answers that it got. It may stop
// waiting at enough of them, unless that is 0.
type Ask func(to quorum.Set, enough int, request *wire.StepRequest) (map[quorum.Node]*wire.StepAnswer, error)

// Carry takes the dealings to the new members, and returns the change that ends the
// resharing. It exposes each dealer that lies, and leaves it out.
func Carry(r *roster.Roster, offers []*wire.Signed, ask Ask, expose func(*Lie)) (*wire.Handover, error) {
	transcript := newTranscript(r, offers)
	var lies []error
	leaveOut := func(lie *Lie) {
		lies = append(lies, lie)
		expose(lie)
	}
	old, unasked := r.Quorums().Old, r.Quorums().Old
	for {
		// Those that were slow at first get all their time, if they are needed after all.
		for enough := old.Q(); transcript.toPut() == nil; enough = 0 {
			answers, err := ask(unasked, enough, &wire.StepRequest{Offers: offers})
			for n := range unasked.Nodes() {
				if answers[n] == nil {
					continue
				}
				unasked &^= quorum.Only(n)
				if lie := transcript.add(n, answers[n].Dealing); lie != nil {
					leaveOut(lie)
				}
			}
			if enough == 0 && transcript.toPut() == nil {
				return nil, fault.New(fault.ErrNoQuorum, "it takes sound dealings from %d of the old members: %w", old.Q(), errors.Join(append(lies, err)...))
			}
		}
		answers, err := ask(r.Quorums().New, 0, &wire.StepRequest{Dealings: transcript.toPut()})
		change, found, heardErr := transcript.hear(answers)
		for _, lie := range found {
			leaveOut(lie)
		}
		if len(found) == 0 {
			return change, cmp.Or(err, heardErr)
		}
	}
}
