// Package remote is the asking side of the events protocol, for clients and for nodes
// that repair themselves.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

const (
	// Beat is the longest that a node leaves a stream without a frame.
	Beat = time.Second
	// MaxFetch is the most parcels that one request asks for.
	MaxFetch = 64
	// MaxDeliveries is the most that one request reports.
	MaxDeliveries = 256

	silence = 3 * Beat
)

// Refusal is a node's word on why it ended a stream.
type Refusal struct{ *wire.EventFrame }

func (r Refusal) Error() string { return r.Refusal }

// Topic asks nodes about one topic.
type Topic struct {
	Name   string
	Dialer *swarm.Dialer
	Roster func() *roster.Roster
	// Hello is nil for a member, which its connection identifies.
	Hello *wire.Hello
}

// Conn is one stream to a node.
type Conn struct {
	*swarm.Stream
	unbind func() bool
}

// Open sends a request, of which only the kind need be set. The stream ends with ctx.
func (t *Topic) Open(ctx context.Context, n quorum.Node, request *wire.EventRequest) (*Conn, error) {
	r := t.Roster()
	dialing, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	stream, err := t.Dialer.Open(dialing, r.Members()[n], swarm.EventsProtocol)
	if err != nil {
		return nil, err
	}
	c := &Conn{stream, stream.Bind(ctx)}
	if err := stream.Send(&wire.EventRequest{Hello: t.Hello, Topic: t.Name, Epoch: uint64(r.Epoch()), Kind: request.Kind}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Frame returns the next frame, or a [Refusal].
func (c *Conn) Frame() (*wire.EventFrame, error) {
	c.Within(silence)
	body, err := c.Next(event.MaxPayload + event.FullParcel)
	if err != nil {
		return nil, err
	}
	frame := new(wire.EventFrame)
	if err := frugal.DecodeInPlace(frame, body); err != nil {
		return nil, err
	}
	if frame.Refusal != "" {
		return nil, Refusal{frame}
	}
	return frame, nil
}

// Close ends the stream at once.
func (c *Conn) Close() {
	c.unbind()
	c.Reset()
}

// Answer is one node's frame, or why there is none.
type Answer struct {
	Node  quorum.Node
	Frame *wire.EventFrame
	Err   error
}

// Ask puts a request to some nodes. Exactly one answer arrives for each, soon after
// ctx ends at the latest, whether or not anybody takes it.
func (t *Topic) Ask(ctx context.Context, nodes quorum.Set, request *wire.EventRequest) <-chan Answer {
	answers := make(chan Answer, nodes.Len())
	for n := range nodes.Nodes() {
		go func() {
			a := Answer{Node: n}
			var c *Conn
			if c, a.Err = t.Open(ctx, n, request); a.Err == nil {
				a.Frame, a.Err = c.Frame()
				c.Close()
			}
			answers <- a
		}()
	}
	return answers
}

// Fetcher gets payloads, from the node that was quickest when it was last asked.
type Fetcher struct {
	*Topic
	// Self is the asker, if it is a node. Lacking is that too, unless it lost its disk: then
	// it may once have held what it asks for, and is no witness against it.
	Self, Lacking quorum.Set

	took [quorum.MaxNodes]time.Duration
}

// Run returns how many of the parcels to fetch at once, which is one at least.
func Run(parcels []*event.Listed) (count int) {
	const enough = 2 << 20
	for size := 0; count < min(len(parcels), MaxFetch) && size < enough; count++ {
		size += int(parcels[count].Size)
	}
	return count
}

// Fetch fills in the content of one [Run]. If it returns nil, a parcel that still lacks
// its content is not retained by a quorum any more.
func (f *Fetcher) Fetch(ctx context.Context, quorums quorum.System, parcels []*event.Listed) error {
	missing := func() []*event.Listed {
		return slices.DeleteFunc(slices.Clone(parcels), func(l *event.Listed) bool { return l.Content != nil })
	}
	var reasons []string
	lacking, wanted := f.Lacking, missing()
	for rest := quorums.All() &^ f.Self; rest != 0 && len(wanted) > 0; {
		// A node that has just listed the parcel is less likely to be frozen.
		n := f.choose(cmp.Or(rest&wanted[0].Witnesses, rest))
		rest &^= quorum.Only(n)
		start := time.Now()
		if err := f.from(ctx, n, wanted); err != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %.200q", f.Roster().Members()[n].Name, err))
		} else {
			lacking |= quorum.Only(n)
		}
		if wanted, f.took[n] = missing(), time.Since(start); len(wanted) > 0 {
			f.took[n] += silence // a quick refusal is no service
		}
	}
	if len(wanted) == 0 || quorums.IsQuorum(lacking) {
		return nil
	}
	return cmp.Or(ctx.Err(), fault.New(fault.ErrNoQuorum, "no quorum: too few nodes answer for the events of %q (%s); see `quorate status`", f.Name, strings.Join(reasons, "; ")))
}

func (f *Fetcher) choose(among quorum.Set) quorum.Node {
	nodes := slices.Collect(among.Nodes())
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return slices.MinFunc(nodes, func(a, b quorum.Node) int { return cmp.Compare(f.took[a], f.took[b]) })
}

func (f *Fetcher) from(ctx context.Context, n quorum.Node, wanted []*event.Listed) error {
	places := new(wire.Places)
	for _, l := range wanted {
		places.Places = append(places.Places, []byte(l.Place))
	}
	c, err := f.Open(ctx, n, &wire.EventRequest{Kind: &wire.EventRequest_Fetch{Fetch: places}})
	if err != nil {
		return err
	}
	defer c.Close()
	for _, l := range wanted {
		frame, err := c.Frame()
		if err != nil {
			return err
		}
		if len(frame.Parcels) > 0 && !l.Fill(frame.Parcels[0].GetPayload()) {
			return errors.New("it sent events that their publisher did not sign")
		}
	}
	return nil
}
