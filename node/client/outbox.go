package client

import (
	"sync"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// outbox holds the messages of all operations until they are signed. Operations
// wait for their answers, which bounds it.
type outbox struct {
	wake chan struct{} // never closed

	mu       sync.Mutex
	messages []journal.Outgoing
	ended    bool
}

func (o *outbox) add(messages ...journal.Outgoing) {
	o.mu.Lock()
	o.messages = append(o.messages, messages...)
	o.mu.Unlock()
	signal(o.wake)
}

func (o *outbox) end() {
	o.mu.Lock()
	o.ended = true
	o.mu.Unlock()
	signal(o.wake)
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// sign puts whatever has piled up under one signature, until the outbox ends.
func (c *Client) sign() {
	var batch []journal.Outgoing
	for ended := false; !ended; clear(batch) {
		<-c.outbox.wake
		c.outbox.mu.Lock()
		batch, c.outbox.messages, ended = c.outbox.messages, batch[:0], c.outbox.ended
		c.outbox.mu.Unlock()
		for rest := batch; len(rest) > 0; {
			count := fitting(rest)
			c.sender.Wrap(rest[:count], func(n quorum.Node, frame *wire.ClientFrame) { c.links[n].send(frame) })
			rest = rest[count:]
		}
	}
}

// fitting returns how many of the messages go in one envelope. Each bound leaves
// room for the largest message.
func fitting(messages []journal.Outgoing) (count int) {
	for signed, extras := 0, 0; count < min(len(messages), journal.MaxLeaves) && signed < journal.MaxEnvelope/2 && extras < wire.MaxFrame/4; count++ {
		m := messages[count]
		largest := m.Extra.SizeVT()
		for _, extra := range m.Own {
			largest = max(largest, extra.SizeVT())
		}
		signed, extras = signed+m.Message.SizeVT(), extras+largest
	}
	return count
}
