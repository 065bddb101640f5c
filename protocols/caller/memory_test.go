package caller

import (
	"errors"
	"strings"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

type notebook map[string]*wire.Mark

func (n notebook) Recall(name string) *wire.Mark           { return n[name] }
func (n notebook) Remember(name string, chosen *wire.Mark) { n[name] = chosen }
func (notebook) HowToForget() string                       { return "tear out the page" }

func TestHeadIsHeldAgainstWhatWasKnownBeforehand(t *testing.T) {
	memory := notebook{"doc": {Version: 5, Hash: []byte("five"), Fence: 50}}
	c := &Caller{Checker: journal.NewChecker(rostertest.New(receipt.Ed25519{}, 4).Roster)}
	known, unknown := c.Recalling(memory, "doc").past, c.Recalling(memory, "other").past
	known.learn("doc", &wire.Mark{Version: 9})
	known.learn("doc", &wire.Mark{Version: 4})
	if got := memory["doc"].Version; got != 9 {
		t.Errorf("the memory has version %d, want 9", got)
	}
	for _, c := range []struct {
		head *wire.Mark
		says string
	}{
		{&wire.Mark{Version: 6, Hash: []byte("six")}, ""},
		{&wire.Mark{Version: 5, Hash: []byte("five"), Fence: 70}, ""},
		{&wire.Mark{Version: 5, Hash: []byte("fork")}, "shows a different version 5;"},
		{&wire.Mark{Version: 4, Hash: []byte("four"), Fence: 70}, "shows version 4;"},
		{&wire.Mark{Fence: 70}, "shows no such object;"},
		{nil, "shows no such object;"},
	} {
		err := known.check("doc", c.head)
		if c.says == "" && err != nil || c.says != "" && (!errors.Is(err, fault.ErrCorrupt) || !strings.Contains(err.Error(), c.says)) {
			t.Errorf("the head %v gives the error %v, want %q", c.head, err, c.says)
		}
		if err := unknown.check("other", c.head); err != nil {
			t.Errorf("the head %v of an unknown name gives the error %v", c.head, err)
		}
	}
}
