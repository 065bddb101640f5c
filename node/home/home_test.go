package home

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// seed adds a good file, and some ways of damaging it.
func seed(f *testing.F, path string) {
	good, err := os.ReadFile(path)
	check(f, err)
	for _, text := range [][]byte{good, nil, good[:len(good)/2], good[1:], bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n"))} {
		f.Add(text)
	}
}

func TestTokenNamesTheSwarmAndItsNodes(t *testing.T) {
	r := rostertest.New(receipt.Ed25519{}, 4).Roster
	invite, err := ParseToken(" " + Token(r) + "\n")
	check(t, err)
	if invite.Swarm != r.Swarm() || !slices.EqualFunc(invite.Members, r.Members(), func(a, b roster.Member) bool {
		return a.Name == b.Name && a.Key == b.Key && a.Address == b.Address
	}) {
		t.Errorf("the invite is %+v", invite)
	}
}

func TestTokenCutShortIsRefused(t *testing.T) {
	token := Token(rostertest.New(receipt.Ed25519{}, 4).Roster)
	for end := range len(token) {
		if invite, err := ParseToken(token[:end]); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("the first %d of %d characters give %d nodes, %v", end, len(token), len(invite.Members), err)
		}
	}
}

func FuzzParseToken(f *testing.F) {
	token := Token(rostertest.New(receipt.Ed25519{}, 2).Roster)
	for _, text := range []string{token, "", tokenPrefix, token[1:], token[:len(token)-9], token + "=", tokenPrefix + "6"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		invite, err := ParseToken(text)
		if err != nil && !errors.Is(err, fault.ErrInvalid) && !errors.Is(err, fault.ErrNewer) {
			t.Fatalf("the error %q is of the wrong kind", err)
		}
		keys := map[receipt.PublicKey]bool{}
		for _, m := range invite.Members {
			keys[m.Key] = true
		}
		if err == nil && (len(keys) == 0 || len(keys) != len(invite.Members) || !strings.Contains(text, tokenPrefix)) {
			t.Fatalf("%q gave %+v", text, invite)
		}
	})
}

func FuzzIdentity(f *testing.F) {
	h := At(f.TempDir())
	_, err := h.EnsureIdentity()
	check(f, err)
	seed(f, h.identity)
	f.Fuzz(func(t *testing.T, text []byte) {
		check(t, os.WriteFile(h.identity, text, 0o600))
		key, err := h.EnsureIdentity()
		if kept, _ := os.ReadFile(h.identity); !bytes.Equal(kept, text) {
			t.Fatal("an identity file was replaced")
		}
		if errors.Is(err, fault.ErrCorrupt) {
			return
		}
		check(t, err)
		if public := key.Public(); !ed25519.Verify(public[:], text, ed25519.Sign(key.Private(), text)) {
			t.Fatal("the key does not sign")
		}
	})
}

var testRecovery = Recovery{Seed: threshold.Seed{1, 2, 3}, Swarm: receipt.Hash{4, 5, 6}, Time: 1_800_000_000_123_456}

func TestRecoveryFileIsReadBackAndNeverReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "recovery.key")
	check(t, testRecovery.Create(path))
	if err := (Recovery{}).Create(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating it again: %v", err)
	}
	if r, err := ReadRecovery(path); err != nil || r != testRecovery {
		t.Errorf("it reads as %v, %v", r, err)
	}
}

func FuzzReadRecovery(f *testing.F) {
	path := filepath.Join(f.TempDir(), "recovery.key")
	check(f, testRecovery.Create(path))
	seed(f, path)
	f.Fuzz(func(t *testing.T, text []byte) {
		check(t, os.WriteFile(path, text, 0o600))
		r, err := ReadRecovery(path)
		if errors.Is(err, fault.ErrCorrupt) {
			return
		}
		check(t, errors.Join(err, os.Remove(path), r.Create(path)))
		if again, err := ReadRecovery(path); err != nil || again != r {
			t.Fatalf("%q gave %v, and that gives %v, %v", text, r, again, err)
		}
	})
}

func FuzzRoster(f *testing.F) {
	h, s := At(f.TempDir()), rostertest.New(receipt.Ed25519{}, 1)
	s.AddUser("alice", roster.Read, "app/")
	check(f, h.SaveRoster(s.Roster))
	seed(f, h.rosterPath())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		check(t, os.WriteFile(h.rosterPath(), encoded, 0o600))
		r, err := h.Roster()
		if errors.Is(err, fault.ErrCorrupt) {
			return
		}
		if check(t, err); r.Swarm() != s.Roster.Swarm() {
			t.Fatal("a damaged roster passes for that of another swarm")
		}
	})
}
