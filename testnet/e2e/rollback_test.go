package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/quorate/quorate/node/client"
)

// copyNodes stops the swarm, replaces one folder in each node's home with a copy of
// another, and starts it again.
func (s *swarm) copyNodes(from, to string) {
	s.t.Helper()
	s.ctl("down")
	for _, n := range s.nodes() {
		check(s.t, os.RemoveAll(filepath.Join(s.Home(n), to)))
		check(s.t, exec.Command("cp", "-Rp", filepath.Join(s.Home(n), from), filepath.Join(s.Home(n), to)).Run())
	}
	s.ctl("up")
}

func TestWhoeverSawVersion5RefusesVersion4(t *testing.T) {
	t.Parallel()
	s := up(t)
	for _, user := range []string{"admin", "carol"} {
		s.admin.ok("grant", user, "read,write", "*")
	}
	for i := 1; i <= 4; i++ {
		s.alice.put("doc", fmt.Sprint("v", i))
	}
	s.alice.put("calm", "same")
	s.copyNodes("node", "backup")
	s.alice.put("doc", "v5")
	s.alice.put("new", "one")
	s.alice.ok("lock", "job", "--once", "monday", "--", "true")
	s.bob.gets("doc", "v5", "--no-lock")
	program := s.client("admin")
	_, err := program.Get(t.Context(), "doc")
	check(t, err)
	s.copyNodes("backup", "node")

	seen := filepath.Join(s.Home("alice"), "seen")
	s.alice.fails(65, "get", "doc").says("rolled back", "version 5 was seen", "shows version 4", "remove "+seen)
	s.bob.fails(65, "get", "doc")
	s.alice.fails(65, "get", "new").says("no such object")
	s.alice.piping("v5 again").fails(65, "put", "doc")
	s.alice.fails(65, "rm", "doc")
	s.alice.fails(65, "lock", "job", "--once", "monday", "--", "echo", "again")
	s.alice.fails(65, "lock", "doc", "--", "quorate", "get", "doc").says("rolled back")
	check(t, os.RemoveAll(filepath.Join(s.Home("admin"), "seen")))
	if _, err := program.Get(t.Context(), "doc"); !errors.Is(err, client.ErrCorrupt) {
		t.Errorf("a client that stayed open gets the error %v, want ErrCorrupt", err)
	}

	// What promises no freshness goes on working, and lowers nothing.
	s.alice.gets("calm", "same")
	s.alice.gets("doc", "v4", "--no-lock")
	s.alice.gets("doc", "v3", "--version", "3")
	if listed := s.alice.ok("ls").stdout; !strings.Contains(listed, "doc") {
		t.Errorf("ls prints %q", listed)
	}
	s.alice.fails(65, "get", "doc")

	s.carol.gets("doc", "v4") // she never saw more, and the refused writes stored nothing
	s.carol.put("doc", "another v5")
	s.alice.fails(65, "get", "doc").says("a different version 5")
	check(t, os.RemoveAll(seen))
	s.alice.gets("doc", "another v5")
}

func TestOverlappingOperationsOfOneHomeRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	const rounds = 15
	s := up(t)
	s.alice.put("doc", "first")
	ctx, c := t.Context(), s.client("alice")
	var all sync.WaitGroup
	defer all.Wait()
	for _, operation := range []func() error{
		func() error { _, err := c.Put(ctx, "doc", []byte("next")); return err },
		func() error { _, err := c.Get(ctx, "doc"); return err },
		func() error { _, err := c.Get(ctx, "doc", client.NoLock()); return err },
		func() error { _, err := c.Get(ctx, "doc", client.AtVersion(1)); return err },
	} {
		all.Go(func() {
			for range 4 * rounds {
				if err := operation(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range rounds {
		for _, p := range []*process{s.alice.start("put", "doc"), s.alice.start("get", "doc"), s.alice.start("get", "doc")} {
			if r := p.wait().exits(0); strings.Contains(r.stderr, "rollback") {
				t.Errorf("%s warns: %s", r.command, r.stderr)
			}
		}
	}
}

func TestForcedOutHolderRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	s := up(t)
	ctx, c := t.Context(), s.client("alice")
	s.alice.put("doc", "one")
	hold, err := c.Lock(ctx, "doc", client.Durable())
	check(t, err)
	s.bob.ok("unlock", "--force", "doc")
	_, err = c.Put(ctx, "doc", []byte("two"))
	check(t, err)
	if o, err := hold.Get(ctx); !errors.Is(err, client.ErrLockLost) && (err != nil || o.Number != 1) {
		t.Errorf("the old hold reads version %d with the error %v, want its own version or a lost lock", o.Number, err)
	}
}
