package swarm

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

// Loopback is exempt, so this asks the resource manager, and opens no socket.
func TestConnectionsAreLimitedInAllAndForEachAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits, err := newLimits()
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = limits.Close() }()
		open := 0
		for host, want := range []int{1024, 1024, 1024, 1024, 1024, 1024, 1024, 1024, 0} {
			from, before := ma.StringCast(fmt.Sprintf("/ip4/192.0.2.%d/tcp/1", host)), open
			for range 1025 {
				time.Sleep(time.Second / newPerSecond)
				if conn, err := limits.OpenConnection(network.DirInbound, true, from); err == nil && conn.SetPeer(peer.ID(fmt.Sprint(open))) == nil {
					open++
				}
			}
			if open-before != want {
				t.Errorf("beside %d connections, one address got %d, want %d", before, open-before, want)
			}
		}
	})
}
