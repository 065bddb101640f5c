package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"github.com/quorate/quorate/node/compute/internal/capped"
	"github.com/quorate/quorate/protocols/attest"
)

const (
	// moduleMemory is the same everywhere, so what a module does on reaching it is a result.
	moduleMemory = 256 << 20
	pageSize     = 64 << 10
	entry        = "_start"
)

type wasi struct {
	runtime wazero.Runtime
	module  wazero.CompiledModule
}

// CheckModule says what keeps a module from being a function. It runs nothing.
func CheckModule(module []byte) error {
	p, err := loadModule(wazero.NewRuntimeConfigInterpreter(), module)
	return errors.Join(err, p.runtime.Close(context.Background()))
}

// LoadModule compiles a WASI module, and keeps its native code in a private folder.
func LoadModule(module []byte, cacheDir string) (Program, error) {
	cache, err := wazero.NewCompilationCacheWithDir(cacheDir)
	if err != nil {
		return nil, err
	}
	return loadModule(wazero.NewRuntimeConfig().WithCompilationCache(cache), module)
}

func loadModule(config wazero.RuntimeConfig, module []byte) (p *wasi, err error) {
	ctx := context.Background()
	p = &wasi{runtime: wazero.NewRuntimeWithConfig(ctx, config.WithMemoryLimitPages(moduleMemory/pageSize).WithDebugInfoEnabled(false))}
	if _, err = wasi_snapshot_preview1.Instantiate(ctx, p.runtime); err != nil {
		return p, err
	}
	if p.module, err = p.runtime.CompileModule(ctx, module); err != nil {
		return p, err
	}
	for _, f := range p.module.ImportedFunctions() {
		if from, name, _ := f.Import(); from != wasi_snapshot_preview1.ModuleName {
			return p, fmt.Errorf("it imports %s from %q, and only WASI preview 1 is there", name, from)
		}
	}
	if p.module.ExportedFunctions()[entry] == nil {
		return p, errors.New("it has no " + entry + " function, so it is not a command")
	}
	return p, nil
}

// apply gives each record a new instance. By default wazero shows one no files, and a
// clock and randomness that always start the same.
func (p *wasi) apply(out, record []byte) ([]byte, error) {
	ctx, stdout, stderr := context.Background(), capped.Writer{Most: attest.MaxRecord + 1}, capped.Writer{Most: 400}
	instance, err := p.runtime.InstantiateModule(ctx, p.module,
		wazero.NewModuleConfig().WithName("").WithArgs("function").WithStdin(bytes.NewReader(record)).WithStdout(&stdout).WithStderr(&stderr))
	if err == nil {
		err = instance.Close(ctx)
	}
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		return nil, fmt.Errorf("it exited with %d: %s", exit.ExitCode(), bytes.TrimSpace(stderr.Data))
	} else if err != nil {
		trap, _, _ := strings.Cut(err.Error(), "\n")
		if strings.Contains(trap, "stack overflow") { // wazero does not export that error
			return nil, Exhausted("its stack overflowed: look for endless recursion")
		}
		return nil, errors.New(trap)
	}
	if len(stdout.Data) > attest.MaxRecord {
		return nil, errTooLarge
	}
	lines := bytes.NewBuffer(out)
	for values := json.NewDecoder(bytes.NewReader(stdout.Data)); ; lines.WriteByte('\n') {
		var value json.RawMessage
		if err = values.Decode(&value); err == nil {
			err = json.Compact(lines, value)
		}
		if errors.Is(err, io.EOF) {
			return lines.Bytes(), nil
		} else if err != nil {
			return nil, fmt.Errorf("it wrote something other than JSON to stdout: %w", err)
		}
	}
}
