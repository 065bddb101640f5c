package e2e

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/node/home"
)

// daemon is a `quorate node` that was started by hand.
type daemon struct {
	*process
	home, address string
}

func runNode(t *testing.T, home string, flags ...string) daemon {
	t.Helper()
	return at(t, home).serve(home, flags...)
}

// serve runs the node of the actor's home.
func (a actor) serve(home string, flags ...string) daemon {
	a.t.Helper()
	p := a.start(append([]string{"node", "--log-level", "debug", "--log-format", "json"}, flags...)...)
	ifAbandoned(a.t, `kill "$1"`, strconv.Itoa(p.cmd.Process.Pid))
	p.await(&p.stdout, "\n")
	return daemon{p, home, strings.TrimSpace(p.stdout.String())}
}

// emptyNodes starts nodes that obey an admin, and returns the command that founds them.
func emptyNodes(admin actor, recovery string, names ...string) (nodes []daemon, initArgs []string) {
	admin.t.Helper()
	initArgs = []string{"init", "--recovery", recovery}
	for _, name := range names {
		n := runNode(admin.t, admin.t.TempDir(), "--admin", admin.line("id"))
		nodes, initArgs = append(nodes, n), append(initArgs, name+"="+n.address)
	}
	return nodes, initArgs
}

func TestSwarmIsSetUpByHand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	recovery := filepath.Join(dir, "recovery.key")
	admin, dave := at(t, filepath.Join(dir, "admin")), at(t, filepath.Join(dir, "dave"))
	nodes, initArgs := emptyNodes(admin, recovery, "paris", "tokyo", "lima", "oslo")
	admin.ok(initArgs...).says("offline")
	token := admin.line("invite")

	id := dave.line("id")
	dave.fails(1, "get", "doc").says("quorate join")
	dave.fails(2, "join", token[:len(token)-5]).says("invite token")
	dave.ok("join", token).says("quorate user add NAME " + id)
	dave.ok("join", token)
	dave.fails(77, "get", "doc").says("not a user")
	dave.fails(77, "user", "ls")

	admin.ok("user", "add", "dave", id)
	admin.fails(2, "user", "add", "david", id).says("already")
	dave.fails(77, "put", "doc").says("dave lacks the write right")
	admin.ok("grant", "dave", "read,write", "*")
	secret := rand.Text()
	dave.put("doc", secret)
	dave.gets("doc", secret)
	admin.ok("user", "ls").hasRows("USER ROLE ID TICKETS", "admin admin "+admin.line("id")+" audit on *", "dave user "+id+" read,write on *")
	if u, _ := dave.user("dave"); u.ID != id || u.Admin || len(u.Tickets) != 1 || !slices.Equal(u.Tickets[0].Rights, []string{"read", "write"}) {
		t.Errorf("dave is listed as %+v", u)
	}

	admin.ok("revoke", "dave")
	dave.fails(77, "get", "doc")
	admin.ok("grant", "dave", "read", "doc")
	admin.ok("user", "rm", "dave")
	dave.fails(77, "get", "doc")
	if _, found := admin.user("dave"); found {
		t.Error("dave is still listed")
	}
	admin.fails(66, "grant", "dave", "read", "*")
	admin.fails(2, "user", "rm", "admin").says("only admin")
	admin.ok("grant", "admin", "read", "*")
	admin.gets("doc", secret) // what he wrote stays valid

	private(t, recovery)
	private(t, dir, "dave", "identity.key")
	key, err := home.ReadRecovery(recovery)
	check(t, err)
	for _, n := range nodes {
		private(t, n.home, "node", "share.key")
		identity, err := home.At(n.home).Identity()
		check(t, err)
		log := n.signal(syscall.SIGTERM).wait().exits(0).prints(n.address + "\n").says(`"msg":"stopped"`).stderr
		for _, secret := range [][]byte{[]byte(secret), key.Seed[:], identity.Private().Seed(), readFile(t, n.home, "node", "share.key")[2:]} {
			if reveals([]byte(log), secret) {
				t.Errorf("a secret is in the debug log:\n%s", log)
			}
		}
		for line := range strings.Lines(log) {
			if !json.Valid([]byte(line)) || strings.Contains(line, `"level":"ERROR"`) {
				t.Errorf("the log has the line %q", line)
			}
		}
	}

	// A node needs no flags to come back where the roster says that it is.
	for _, n := range nodes {
		if again := runNode(t, n.home); again.address != n.address {
			t.Errorf("a node moved from %s to %s", n.address, again.address)
		}
	}
	admin.gets("doc", secret)
	at(t, nodes[0].home).fails(1, "node").says("another node is running")
}

func TestInterruptedInitIsFinishedByRunningItAgain(t *testing.T) {
	t.Parallel()
	admin, recovery := at(t, t.TempDir()), filepath.Join(t.TempDir(), "recovery.key")
	nodes, initArgs := emptyNodes(admin, recovery, "a", "b", "c", "d")

	// Until every node has agreed, nothing changes.
	nodes[3].signal(syscall.SIGINT).wait().exits(0)
	admin.fails(69, initArgs...).says("node d", "every node")
	if _, err := os.Stat(recovery); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a recovery file was written: %v", err)
	}
	runNode(t, nodes[3].home, "--admin", admin.line("id"))

	// Three nodes take their shares, and one cannot store its own.
	obstacle := filepath.Join(nodes[1].home, "node", "share.key")
	check(t, os.Mkdir(obstacle, 0o700))
	admin.fails(1, initArgs...).says("node b", "run the same command again")
	key := string(readFile(t, recovery))
	check(t, os.Remove(obstacle))

	admin.ok(initArgs...)
	admin.ok(initArgs...)
	if string(readFile(t, recovery)) != key {
		t.Error("the recovery file was replaced")
	}
	nodes[0].signal(syscall.SIGTERM).wait().exits(0) // so that the late share is needed
	admin.ok("grant", "admin", "read,write", "*")
	admin.put("doc", "one")
	admin.gets("doc", "one")
}

func TestNodeObeysOnlyItsAdminAndOnlyOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	admin, other, recovery := at(t, t.TempDir()), at(t, t.TempDir()), filepath.Join(dir, "recovery.key")
	at(t, t.TempDir()).fails(2, "node").says("--admin")
	nodes, initArgs := emptyNodes(admin, recovery, "a")
	other.fails(77, initArgs...).says("another --admin")

	check(t, os.WriteFile(recovery, []byte("precious"), 0o600))
	admin.fails(2, initArgs...).says("choose another path")
	if got := readFile(t, recovery); string(got) != "precious" {
		t.Fatalf("init overwrote a file with %q", got)
	}
	check(t, os.Remove(recovery))
	admin.ok(initArgs...)

	second := []string{"init", "--recovery", filepath.Join(dir, "second.key"), "a=" + nodes[0].address}
	admin.fails(2, second...).says("already belongs to another swarm")
	other.fails(1, second...).says("already belongs to a swarm")
}

func TestIdentityFileAndTokenStandInForAHome(t *testing.T) {
	t.Parallel()
	s := up(t)
	dir := t.TempDir()
	identity := filepath.Join(dir, "ci.key")
	check(t, os.WriteFile(identity, readFile(t, s.Home("bob"), "identity.key"), 0o600))
	runner := actor{t: t, program: "quorate", env: []string{"HOME=" + dir, "QUORATE_IDENTITY_FILE=" + identity, "QUORATE_SWARM=" + s.carol.line("invite")}}

	s.alice.put("doc", "one")
	s.ctl("kill", "n1") // any node can show where the swarm began
	runner.gets("doc", "one")
	runner.ok("lock", "doc", "--", "sh", "-c", "printf two | quorate put doc")
	s.alice.gets("doc", "two")
	if user := runner.status().User; user != "bob" {
		t.Errorf("the runner is %q, want bob", user)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the runner's folder holds %v, want only the identity", left)
	}
	runner.fails(77, "get", "doc", "--home", s.Home("carol")) // a named home comes first
}
