package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/testnet"
)

// bin is the folder with the binaries.
var bin string

func TestMain(m *testing.M) {
	// Under nohup, HUP would stay ignored in every process that the tests start.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	// These tests mostly wait, so more can run at once than there are cores. The
	// command line is parsed later, and overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		return err
	}
	if bin, err = os.MkdirTemp("", "quorate-e2e"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(bin) }()
	if out, err := exec.Command("go", "build", "-o", bin, "../../cmd/...").CombinedOutput(); err != nil {
		return fmt.Errorf("build the commands: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

// watchCommands lists the commands' sources, which no test imports. That is how
// `go test` learns that a change to them outdates its cached result.
var watchCommands = sync.OnceValue(func() error {
	return filepath.WalkDir("../../cmd", func(_ string, _ fs.DirEntry, err error) error { return err })
})

// swarm is a testnet that belongs to one test.
type swarm struct {
	testnet.Net
	t                        *testing.T
	admin, alice, bob, carol actor
}

func testnetCommand(t *testing.T) actor { return actor{t: t, program: "quorate-testnet"} }

// up starts a swarm with those flags of `quorate-testnet up`, and stops it when the
// test ends. If the test failed, it shows the nodes' logs.
func up(t *testing.T, flags ...string) *swarm {
	t.Helper()
	check(t, watchCommands())
	s := &swarm{Dir: t.TempDir(), t: t}
	s.admin, s.alice, s.bob, s.carol = at(t, s.Home("admin")), at(t, s.Home("alice")), at(t, s.Home("bob")), at(t, s.Home("carol"))
	ifAbandoned(t, `"$1" down "$2"`, filepath.Join(bin, "quorate-testnet"), s.Dir)
	t.Cleanup(func() {
		s.ctl("down")
		for _, n := range s.nodes() {
			if s.pid(n) != 0 {
				t.Errorf("%s still runs after down", n)
			}
			if t.Failed() {
				t.Logf("the log of %s:\n%s", n, readFile(t, s.LogPath(n)))
			}
		}
	})
	s.ctl("up", flags...)
	return s
}

// ctl runs `quorate-testnet VERB DIR ARGS...`.
func (s *swarm) ctl(verb string, args ...string) {
	s.t.Helper()
	testnetCommand(s.t).ok(append([]string{verb, s.Dir}, args...)...)
}

func (s *swarm) nodes() (names []string) {
	for i := 1; ; i++ {
		name := "n" + strconv.Itoa(i)
		if _, err := os.Stat(s.LogPath(name)); err != nil {
			return names
		}
		names = append(names, name)
	}
}

func (s *swarm) pid(node string) int {
	s.t.Helper()
	pid, err := s.PID(node)
	check(s.t, err)
	return pid
}

// leader waits until the owners have one.
func (s *swarm) leader() (name string) {
	s.t.Helper()
	eventually(s.t, "an owner leads", func() bool {
		for _, n := range s.admin.status().Nodes {
			if n.Leader {
				name = n.Name
			}
		}
		return name != ""
	})
	return name
}

// client returns a user's Go client, for what would take too many commands.
func (s *swarm) client(user string) *client.Client {
	s.t.Helper()
	c, err := client.Open(s.t.Context(), client.Options{Home: s.Home(user), Patience: hung})
	check(s.t, err)
	s.t.Cleanup(func() { check(s.t, c.Close()) })
	return c
}

func (a actor) put(name, value string, flags ...string) result {
	a.t.Helper()
	return a.piping(value).ok(append([]string{"put", name}, flags...)...)
}

// gets checks that `quorate get` prints exactly want.
func (a actor) gets(name, want string, flags ...string) result {
	a.t.Helper()
	return a.ok(append([]string{"get", name}, flags...)...).prints(want)
}

// hold returns a `quorate lock` that is in, and stays so until it is signalled.
func (a actor) hold(args ...string) *process {
	a.t.Helper()
	p := a.start(slices.Concat([]string{"lock"}, args, []string{"--", "sh", "-c", "echo in; exec sleep 60"})...)
	p.await(&p.stdout, "in\n")
	return p
}

// The reports as scripts see them. They are spelt out here, and not taken from the
// client, so that a renamed field fails a test.
type (
	status struct {
		Swarm, User       string
		Epoch             uint64
		Quorum, Liars, Up int
		Warnings          []string
		Nodes             []struct {
			Name              string
			Up, Owner, Leader bool
			Epoch             uint64
		}
	}
	version struct {
		Name, User           string
		Version, Fence, Size uint64
		Deleted              bool
		Time                 time.Time
	}
	entry struct {
		Time                            time.Time
		Op, Name, User, Outcome, Detail string
		Version, Fence                  uint64
		Nodes                           []string
	}
)

func (a actor) status() status {
	a.t.Helper()
	return decode[status](a.ok("status", "--json"))[0]
}

func (a actor) history(name string) []version {
	a.t.Helper()
	return decode[version](a.ok("history", name, "--json"))
}

func (a actor) audit(filters ...string) []entry {
	a.t.Helper()
	return decode[entry](a.ok(append([]string{"audit", "log", "--json"}, filters...)...))
}

func (e entry) String() string {
	return fmt.Sprintf("%s %s %s v%d %s", e.User, e.Op, e.Name, e.Version, e.Outcome)
}

// audits waits until the log has caught up and shows exactly those lines, in any
// order. It passes over settling, which any operation may have to do on its way.
func (a actor) audits(want []string, filters ...string) (entries []entry) {
	a.t.Helper()
	var got []string
	want = slices.Sorted(slices.Values(want))
	defer func() {
		if !slices.Equal(got, want) {
			a.t.Logf("audit log %v has:\n%s\nwant:\n%s", filters, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}()
	eventually(a.t, "the audit log is whole", func() bool {
		entries, got = slices.DeleteFunc(a.audit(filters...), func(e entry) bool { return e.Op == "settle" }), nil
		for _, e := range entries {
			got = append(got, e.String())
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
	return entries
}
