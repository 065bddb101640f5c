package caller

import (
	"testing"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

func TestWhoIsAskedFirst(t *testing.T) {
	o, all := NewOutlook(), quorum.First(4)
	round := func(at time.Duration, late quorum.Set, spared quorum.Node) {
		t.Helper()
		for n := range (all &^ late).Nodes() {
			o.heard(&wire.Head{Node: uint32(n)})
		}
		if o.timed(at-time.Millisecond, at, late); o.first(3, all) != all&^quorum.Only(spared) {
			t.Errorf("at %v it asks %b, and should spare node %d", at, o.first(3, all), spared)
		}
	}
	round(time.Second, 0, 0)
	round(2*time.Second, quorum.Only(3), 3)
	round(3*time.Second, 0, 0) // it has another chance
	round(4*time.Second, quorum.Only(3), 3)
	round(6*time.Second, 0, 3)              // and waits longer for the next
	round(7*time.Second, quorum.Only(2), 2) // unless it is needed
}
