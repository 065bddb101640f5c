package caller

import (
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// Begin has a quorum put a run of a function on the record. It returns their receipts,
// without which no provider works.
func (c *Caller) Begin(port Port, function string) (receipts []*wire.Receipt, err error) {
	call := c.call(port, function)
	message := call.message(wire.Action_RUN)
	message.Kind = &wire.Message_Begin{Begin: &wire.Begin{}}
	var recorded quorum.Set
	err = call.ask(question{message: message, count: quorum.MaxNodes, forget: func() { recorded, receipts = 0, nil }, hear: func(e Event) progress {
		if e.Reply.GetServed() != nil && e.Reply.Action == wire.Action_RUN && e.Reply.Name == function {
			recorded, receipts = recorded|quorum.Only(e.Node), append(receipts, e.Receipt)
		}
		if port.Roster().Quorums().IsQuorum(recorded) {
			return complete
		}
		return lacking
	}})
	return receipts, err
}
