package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/node/client"
)

var weatherChain = []string{
	`{station, day, max: (.max|tonumber), min: (.min|tonumber)}`,
	`select(.max > 3)`,
	`{station, day, range: (.max - .min)}, (select(.min < -8) | {frost: .day})`,
}

// weather returns made-up readings as CSV, and what jq itself makes of them.
func (s *swarm) weather(count int) (csv, want string) {
	var rows, objects strings.Builder
	rows.WriteString("station,day,max,min\n")
	for i := range count {
		cells := []any{fmt.Sprintf("%03d", i%17), fmt.Sprint("day", i), fmt.Sprintf("%d.%d", i*7%31, 1+i%9), fmt.Sprintf("-%d.%d", i%11, 1+i*3%7)}
		fmt.Fprintf(&rows, "%s,%s,%s,%s\n", cells...)
		fmt.Fprintf(&objects, `{"station":%q,"day":%q,"max":%q,"min":%q}`+"\n", cells...)
	}
	for i, program := range weatherChain {
		s.admin.ok("fn", "add", fmt.Sprint("f", i+1), "--jq", program, "--providers", "all")
	}
	jq := exec.Command("jq", "-cS", "("+strings.Join(weatherChain, ") | (")+")")
	jq.Stdin = strings.NewReader(objects.String())
	out, err := jq.Output()
	check(s.t, err)
	return rows.String(), string(out)
}

type runSummary struct {
	Records, Replayed, Redone uint64
	Liars, Excluded           []string
	Slip                      float64
}

func (a actor) runs(input, want string, flags ...string) (summary runSummary) {
	a.t.Helper()
	r := a.piping(input).ok(append([]string{"run", "f1", "f2", "f3", "--json"}, flags...)...).prints(want)
	lines := strings.Split(strings.TrimSpace(r.stderr), "\n")
	check(a.t, json.Unmarshal([]byte(lines[len(lines)-1]), &summary))
	return summary
}

type attestation struct {
	Function, Pattern     string
	Runs                  int
	Quality               float64
	Pinpointed, Convicted []string
}

func TestALiarIsCaughtAndItsWorkRedone(t *testing.T) {
	t.Parallel()
	s := up(t, "--cheat", "n2=bad-result:0.5,0")
	csv, want := s.weather(3000)
	liar := []string{"n2"}
	if got := s.alice.runs(csv, want, "--sample", "0.2"); !slices.Equal(got.Liars, liar) || got.Redone == 0 || got.Replayed == 0 || got.Slip != 0.8 {
		t.Errorf("the sampled run says %+v", got)
	}
	if got := s.bob.runs(csv, want); !slices.Equal(got.Excluded, liar) || len(got.Liars) > 0 || got.Slip != 0 {
		t.Errorf("the next run says %+v", got)
	}
	if got := s.bob.runs(csv, want, "--keep-liars"); !slices.Equal(got.Liars, liar) {
		t.Errorf("the run with the liar says %+v", got)
	}
	graphs := decode[attestation](s.alice.ok("attest", "--json"))
	for _, g := range graphs {
		if len(graphs) != 4 || !slices.Equal(g.Pinpointed, liar) || !slices.Equal(g.Convicted, liar) || g.Pattern != "NCPM/PTPC" || g.Quality >= 1 {
			t.Errorf("one of %d graphs is %+v", len(graphs), g)
		}
	}
	if dot := s.alice.ok("attest", "f1", "--dot").stdout; !strings.Contains(dot, `"n1" -- "n3" [label="1.000", style=solid]`) || !strings.Contains(dot, `"n2" [color=red`) {
		t.Errorf("the drawing is %s", dot)
	}
	dir := t.TempDir()
	s.alice.ok("audit", "verdicts", "--save", dir)
	s.ctl("down")
	if said := at(t, t.TempDir()).ok("verify", filepath.Join(dir, "n2-bad-result.verdict")).stdout; !strings.Contains(said, "n2 signed a false result") {
		t.Errorf("verify says %s", said)
	}
	s.ctl("up")
	eventually(t, "the graph is back", func() bool { return decode[attestation](s.alice.ok("attest", "f1", "--json"))[0].Runs == 3 })
}

func TestColludersShareTheirLiesAndAreOutvoted(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "7", "--cheat", "n6=bad-result:1,1", "--cheat", "n7=bad-result:1,1")
	csv, want := s.weather(600)
	s.alice.runs(csv, want, "--keep-liars")
	if g := decode[attestation](s.alice.ok("attest", "f1", "--json"))[0]; g.Pattern != "FTFC" || !slices.Equal(g.Convicted, []string{"n6", "n7"}) {
		t.Errorf("the graph is %+v", g)
	}
}

// hook is an empty reader that does something on the way.
type hook func()

func (h hook) Read([]byte) (int, error) {
	h()
	return 0, io.EOF
}

func TestFunctions(t *testing.T) {
	t.Parallel()
	s := up(t)
	csv, want := s.weather(20000)

	s.alice.fails(77, "fn", "add", "x", "--jq", ".", "--providers", "all")
	s.admin.fails(2, "fn", "add", "x", "--jq", ".").says("name the providers")
	s.admin.fails(2, "fn", "add", "x", "--jq", ".[", "--providers", "all").says("does not compile")
	s.admin.fails(2, "fn", "add", "x", "--jq", ".", "--providers", "n1,n2").says("takes 3 providers")
	s.admin.fails(2, "fn", "add", "x", "--jq", ".", "--providers", "all", "--liars", "0").says("at least 1")
	s.admin.fails(2, "fn", "add", "f1", "--jq", ".", "--providers", "all").says("exists")
	s.alice.fails(66, "run", "x")
	s.alice.fails(2, "run", "f1", "--sample", "20")
	s.carol.fails(77, "run", "f2").says("lacks the run right")
	s.carol.fails(77, "attest")

	// What came before a failure is printed, but no file is made.
	broken, file := "{\"max\":4}\n\n5\n{\"max\":6}\n", filepath.Join(t.TempDir(), "out")
	s.alice.piping(broken).run("run", "f2").exits(65).prints("{\"max\":4}\n").says("line 3", `"f2" failed`)
	s.alice.piping(broken).fails(65, "run", "f2", "--sample", "0.2", "-o", file).says("line 3")
	if _, err := os.Stat(file); err == nil {
		t.Error("a run that failed left its file")
	}
	s.alice.audits([]string{"admin fn-add f2 v0 ok", "carol run f2 v0 denied", "alice run f2 v0 ok", "alice run f2 v0 ok"}, "--name", "f2")

	// A provider dies in the middle of a run, and so misses a module.
	var out bytes.Buffer
	in := io.MultiReader(strings.NewReader(csv[:len(csv)/2]), hook(func() { s.ctl("kill", "n4") }), strings.NewReader(csv[len(csv)/2:]))
	if _, err := s.client("bob").Run(t.Context(), []string{"f1", "f2", "f3"}, in, &out, client.RunOptions{}); err != nil || out.String() != want {
		t.Errorf("got %d bytes, want %d: %v", out.Len(), len(want), err)
	}
	module := filepath.Join(t.TempDir(), "words.wasm")
	build := exec.Command("go", "build", "-o", module, "../../docs/examples/words")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	s.admin.ok("fn", "add", "words", "--wasm", module, "--providers", "n2,n3,n4").says("fetch the module")
	s.ctl("start", "n4")
	s.ctl("kill", "n3")
	s.alice.piping("id,text\n007,to be or not\n8,\n").ok("run", "words").prints(`{"id":"007","words":4}` + "\n" + `{"id":"8","words":0}` + "\n")
	s.alice.piping("{}\n[]\n").run("run", "words").exits(65).says("line 2", "exited with 1", "cannot unmarshal array")
	s.admin.ok("fn", "rm", "words")
	s.alice.fails(66, "run", "words")
}

func TestRunawayFunctionsAreStoppedWhileLocksGoOn(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	holder := s.bob.hold("job", "--ttl", "5s")
	runaways := map[string][2]string{
		"loop":      {"until(false; .)", "time limit"},
		"recursion": {"def f: 1 + f; f", "endless recursion"},
		"hog":       {`"x" * 2e9 | length`, "memory limit"},
	}
	running := map[string]*process{}
	for name, r := range runaways {
		s.admin.ok("fn", "add", name, "--jq", "if . == 2 then "+r[0]+" else . end", "--providers", "all")
		running[name] = s.alice.piping("1\n2\n3\n").start("run", name)
	}
	for name, p := range running {
		s.alice.ok("lock", "other", "--try", "--", "true")
		p.wait().exits(65).prints("1\n").says("line 2", runaways[name][1])
	}
	s.alice.fails(75, "lock", "job", "--try", "--", "true")
	holder.signal(syscall.SIGTERM).wait().exits(143)
}

func TestARunOutlastsAChangeOfMembersButNotItsTicket(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.admin.ok("grant", "carol", "run", "double")
	_, add := s.newcomer("m1")
	s.admin.ok("user", "add", "alice", s.alice.line("id"), "--admin")
	s.alice.ok("approve", s.admin.proposes("fn", "add", "double", "--jq", ". * 2", "--providers", "all")).says("is in force")

	in, feed := io.Pipe()
	results, out := io.Pipe()
	carol := s.client("carol")
	go func() {
		_, err := carol.Run(t.Context(), []string{"double"}, in, out, client.RunOptions{})
		out.CloseWithError(err)
	}()
	doubles := func(from int) error {
		for i := from; i < from+20; i++ {
			var got int
			_, _ = fmt.Fprintln(feed, i) // the run may have ended
			if _, err := fmt.Fscanln(results, &got); err != nil {
				return err
			} else if got != 2*i {
				t.Fatalf("%d gave %d", i, got)
			}
		}
		return nil
	}
	check(t, doubles(0))
	s.alice.ok("approve", s.admin.proposes("member", "replace", "n4", add))
	check(t, doubles(100))
	// With two of the first providers left, one of them has to be engaged anew.
	s.ctl("kill", "n3")
	s.ctl("start", "n3")
	s.ctl("kill", "n2")
	check(t, doubles(200))
	s.admin.ok("revoke", "carol")
	if err := doubles(300); !errors.Is(err, client.ErrDenied) {
		t.Errorf("after the revocation: %v", err)
	}
	check(t, feed.Close())
}
