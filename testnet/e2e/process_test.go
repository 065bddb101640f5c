package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// hung is when a command or a wait is given up. It judges nobody's speed.
const hung = time.Minute

// eventually returns once a condition holds.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hung); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

// actor runs one of the binaries, with nothing of the developer's own environment.
type actor struct {
	t       *testing.T
	program string
	env     []string
	stdin   string
	under   []string // a command that runs the program, such as nsenter
}

// at returns whoever has that home.
func at(t *testing.T, home string) actor {
	return actor{t: t, program: "quorate", env: []string{"QUORATE_HOME=" + home}}
}

func (a actor) piping(stdin string) actor {
	a.stdin = stdin
	return a
}

// output is a stream that can be looked at while it is written.
type output struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.String()
}

// process is a command that was started. It does not outlive its test.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{} // closed when it has ended
}

func (a actor) start(args ...string) *process {
	a.t.Helper()
	life := hung
	if len(args) > 0 && (args[0] == "node" || args[0] == "gateway") {
		life *= 10 // a server is not waited for, and lasts as long as its test
	}
	ctx, cancel := context.WithTimeout(context.Background(), life)
	argv := slices.Concat(a.under, []string{filepath.Join(bin, a.program)}, args)
	p := &process{t: a.t, cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), done: make(chan struct{})}
	p.cmd.Env = append([]string{"PATH=" + bin + ":" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir()}, a.env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(a.stdin), &p.stdout, &p.stderr
	p.cmd.SysProcAttr, p.cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, hung // away from the terminal
	if err := p.cmd.Start(); err != nil {
		cancel()
		a.t.Fatal(err)
	}
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // the exit code tells
	}()
	a.t.Cleanup(func() {
		cancel()
		<-p.done
	})
	return p
}

// await returns once one of the process's streams holds text.
func (p *process) await(stream *output, text string) {
	p.t.Helper()
	eventually(p.t, p.cmd.String()+" prints "+text, func() bool {
		select {
		case <-p.done:
			if !strings.Contains(stream.String(), text) {
				p.t.Fatalf("%s ended without printing %q:\n%s", p.cmd, text, &p.stderr)
			}
		default:
		}
		return strings.Contains(stream.String(), text)
	})
}

func (p *process) signal(sig syscall.Signal) *process {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(sig))
	return p
}

// result is what a command left behind.
type result struct {
	t                       *testing.T
	command, stdout, stderr string
	code                    int
}

func (p *process) wait() result {
	<-p.done
	return result{p.t, strings.Join(p.cmd.Args[1:], " "), p.stdout.String(), p.stderr.String(), p.cmd.ProcessState.ExitCode()}
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("%.200q exited with %d, want %d:\n%s", r.command, r.code, code, r.stderr)
	}
	return r
}

func (r result) prints(want string) result {
	r.t.Helper()
	if r.stdout != want {
		r.t.Fatalf("%.200q printed %.300q (%d bytes), want %.300q (%d bytes)", r.command, r.stdout, len(r.stdout), want, len(want))
	}
	return r
}

// says checks that stderr holds each of the texts.
func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stderr, text) {
			r.t.Errorf("%.200q does not say %q:\n%s", r.command, text, r.stderr)
		}
	}
	return r
}

func (a actor) run(args ...string) result {
	a.t.Helper()
	return a.start(args...).wait()
}

func (a actor) ok(args ...string) result {
	a.t.Helper()
	return a.run(args...).exits(0)
}

// fails also checks that the failure printed no data.
func (a actor) fails(code int, args ...string) result {
	a.t.Helper()
	return a.run(args...).exits(code).prints("")
}

// line returns the output of a command that prints one value.
func (a actor) line(args ...string) string {
	a.t.Helper()
	return strings.TrimSuffix(a.ok(args...).stdout, "\n")
}

// decode reads output that has one JSON object on each line.
func decode[T any](r result) (items []T) {
	r.t.Helper()
	for line := range strings.Lines(r.stdout) {
		var item T
		if err := json.Unmarshal([]byte(line), &item); err != nil || line[0] != '{' {
			r.t.Fatalf("%q printed a line that is no JSON object: %q: %v", r.command, line, err)
		}
		items = append(items, item)
	}
	return items
}

// ifAbandoned runs a shell script should the test binary die before the test's
// cleanups have run, as it does on a timeout or an interrupt.
func ifAbandoned(t *testing.T, script string, args ...string) {
	t.Helper()
	guard := exec.Command("sh", append([]string{"-c", "read -r _ || " + script, "guard"}, args...)...)
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := guard.StdinPipe()
	check(t, err)
	check(t, guard.Start())
	t.Cleanup(func() {
		_, err := alive.Write([]byte("\n"))
		check(t, err)
		check(t, guard.Wait())
	})
}
