package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

const (
	// holderRole makes the test binary a stand-in for quorate lock, with fake holds.
	holderRole = "CHILD_TEST_HOLDER"
	// remaining is what is left of a fake lease when USR1 makes the holder lose it.
	remaining = 2 * time.Second
	exitLost  = 74
)

func TestMain(m *testing.M) {
	if os.Getenv(holderRole) != "" {
		os.Exit(runHolder(os.Args[1:]))
	}
	// Under nohup, HUP would stay ignored in every process that the tests start.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	os.Exit(m.Run())
}

func runHolder(args []string) int {
	signals, stop := Notify()
	defer stop()
	losing, cancel := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	defer cancel()
	code, err := Command{
		Args:    args,
		Holds:   []Hold{&fakeHold{name: "a", fence: 7, ctx: context.Background()}, &fakeHold{name: "b", fence: 9, ctx: losing}},
		Signals: signals,
		Notice:  func(message string) { fmt.Fprintln(os.Stderr, message) },
	}.Run()
	if err == nil {
		return code
	}
	fmt.Fprintln(os.Stderr, err)
	if start, ok := errors.AsType[*StartError](err); ok {
		return start.ExitCode()
	}
	if errors.Is(err, client.ErrLockLost) {
		return exitLost
	}
	return 1
}

// fakeHold keeps one object in memory.
type fakeHold struct {
	name  string
	fence uint64
	ctx   context.Context
	// before, if set, runs first in every operation and may fail it.
	before func(context.Context) error

	mu     sync.Mutex
	object client.Object
}

func (h *fakeHold) Name() string             { return h.name }
func (h *fakeHold) Fence() uint64            { return h.fence }
func (h *fakeHold) Group() string            { return "" }
func (h *fakeHold) Context() context.Context { return h.ctx }
func (h *fakeHold) Remaining() time.Duration { return remaining }

func (h *fakeHold) do(ctx context.Context, change func()) (client.Object, error) {
	if h.before != nil {
		if err := h.before(ctx); err != nil {
			return client.Object{}, err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	return h.object, nil
}

func (h *fakeHold) Get(ctx context.Context, _ ...client.ReadOption) (client.Object, error) {
	return h.do(ctx, func() {})
}

func (h *fakeHold) Put(ctx context.Context, data []byte, _ ...client.WriteOption) (uint64, error) {
	object, err := h.do(ctx, func() { h.object.Number++; h.object.Data = data })
	return object.Number, err
}

func (h *fakeHold) Remove(ctx context.Context, options ...client.WriteOption) (uint64, error) {
	return h.Put(ctx, nil, options...)
}

// transcript collects output while a test reads it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func (tr *transcript) await(t *testing.T, want string) {
	t.Helper()
	if !eventually(func() bool { return strings.Contains(tr.String(), want) }) {
		t.Fatalf("no %q in:\n%s", want, tr)
	}
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

// holder is a running stand-in for quorate lock.
type holder struct {
	*transcript
	cmd *exec.Cmd
}

func startHolder(t *testing.T, stdin io.Reader, args ...string) holder {
	t.Helper()
	h := holder{transcript: new(transcript), cmd: exec.CommandContext(t.Context(), os.Args[0], args...)}
	h.cmd.Env = append(os.Environ(), holderRole+"=1")
	h.cmd.Stdin, h.cmd.Stdout, h.cmd.Stderr = stdin, h.transcript, h.transcript
	h.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	h.cmd.WaitDelay = time.Second
	if err := h.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return h
}

// startScript runs a script that first prints its group's id, and returns once it has printed "ready".
func startScript(t *testing.T, script string) (holder, group) {
	t.Helper()
	h := startHolder(t, nil, "sh", "-c", "echo $$; "+script)
	h.await(t, "ready")
	id, err := strconv.Atoi(strings.Fields(h.String())[0])
	if err != nil {
		t.Fatal(err)
	}
	return h, group(id)
}

func (h holder) signal(t *testing.T, sig os.Signal) {
	t.Helper()
	if err := h.cmd.Process.Signal(sig); err != nil {
		t.Fatal(err)
	}
}

func (h holder) exits(t *testing.T, want int) {
	t.Helper()
	err := h.cmd.Wait()
	if got := h.cmd.ProcessState.ExitCode(); got != want {
		t.Fatalf("exit %d (%v), want %d:\n%s", got, err, want, h)
	}
}
