package event

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/wire"
)

// Extension is code that each event of a topic passes through, where and when the
// topic's policy says. At the nodes it must be safe for concurrent use.
type Extension interface {
	// Name is what policies call it.
	Name() string
	// Process looks at one event, and may change it. An error stops the event.
	Process(*View) error
}

// ErrForbidden reports an extension's attempt at what its policy does not allow.
var ErrForbidden = errors.New("the policy does not allow it")

// Route says whose an event is, and whom it is for.
type Route struct {
	Topic, Sender string
	// Recipient is empty unless the event is for one user.
	Recipient string
	// Seq counts the events of one publishing process, from 1.
	Seq uint64
}

// View is all that an extension has of an event. It holds nothing that the policy
// hides, hands out only copies, and its changes reach the event when Process returns.
type View struct {
	Route

	step    *policy.Step
	seen    wire.Event
	written []string // the blocks that were set or removed
	changes []*wire.Block
	newBody bool
	body    []byte
}

func newView(route Route, step *policy.Step, e *wire.Event) *View {
	v := &View{Route: route, step: step}
	if v.seen.Attributes = e.Attributes; step.Body.Read {
		v.seen.Body = e.Body
	}
	for _, b := range e.Blocks {
		if step.Blocks[b.Name].Read {
			v.seen.Blocks = append(v.seen.Blocks, b)
		}
	}
	return v
}

// Attributes returns the filterable section, which no extension can change.
func (v *View) Attributes() map[string]string { return Attributes(&v.seen) }

// Body returns the body as the extension found it. It is empty if it is hidden, or encrypted.
func (v *View) Body() []byte { return bytes.Clone(v.seen.Body) }

// Block returns a block as the extension found it. One that is hidden looks absent.
func (v *View) Block(name string) (value []byte, present bool) {
	value, present = blockOf(&v.seen, name)
	return bytes.Clone(value), present
}

// SetBody replaces the body. It takes `modify body`.
func (v *View) SetBody(body []byte) error { return v.setBody(bytes.Clone(body)) }

func (v *View) setBody(body []byte) error {
	if v.step.Body.Write == policy.NoWrite {
		return fmt.Errorf("change the body: %w", ErrForbidden)
	}
	v.newBody, v.body = true, body
	return nil
}

// SetBlock writes a block. It takes `provide` or `write`.
func (v *View) SetBlock(name string, value []byte) error { return v.setBlock(name, bytes.Clone(value)) }

func (v *View) setBlock(name string, value []byte) error {
	if v.step.Blocks[name].Write == policy.NoWrite {
		return fmt.Errorf("write %s: %w", name, ErrForbidden)
	}
	v.discard(name)
	v.changes = append(v.changes, &wire.Block{Name: name, Value: value})
	return nil
}

// RemoveBlock removes a block, if it is there. It takes `write`.
func (v *View) RemoveBlock(name string) error {
	if v.step.Blocks[name].Write != policy.Write {
		return fmt.Errorf("remove %s: %w", name, ErrForbidden)
	}
	v.discard(name)
	return nil
}

// discard drops whatever value a block had.
func (v *View) discard(name string) {
	if i := find(v.changes, name); i >= 0 {
		v.changes = slices.Delete(v.changes, i, i+1)
	}
	if !slices.Contains(v.written, name) {
		v.written = append(v.written, name)
	}
}

func (v *View) apply(e *wire.Event) {
	if v.newBody {
		e.Body = v.body
	}
	if len(v.written) > 0 {
		e.Blocks = append(slices.DeleteFunc(e.Blocks, func(b *wire.Block) bool { return slices.Contains(v.written, b.Name) }), v.changes...)
	}
}
