package caller

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

// Object is a version and its content.
type Object struct {
	Record history.Record
	Data   []byte
	Large  *Large // in the place of Data
}

// Selector says which version to read. The zero value is the head, under a lock.
type Selector struct {
	Version uint64
	NoLock  bool
	// Unread is for the caller, who is to leave the content of a large version where it is.
	Unread bool
}

// Read returns a version of an object.
func (c *Caller) Read(port Port, name string, which Selector) (Object, error) {
	// The head may be replaced and purged between its lock and its body.
	for floor := uint64(0); ; {
		call := c.call(port, name)
		object, err := call.readOnce(which)
		if which.Version != 0 || !errors.Is(err, ErrPurged) || call.floor() <= floor {
			return object, err
		}
		floor = call.floor()
	}
}

func (c *call) readOnce(which Selector) (Object, error) {
	var v *version
	var head *history.Head
	var err error
	switch {
	case which.NoLock:
		v, _, err = c.last(wire.Action_READ)
	case which.Version != 0:
		v, err = c.current(wire.Action_READ)
	default:
		v, head, err = c.head(wire.Action_READ, false)
	}
	if err != nil {
		return Object{}, err
	}
	object, err := c.read(v, which.Version)
	if head != nil && head.Behind != 0 && v.exists() && v.whole() {
		c.announce(v, head.Certificate(), head.Behind, head.Behind)
	}
	return object, err
}

// Read returns the head that the hold pins or, unless number is zero, that version.
func (h *Hold) Read(number uint64) (Object, error) {
	h.call.op = 0
	if err := h.ready(); err != nil {
		return Object{}, err
	}
	h.version.shares = nil // every read goes on the record, and checks the ticket
	if h.version.record.Deleted() && h.version.described() {
		if _, _, err := h.call.last(wire.Action_READ); err != nil {
			return Object{}, err
		}
	}
	object, err := h.call.read(h.version, number)
	h.read = h.read || err == nil || errors.Is(err, fault.ErrNotFound)
	if lost := h.Err(); lost != nil {
		return Object{}, lost
	}
	return object, err
}

// read opens the head or, unless number is zero, that version below it.
func (c *call) read(head *version, number uint64) (Object, error) {
	if number == 0 || number == head.mark.GetVersion() || !head.exists() {
		return head.open(c)
	}
	if number > head.mark.Version {
		return Object{}, fault.New(fault.ErrNotFound, "%q has no version %d; its last is %d", c.name, number, head.mark.Version)
	}
	var oldest history.Record
	for record, err := range c.walk(wire.Action_READ, head.mark, number) {
		if err != nil {
			return Object{}, err
		}
		oldest = record
	}
	return (&version{mark: oldest.Mark(), record: oldest}).open(c)
}

// History returns every version of an object, oldest first.
func (c *Caller) History(port Port, name string) ([]history.Record, error) {
	call := c.call(port, name)
	head, err := call.current(wire.Action_HISTORY)
	if err != nil {
		return nil, err
	}
	if !head.exists() {
		return nil, call.notFound(head)
	}
	var records []history.Record
	for record, err := range call.walk(wire.Action_HISTORY, head.mark, 1) {
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	slices.Reverse(records)
	floor := call.floor()
	for i, r := range records {
		records[i].Purged = r.Version < floor && !r.Deleted()
	}
	return records, nil
}

// walk yields the chain from a head down to version first. Each record vouches
// for the next by its hash, so any node may supply any of them.
func (c *call) walk(action wire.Action, next *wire.Mark, first uint64) iter.Seq2[history.Record, error] {
	// Half a page leaves room for abandoned versions.
	const stride = access.Page / 2
	return func(yield func(history.Record, error) bool) {
		for next.Version >= first {
			low := max(first, next.Version-min(next.Version, stride-1))
			m := c.message(action)
			m.Kind = &wire.Message_Walk{Walk: &wire.Walk{First: low, Last: next.Version}}
			pool := map[string]*wire.Signed{}
			var found []history.Record
			var newer error
			err := c.ask(question{message: m, count: 1, hear: func(e Event) progress {
				for _, signed := range e.Extra.GetRecords() {
					hash := history.HashOf(signed)
					pool[string(hash[:])] = signed
				}
				for next.Version >= low {
					record, err := history.ParseAt(c.name, next, pool[string(next.Hash)])
					if errors.Is(err, fault.ErrNewer) {
						newer = err
						return complete
					} else if err != nil {
						break
					}
					found, next = append(found, record), record.Before()
				}
				return when(len(found) > 0)
			}})
			if errors.Is(err, errExhausted) {
				err = fault.New(fault.ErrCorrupt, "no node has the record of version %d of %q", next.Version, c.name)
			}
			if err = cmp.Or(newer, err); err != nil {
				yield(history.Record{}, err)
				return
			}
			for _, record := range found {
				if !yield(record, nil) {
					return
				}
			}
		}
	}
}
