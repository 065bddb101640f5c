package caller

import (
	"errors"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// progress is what the answers so far amount to.
type progress uint8

const (
	lacking  progress = iota
	passable          // they will do, but the other nodes get a moment to add theirs
	complete
)

// errExhausted says that every node answered, and that this was not enough.
var errExhausted = errors.New("no node has it")

// errRegrouped says to start again, because the members have changed.
var errRegrouped = errors.New("the members have changed")

// question is one message to which each node gives one answer.
type question struct {
	message *wire.Message
	extra   *wire.Extra
	count   int        // of the nodes to ask first
	skip    quorum.Set // nodes that need no asking
	hear    func(Event) progress
	// forget, if set, drops what was heard, when the members change and it is asked again.
	forget func()
}

// ask puts a question to a few nodes, and to the rest if those fall short or are slow.
func (c *call) ask(q question) error {
	for {
		if err := c.askOnce(q); !errors.Is(err, errRegrouped) {
			return err
		}
		again := c.message(q.message.Action)
		again.Kind, q.message, q.skip = q.message.Kind, again, 0
		if q.forget != nil {
			q.forget()
		}
	}
}

func (c *call) askOnce(q question) error {
	var asked, answered quorum.Set
	send := func(to quorum.Set) {
		if to != 0 {
			asked |= to
			c.port.Send(journal.Outgoing{To: to, Message: q.message, Extra: q.extra})
		}
	}
	all := c.quorums.All() &^ q.skip
	first, hedge := c.Outlook.first(q.count, all), c.Outlook.hedge()
	send(first)
	start := c.now()
	deadline, state := start+hedge, lacking
	var refused refusals
	for {
		e, err := c.next(deadline)
		if err != nil {
			return c.noQuorum(all&^answered, err)
		}
		if e.regrouped {
			return errRegrouped
		}
		now := c.now()
		if e.Reply != nil && e.Reply.Id == q.message.Id && (all &^ answered).Has(e.Node) && !refused.note(e.Statement) {
			answered |= quorum.Only(e.Node)
			was := state
			if state = q.hear(e); state == complete {
				c.Outlook.timed(start, now, first&^answered)
				return nil
			} else if state == passable && was == lacking {
				deadline = now + hedge
				send(all &^ asked)
			}
		}
		send(e.Reconnected&asked&^answered | refused.outdated(c.port.Roster().Epoch()))
		if err := c.refused(&refused); err != nil {
			return err
		}
		awaited := all &^ answered &^ refused.nodes
		switch down := c.Outlook.Down(); {
		case state == passable && (now >= deadline || awaited&^down == 0):
			return nil
		case state == passable:
		case answered == all:
			return errExhausted
		case now >= start+c.Patience:
			return c.noQuorum(all&^answered, nil)
		case now >= deadline || asked&awaited == 0 || asked&(down|refused.nodes) != 0:
			send(all &^ asked)
			deadline = start + c.Patience
		}
	}
}
