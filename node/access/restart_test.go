package access

import (
	"fmt"
	"testing"
	"time"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/wire"
)

// fence is far above the counter of a new node, and above its first ceiling.
const fence = 10 * access.Headroom

// follows checks that a grant, asked for with the fence of an old one, demands a higher.
func follows(t *testing.T, reply *wire.Reply, old *wire.Grant) (floor uint64) {
	t.Helper()
	g := reply.GetGrant()
	if g == nil || g.Fence != 0 || g.Floor < old.Fence || g.Serial <= old.Serial {
		t.Fatalf("after the grant %v came %v, want a later serial and a floor that excludes the old fence", old, reply)
	}
	return g.Floor
}

func TestRestartThatLosesNoRecordsKeepsGrantsAndNeedsNoWait(t *testing.T) {
	t.Parallel()
	for how, end := range map[string]func(*machine){
		"crash":           (*machine).crash,
		"two crashes":     func(m *machine) { m.crash(); m.start(); m.crash() },
		"stop":            (*machine).stop,
		"stop and reboot": func(m *machine) { m.stop(); m.reboot() },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			alice, bob, gone := m.process("alice"), m.process("bob"), m.process("alice")
			gone.enter("released", fence/2, time.Minute)
			gone.release()
			gone.enter("other", fence-10, time.Minute) // by its answer, the release is written
			held := alice.enter("held", fence, time.Minute)
			end(m)
			m.start()

			if reply := bob.request("held", fence, time.Minute); reply.GetWait().GetRival().GetUser() != "alice" {
				t.Fatalf("bob got %v, want to wait for alice", reply)
			}
			if renewed := alice.enter("held", fence, time.Minute); renewed.Serial != held.Serial || !renewed.Renewal {
				t.Errorf("alice got %v, want a renewal of %v", renewed, held)
			}
			if g := m.process("bob").enter("released", 2*fence, time.Minute); g.WriteNumber != held.WriteNumber+1 {
				t.Errorf("lock number %d follows %d", g.WriteNumber, held.WriteNumber)
			}
			alice.release()
			follows(t, bob.next(), held)
		})
	}
}

func TestCrashAndRebootWaitsOutLeasesAndKeepsFencesRising(t *testing.T) {
	t.Parallel()
	const lease = 1500 * time.Millisecond
	for how, end := range map[string]func(*machine){
		"journal intact": func(m *machine) { m.crash(); m.reboot() },
		"tail lost":      (*machine).cutPower,
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			held := m.process("alice").enter("held", fence, lease)
			end(m)
			restarted := time.Now()
			m.start()

			bob := m.process("bob")
			reply := bob.request("held", fence, time.Minute)
			for reply.GetWait() != nil {
				reply = bob.next()
			}
			if waited := time.Since(restarted); waited < lease {
				t.Errorf("bob had the lock %v after the restart, within alice's lease of %v", waited, lease)
			}
			bob.enter("held", follows(t, reply, held)+1, time.Minute)
		})
	}
}

func TestNodeThatLostRecordsGrantsNothingThroughFurtherRestarts(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	alice := m.process("alice")
	alice.enter("held", fence, time.Minute)
	for i, end := range []func(){m.cutPower, m.crash, m.stop, func() { m.stop(); m.reboot() }, m.cutPower} {
		end()
		m.start()
		// It cannot know which names it granted, nor whether alice still has hers.
		for _, reply := range []*wire.Reply{alice.request("held", fence, time.Minute), m.process("bob").request(fmt.Sprint("new/", i), 2*fence, time.Second)} {
			if w := reply.GetWait(); w == nil || w.Rival != nil {
				t.Fatalf("after restart %d the node answers %v, want a wait for nobody", i+1, reply)
			}
		}
	}
}
