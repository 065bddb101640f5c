package compute

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/node/compute/internal/capped"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// recordTime is how long a function may take for one line of input.
	recordTime = 5 * time.Second
	// LoadTime is how long a program may take to compile.
	LoadTime = 2 * time.Minute
	// niceness lets locks go first.
	niceness = 5
)

// worker is a process that has one program loaded. It is not safe for concurrent use.
type worker struct {
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	gauge  *os.File
	stderr capped.Writer
	engine string
}

// startWorker returns once the program is loaded. The worker is killed when ctx ends.
func startWorker(ctx context.Context, dir string, program *wire.Program) (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &worker{cmd: exec.CommandContext(ctx, self, "node", WorkerCommand), stderr: capped.Writer{Most: 1024}}
	if w.gauge, err = os.CreateTemp(dir, "gauge"); err != nil {
		return nil, err
	}
	w.cmd.Env, w.cmd.Stderr, w.cmd.ExtraFiles = []string{"GOMAXPROCS=1"}, &w.stderr, []*os.File{w.gauge}
	w.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in, inErr := w.cmd.StdinPipe()
	out, outErr := w.cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr, os.Remove(w.gauge.Name()), w.gauge.Truncate(gaugeSize)); err == nil {
		err = w.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a worker: %w", err), w.gauge.Close())
	}
	w.in, w.out = in, bufio.NewReader(out)
	// For a group, this reaches every thread. It fails only if the node is nicer still.
	_ = syscall.Setpriority(syscall.PRIO_PGRP, w.cmd.Process.Pid, niceness)
	ready, _, err := w.exchange(swarm.Frame(program), LoadTime)
	if err != nil {
		if w.stop(); errors.Is(err, errOverdue) {
			return nil, fmt.Errorf("the program did not compile within %s", LoadTime)
		}
		return nil, fmt.Errorf("the program did not load: %s", w.cause(err))
	}
	w.engine = ready.Engine
	return w, nil
}

var errOverdue = errors.New("it took too long")

// exchange sends a frame and returns the answer. It kills a worker that stays on one record
// for too long. After an error, at is that record.
func (w *worker) exchange(frame []byte, patience time.Duration) (results *wire.Results, at int, err error) {
	var gauge [gaugeSize]byte
	if _, err := w.gauge.WriteAt(gauge[:], 0); err != nil {
		return nil, 0, err
	}
	results = new(wire.Results)
	answered := make(chan error, 1)
	go func() {
		_, err := w.in.Write(frame)
		if err == nil {
			frame, err = swarm.ReadFrame(w.out, wire.MaxFrame)
		}
		if err == nil {
			err = results.UnmarshalVTUnsafe(frame)
		}
		answered <- err
	}()
	position := func() int {
		_, _ = w.gauge.ReadAt(gauge[:], 0) // at worst it seems not to move
		return int(binary.NativeEndian.Uint32(gauge[:]))
	}
	// Looks are counted, so that a node which was frozen does not blame the function.
	const look = 100 * time.Millisecond
	ticker := time.NewTicker(look)
	defer ticker.Stop()
	for stuck := time.Duration(0); stuck < patience; stuck += look {
		select {
		case err := <-answered:
			return results, position(), err
		case <-ticker.C:
			if now := position(); now != at {
				at, stuck = now, 0
			}
		}
	}
	_ = w.cmd.Process.Kill()
	return nil, at, errors.Join(errOverdue, <-answered)
}

func (w *worker) stop() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
	_ = w.gauge.Close()
}

// cause says why an exchange failed. The worker must have been stopped.
func (w *worker) cause(err error) string {
	said := string(w.stderr.Data)
	switch line, _, _ := strings.Cut(said, "\n"); {
	case errors.Is(err, errOverdue):
		return fmt.Sprintf("it ran past the time limit of %s for one record: look for an endless loop, endless recursion or a value that keeps growing", recordTime)
	case strings.Contains(said, "out of memory"), strings.Contains(said, "cannot allocate memory"), strings.Contains(said, "stack overflow"):
		return fmt.Sprintf("it ran past the memory limit of %d GiB: look for endless recursion or a value that grows too large", workerMemory>>30)
	case line != "":
		return "its worker ended: " + line
	}
	return "its worker ended: " + w.cmd.ProcessState.String()
}
