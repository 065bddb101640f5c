package sim

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
)

// command is one thing that a user does: lock, release, get, put, rm, history, force,
// settle, open (an acknowledged version) or sleep. Under a hold, get, put and rm act on the held name.
type command struct {
	verb, name string
	terms      caller.Terms
	value      string
	ifVersion  *uint64
	version    uint64 // to open
	// limit is the length of a sleep, or the timeout of anything else.
	limit time.Duration
	// held says that it was meant for a hold, and is passed over without one.
	held bool
}

func (c command) String() string {
	words := []string{c.verb, c.name, c.value}
	if len(c.terms.Groups) > 0 {
		words = append(words, "group="+strings.Join(c.terms.Groups, ","))
	}
	if c.ifVersion != nil {
		words = append(words, fmt.Sprint("if=", *c.ifVersion))
	}
	if c.terms.Try {
		words = append(words, "try")
	}
	if c.terms.Durable {
		words = append(words, "durable")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// step carries out the next command, or waits for one.
func (c *client) step() {
	w := c.w
	if c.hold == nil {
		c.firstID = c.lastID + 1
	}
	if c.doing, c.limit = nil, 0; len(c.commands) == 0 {
		c.rest()
		return
	}
	cmd := c.commands[0]
	c.commands, c.doing = c.commands[1:], &cmd
	if cmd.limit != 0 {
		c.limit = w.now + cmd.limit
	}
	switch {
	case cmd.held && c.hold == nil:
	case cmd.verb == "sleep":
		c.rest()
	default:
		start := w.now
		if c.hold != nil {
			start = c.hold.asked
		}
		w.log("%s: %v", c.name, cmd)
		result, err := c.execute(cmd)
		if c.dead {
			return
		}
		w.counts["operation"]++
		if err != nil {
			result = "fails: " + kindOf(err)
			w.failed(c, cmd, start, err)
		}
		w.log("%s: %s %s", c.name, cmd.verb, result)
	}
}

// rest keeps any hold, until the limit or a command.
func (c *client) rest() {
	if h := c.hold; h != nil && !h.lost {
		if err := h.Keep(); !errors.Is(err, fault.ErrLockLost) {
			return
		}
		h.lost = true
		c.w.counts["lost hold"]++
		c.w.log("%s has lost %s", c.name, h.name)
	}
	for err := error(nil); err == nil; {
		_, err = c.Next(c.Now().Mono + time.Hour)
	}
}

func kindOf(err error) string {
	for _, kind := range []error{fault.ErrLockLost, fault.ErrNoQuorum, fault.ErrBusy, fault.ErrConflict, fault.ErrNotFound} {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return err.Error()
}

func (c *client) execute(cmd command) (result string, err error) {
	w, h := c.w, c.hold
	switch cmd.verb {
	case "lock":
		asked := w.asking(c, cmd)
		inner, err := c.Lock(c, cmd.name, cmd.terms)
		if err != nil {
			w.gaveUp(asked)
			return "", err
		}
		c.hold = w.entered(asked, inner)
		if inner.Group() != "" {
			return "enters in group " + inner.Group(), nil
		}
		return fmt.Sprint("enters with fence ", inner.Fence()), nil

	case "release":
		h.left = true
		err := h.Release()
		w.released(h, err)
		c.hold = nil
		return "is done", err

	case "get":
		op := w.begin(c, cmd)
		var o caller.Object
		if h != nil {
			o, err = h.Read(0)
		} else {
			o, err = c.Read(c, cmd.name, caller.Selector{})
		}
		w.finish(op, o.Record.GetVersion(), string(o.Data), err)
		return fmt.Sprintf("gives %q, version %d", o.Data, o.Record.GetVersion()), err

	case "put", "rm":
		op := w.begin(c, cmd)
		change := caller.Change{Data: []byte(cmd.value), Delete: cmd.verb == "rm", IfVersion: cmd.ifVersion}
		var version uint64
		if h != nil {
			version, err = h.Write(change)
		} else {
			version, err = c.Write(c, cmd.name, change)
		}
		w.finish(op, version, "", err)
		return fmt.Sprint("makes version ", version), err

	case "history":
		records, err := c.History(c, cmd.name)
		for i, r := range records {
			if r.Version != uint64(i+1) || i > 0 && r.Fence < records[i-1].Fence {
				w.violate("G3", "version %d of %s is out of order in its history", r.Version, cmd.name)
			}
		}
		return fmt.Sprintf("has %d versions", len(records)), err

	case "open":
		o, err := c.Read(c, cmd.name, caller.Selector{Version: cmd.version})
		if err == nil && string(o.Data) != cmd.value || errors.Is(err, fault.ErrNotFound) {
			w.violate("G5", "version %d of %s was acknowledged as %q, and now gives %q (%v)", cmd.version, cmd.name, cmd.value, o.Data, err)
		}
		w.counts["version opened after a change"]++
		return fmt.Sprint("gives version ", cmd.version), err

	case "settle":
		w.counts["settling by the admin"]++
		return "is done", c.Settle(c, cmd.name)

	case "force":
		defer w.forcing(cmd.name)()
		ended, err := c.Unlock(c, cmd.name)
		return fmt.Sprintf("ends %d holds", len(ended)), err
	}
	panic("unknown command " + cmd.verb)
}
