package compute

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/node/compute/engine"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/wire"
)

// WorkerCommand is the word after "node" with which a node starts its own executable as a
// worker. The program must then call [Work].
const WorkerCommand = "worker"

const (
	// workerMemory bounds all of a worker's private, writable memory.
	workerMemory = 1 << 30
	// turn is how long a worker goes on with a batch before it hands in what it has.
	turn = time.Second

	// The gauge is a file that the worker maps. It holds the index of the record in hand,
	// which the node can read however the worker is stuck or has died.
	gaugeFD   = 3
	gaugeSize = 4
)

// Work is the whole life of a worker process: it loads a program, and then answers
// batches until its input ends.
func Work() error {
	gauge, err := unix.Mmap(gaugeFD, 0, gaugeSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("only a node can start a worker: %w", err)
	}
	if err := errors.Join(confine(), unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})); err != nil {
		return fmt.Errorf("set the worker's limits: %w", err)
	}
	time.Local = time.UTC
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(workerMemory / 2)
	debug.SetMaxStack(workerMemory / 4)

	in := bufio.NewReader(os.Stdin)
	receive := func(m wire.Decodable) error {
		frame, err := swarm.ReadFrame(in, wire.MaxFrame)
		if err != nil {
			return err
		}
		return m.UnmarshalVTUnsafe(frame)
	}
	var source wire.Program
	if err := receive(&source); err != nil {
		return err
	}
	program, err := load(&source)
	if err != nil {
		return err
	}
	for results := (&wire.Results{Engine: engine.Identity()}); ; {
		if _, err := os.Stdout.Write(swarm.Frame(results)); err != nil {
			return err
		}
		var batch wire.Inputs
		if err := receive(&batch); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		results = evaluate(program, batch.Records, gauge)
	}
}

func load(source *wire.Program) (engine.Program, error) {
	if source.Module == "" {
		return engine.LoadJQ(source.Jq)
	}
	module, err := os.ReadFile(source.Module)
	if err != nil {
		return nil, err
	}
	return engine.LoadModule(module, source.Cache)
}

func evaluate(program engine.Program, records [][]byte, gauge []byte) *wire.Results {
	results, size, start := &wire.Results{Outputs: make([][]byte, 0, len(records))}, 0, time.Now()
	for i, record := range records {
		binary.NativeEndian.PutUint32(gauge, uint32(i))
		output, err := engine.Apply(program, record)
		if err != nil {
			results.Limit = err.Error()
			break
		}
		results.Outputs, size = append(results.Outputs, output), size+len(output)
		if size >= attest.BatchBytes || time.Since(start) >= turn {
			break
		}
	}
	return results
}
