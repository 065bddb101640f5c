package swarm

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"

	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, address string) (*Host, roster.Member) {
	t.Helper()
	h, err := Listen(rostertest.Key("n1"), []string{address})
	check(t, err)
	t.Cleanup(func() { check(t, h.Close()) })
	return h, roster.Member{Key: testKey, Address: h.Listening()[0]}
}

func TestRestartedNodeIsDialedAtOnce(t *testing.T) {
	h, member := listen(t, "/ip4/127.0.0.1/tcp/0")
	check(t, h.Close())
	d, err := NewDialer(rostertest.Key("alice"))
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	for range 3 {
		if _, err := d.Connect(t.Context(), member); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("dialing a node that is down: %v", err)
		}
	}
	listen(t, member.Address)
	_, err = d.Connect(t.Context(), member)
	check(t, err)
}

// A command that is done before it has reached every node closes its dialer under
// the remaining dials.
func TestDialerIsClosedUnderItsDials(t *testing.T) {
	_, member := listen(t, "/ip4/127.0.0.1/tcp/0")
	for range 500 {
		d, err := NewDialer(rostertest.Key("alice"))
		check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var dials, begun sync.WaitGroup
		begun.Add(1)
		for i := range 16 {
			dials.Go(func() {
				// Each key has a dial of its own, and none is the node's.
				other := roster.Member{Key: [32]byte{byte(i)}, Address: member.Address}
				if i == 0 {
					begun.Done()
				}
				if _, err := d.Connect(ctx, other); err == nil {
					t.Error("a node passed for another")
				}
			})
		}
		begun.Wait()
		check(t, d.Close())
		cancel()
		dials.Wait()
		if _, err := d.Connect(t.Context(), member); err == nil {
			t.Fatal("a closed dialer connects")
		}
	}
}
