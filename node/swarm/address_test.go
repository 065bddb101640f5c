package swarm

import (
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster/rostertest"
)

var (
	testKey = rostertest.Key("n1").Public()
	testID  = PeerID(testKey).String()

	goodAddresses = []string{"/ip4/127.0.0.1/tcp/7400", "/ip6/::1/tcp/7400", "/dns4/node.example/tcp/7400", "/dns/node.example/udp/7400/quic-v1", Through(testKey, "/ip4/192.0.2.1/tcp/7400")}
	badAddresses  = []string{"", "127.0.0.1:7400", "/ip4/127.0.0.1", "/ip4/0.0.0.0/tcp/7400", "/ip6/::/tcp/7400", "/ip4/127.0.0.1/udp/7400", "/ip4/127.0.0.1/tcp/7400/ws", "/p2p-circuit", "/ip4/192.0.2.1/tcp/7400/p2p-circuit"}
	// The last is the hash of a key, which does not hold the key itself.
	badIDs = []string{"", testID[:len(testID)-1], testID + "/more", "QmYyQSo1c1Ym7orWxLYvCrM2EmxFTANf8wXmmE7DWjhx5N"}
)

func TestParseAddress(t *testing.T) {
	for _, want := range goodAddresses {
		if address, key, err := ParseAddress(want + "/p2p/" + testID + "\n"); err != nil || address != want || key != testKey {
			t.Errorf("%s gave %q, %v, %v", want, address, key, err)
		}
	}
	bad := []string{goodAddresses[0]}
	for _, address := range badAddresses {
		bad = append(bad, address+"/p2p/"+testID)
	}
	for _, id := range badIDs {
		bad = append(bad, goodAddresses[0]+"/p2p/"+id)
	}
	for _, text := range bad {
		if _, _, err := ParseAddress(text); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%q gave %v, want it refused", text, err)
		}
	}
}

func refusesPlainly(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, fault.ErrInvalid) || strings.ContainsFunc(err.Error(), unicode.IsControl) {
		t.Fatalf("the error %q is not a printable refusal", err)
	}
}

func FuzzParseAddress(f *testing.F) {
	for _, address := range append(goodAddresses, badAddresses...) {
		f.Add(address + "/p2p/" + testID)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, key, err := ParseAddress(text)
		if err != nil {
			refusesPlainly(t, err)
		} else if again, sameKey, err := ParseAddress(address + "/p2p/" + PeerID(key).String()); err != nil || again != address || sameKey != key {
			t.Fatalf("%q gave %q, and that gives %q, %v", text, address, again, err)
		}
	})
}

func FuzzParseID(f *testing.F) {
	for _, id := range append(badIDs, testID) {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, text string) {
		key, err := ParseID(text)
		if err != nil {
			refusesPlainly(t, err)
		} else if again, err := ParseID(PeerID(key).String()); err != nil || again != key {
			t.Fatalf("%q gave %v, and that gives %v, %v", text, key, again, err)
		}
	})
}
