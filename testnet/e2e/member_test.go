package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/client"
)

// newcomer starts an empty node, and returns it with the argument that adds it.
func (s *swarm) newcomer(name string) (daemon, string) {
	s.t.Helper()
	d := runNode(s.t, s.t.TempDir(), "--join", s.admin.line("invite"))
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("the log of %s:\n%s", name, d.stderr.String())
		}
	})
	return d, name + "=" + d.address
}

func (a actor) members(state string) (names []string) {
	a.t.Helper()
	for _, m := range decode[struct{ Name, State string }](a.ok("member", "ls", "--json")) {
		if m.State == state {
			names = append(names, m.Name)
		}
	}
	return names
}

// load has clients count up one object under its lock, write objects of their own and
// read them back. The result stops them, and checks that nothing failed or was lost.
func (s *swarm) load() (finish func()) {
	t := s.t
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	var inside, fence, counted atomic.Uint64
	var written [2]atomic.Uint64
	alice, bob := s.client("alice"), s.client("bob")
	_, err := alice.Put(ctx, "load/counter", []byte("0"))
	check(t, err)
	repeat := func(step func(context.Context) error) {
		workers.Go(func() {
			for ctx.Err() == nil {
				if err := step(t.Context()); err != nil {
					t.Errorf("an operation was lost: %v", err)
					return
				}
			}
		})
	}
	for i, c := range []*client.Client{alice, bob} {
		repeat(func(ctx context.Context) error {
			hold, err := c.Lock(ctx, "load/counter")
			if err != nil {
				return err
			}
			if inside.Add(1) != 1 || fence.Swap(hold.Fence()) >= hold.Fence() {
				t.Errorf("the lock is doubled, or fence %d does not rise", hold.Fence())
			}
			o, err := hold.Get(ctx)
			if err == nil && string(o.Data) != fmt.Sprint(counted.Load()) {
				err = fmt.Errorf("the counter is %s after %d increments", o.Data, counted.Load())
			}
			if err == nil {
				_, err = hold.Put(ctx, fmt.Append(nil, counted.Add(1)))
			}
			inside.Store(0)
			return errors.Join(err, hold.Release(ctx))
		})
		repeat(func(ctx context.Context) error {
			value := fmt.Sprint(written[i].Load())
			name := fmt.Sprintf("load/%d/%s", i, value)
			_, err := c.Put(ctx, name, []byte(value), client.IfVersion(0))
			o, getErr := c.Get(ctx, name)
			if written[i].Add(1); err == nil && getErr == nil && string(o.Data) != value {
				err = fmt.Errorf("%s holds %q", name, o.Data)
			}
			return errors.Join(err, getErr)
		})
	}
	t.Cleanup(func() { stop(); workers.Wait() })
	return func() {
		t.Helper()
		stop()
		workers.Wait()
		t.Logf("%d increments and %d objects", counted.Load(), written[0].Load()+written[1].Load())
		versions, err := alice.History(t.Context(), "load/counter")
		if check(t, err); uint64(len(versions)) != counted.Load()+1 || counted.Load() == 0 {
			t.Errorf("%d increments left %d versions", counted.Load(), len(versions))
		}
		for i := range written {
			for n := range written[i].Load() {
				if o, err := bob.Get(t.Context(), fmt.Sprintf("load/%d/%d", i, n)); err != nil || string(o.Data) != fmt.Sprint(n) {
					t.Fatalf("object %d of writer %d is %q, %v", n, i, o.Data, err)
				}
			}
		}
	}
}

func TestSwarmGrowsToSevenAndShrinksToFourOthersUnderLoad(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("old", "first")
	s.alice.put("old", "second")
	body := readFile(t, s.Home("n4"), "node", "blobs")
	checkpoint := saved(t, s.alice.checkpoint().Note)
	leased := s.alice.contend("leased", "--ttl", "3s").enters()
	durable := s.alice.contend("durable", "--durable").enters()
	durable.signal(syscall.SIGKILL).wait()
	waiter := s.bob.queue("leased")
	finish := s.load()

	var added []string
	var last daemon
	for _, name := range []string{"m1", "m2", "m3", "m4"} {
		var arg string
		last, arg = s.newcomer(name)
		added = append(added, arg)
	}
	s.admin.ok("member", "add", "--owner", added[0], added[1], added[2])
	if status := s.admin.status(); status.Up != 7 || status.Quorum != 5 {
		t.Fatalf("after the change, the status is %+v", status)
	}
	s.admin.ok("member", "replace", "n4", added[3])
	s.admin.fails(2, "member", "rm", "n1", "n2", "n3").says("would survive only 1", "--force")
	s.admin.ok("member", "rm", "n1", "n2", "n3", "--force").says("may be switched off")
	if got := s.admin.members("member"); !slices.Equal(got, []string{"m1", "m2", "m3", "m4"}) {
		t.Fatalf("the members are %v", got)
	}
	for _, n := range s.nodes() {
		if _, err := os.Stat(filepath.Join(s.Home(n), "node", "share.key")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s has left, and its share gives %v", n, err)
		}
	}
	s.ctl("down")
	finish()

	if waiter.isIn() {
		t.Error("the waiter entered while the lock was held")
	}
	leased.leaves()
	waiter.follows(leased).leaves()
	s.bob.fails(75, "lock", "durable", "--try", "--", "true")
	s.bob.ok("unlock", "--force", "durable")
	s.bob.contend("durable").follows(durable).leaves()

	// Carol's home knows only the first four. A new token is all that it needs.
	s.admin.ok("grant", "carol", "read", "old")
	s.carol.fails(69, "get", "old", "--timeout", "1s")
	s.carol.ok("join", s.admin.line("invite"))
	s.carol.gets("old", "second")
	s.carol.gets("old", "first", "--version", "1")
	blobs := readFile(t, last.home, "node", "blobs")
	if half := len(body) / 2; !bytes.Contains(blobs, body[half-32:half]) || !bytes.Contains(blobs, body[len(body)-32:]) {
		t.Error("a body was encrypted again")
	}

	s.admin.audits([]string{"alice write old v1 ok", "alice write old v2 ok"}, "--name", "old", "--op", "write")
	s.admin.ok("audit", "verify", "--since", checkpoint)
	proof := saved(t, s.admin.ok("audit", "prove", "3").stdout)
	at(t, t.TempDir()).ok("verify", proof)
	s.admin.ok("verify", proof)
	if status := s.admin.ok("status", "--check").stdout; bytes.Contains([]byte(status), []byte("replayed")) {
		t.Errorf("an honest node is suspected:\n%s", status)
	}
}

func keyShare(t *testing.T, home string) *threshold.KeyShare {
	share, err := threshold.ParseKeyShare(readFile(t, home, "node", "share.key"))
	check(t, err)
	return share
}

func TestEveryNodeIsReplacedInTurnAndRetiredSharesOpenNothing(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("secret", "hunter2")
	retired := []*threshold.KeyShare{keyShare(t, s.Home("n1")), keyShare(t, s.Home("n2"))}
	var current []*threshold.KeyShare
	var homes []string
	for i, old := range s.nodes() {
		if i%2 == 0 {
			s.ctl("kill", old) // as it would be if that was the reason
		}
		d := runNode(t, t.TempDir(), "--admin", s.admin.line("id"))
		s.admin.ok("member", "replace", old, fmt.Sprintf("m%d=%s", i, d.address))
		s.alice.gets("secret", "hunter2")
		homes = append(homes, d.home)
	}
	s.ctl("down")
	s.alice.gets("secret", "hunter2")
	s.admin.ok("grant", "carol", "read", "*")
	s.admin.fails(2, "member", "add", "n1="+runNode(t, t.TempDir(), "--admin", s.admin.line("id")).address).says("under a new name")

	for _, home := range homes {
		current = append(current, keyShare(t, home))
	}
	key := s.roster().Key()
	_, capsule, err := seal.Seal(key, nil, []byte("x"))
	check(t, err)
	opens := func(keys ...*threshold.KeyShare) bool {
		var shares []threshold.Share
		for _, k := range keys {
			value, err := k.Share(capsule)
			check(t, err)
			shares = append(shares, threshold.Share{Index: k.Index(), Value: value})
		}
		_, err := key.Combine(capsule, shares)
		return err == nil
	}
	if !opens(current[:3]...) || opens(retired[0], retired[1], current[0]) || opens(retired[0], current[0], current[1]) {
		t.Error("the new shares do not open a capsule, or do so together with retired ones")
	}
}

func TestInterruptedChangeLosesNoWriteAndIsFinishedOrCancelled(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.admin.fails(66, "member", "rm", "n9")
	s.admin.fails(66, "member", "cancel")
	s.alice.fails(77, "reshare")
	finish := s.load()

	// A lease keeps the change open for as long as it runs.
	interrupt := func(args ...string) {
		holder := s.alice.contend("slow", "--ttl", "60s").enters()
		p := s.admin.start(args...)
		eventually(t, "the change has begun", func() bool { return len(s.admin.members("joining")) > 0 })
		p.signal(syscall.SIGKILL).wait()
		holder.leaves()
	}
	m1, add := s.newcomer("m1")
	interrupt("member", "add", add)
	s.admin.run("status", "--check").exits(1).says("is not over")
	m1.signal(syscall.SIGKILL).wait()
	s.admin.fails(69, "member", "add", add, "--timeout", "3s").says("m1")
	s.admin.ok("member", "cancel")

	_, add = s.newcomer("m2")
	interrupt("member", "add", add)
	s.ctl("kill", "n2")
	s.ctl("start", "n2")
	s.admin.ok("member", "add", add)
	s.admin.ok("member", "add", add)

	// Some have stored their new shares, and one has not, when a resharing is cut short.
	obstacle := filepath.Join(s.Home("n3"), "node", "share.next")
	check(t, os.RemoveAll(obstacle))
	check(t, os.Symlink("nowhere", obstacle))
	before := keyShare(t, s.Home("n1")).Bytes()
	s.admin.fails(69, "reshare").says("n3", "not over")
	if staged, _ := os.ReadDir(filepath.Join(s.Home("n1"), "node", "share.next")); len(staged) == 0 || !bytes.Equal(before, keyShare(t, s.Home("n1")).Bytes()) {
		t.Error("n1 has not staged a share, or has put it into service")
	}
	check(t, os.Remove(obstacle))
	s.admin.ok("reshare")
	if bytes.Equal(before, keyShare(t, s.Home("n1")).Bytes()) {
		t.Error("the share is as it was")
	}
	finish()
}

func TestLyingDealerIsNamedAndTheKeySurvives(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("secret", "hunter2")
	for cheat, lie := range map[string]string{"bad-sub-share": "node n2 dealt node n4 a false sub-share", "high-threshold": "node n2 sent a bad dealing: it has a threshold of 4"} {
		s.ctl("up", "--cheat", "n2="+cheat)
		s.admin.ok("reshare").says(lie)
		s.alice.gets("secret", "hunter2")
	}
}

func TestLaggingAndWipedNodesCatchUpWithoutReads(t *testing.T) {
	t.Parallel()
	s := up(t)
	blobs := func(node string) int64 {
		info, err := os.Stat(filepath.Join(s.Home(node), "node", "blobs"))
		check(t, err)
		return info.Size()
	}
	s.ctl("kill", "n1")
	for i := range 3 {
		s.alice.put("doc", strconv.Itoa(i))
	}
	s.ctl("start", "n1")
	eventually(t, "n1 has what it missed", func() bool { return blobs("n1") == blobs("n4") })

	durable := s.alice.contend("durable", "--durable").enters()
	durable.signal(syscall.SIGKILL).wait()
	token := s.admin.line("invite")
	s.ctl("kill", "n2")
	check(t, os.RemoveAll(filepath.Join(s.Home("n2"), "node")))
	s.ctl("kill", "n3")
	wiped := runNode(t, s.Home("n2"), "--join", token, "--listen", s.roster().Members()[1].Address)
	wiped.await(&wiped.stderr, "serving")
	s.alice.run("status", "--timeout", "1s").exits(69).says("n2", "catching up")
	s.ctl("start", "n3")
	eventually(t, "n2 has caught up", func() bool { return s.admin.status().Up == 4 })
	if blobs("n2") != blobs("n4") {
		t.Errorf("n2 has %d bytes of bodies, and n4 %d", blobs("n2"), blobs("n4"))
	}
	s.admin.run("status", "--check").exits(1).says("n2 has no share")
	s.admin.ok("reshare")
	s.ctl("kill", "n4")
	s.alice.gets("doc", "0", "--version", "1")
	s.alice.seesLocks("durable", "durable alice held durable")
	s.admin.ok("grant", "carol", "read", "doc")
}
