// Package engine evaluates jq programs and WASI modules, one record at a time, with
// nothing that could differ between nodes. It can bound neither time nor memory, so only
// a process that can be killed may run what it loads.
package engine

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/quorate/quorate/protocols/attest"
)

// rules must rise with any change here that can alter an output.
const rules = 4

// Program is a loaded function.
type Program interface {
	// apply appends the lines of JSON that the function makes of one record.
	apply(out, record []byte) ([]byte, error)
}

// Exhausted is a failure that depends on the machine, and so is no result.
type Exhausted string

func (e Exhausted) Error() string { return string(e) }

var errTooLarge = fmt.Errorf("its output for one line of input is over the limit of %d MiB", attest.MaxRecord>>20)

// Apply returns a program's output for an input, which is lines of JSON. The function's
// own error is an output too. The only error is [Exhausted].
func Apply(p Program, input []byte) (output []byte, err error) {
	for record := range bytes.Lines(input) {
		if output, err = p.apply(output, record); err == nil && len(output) > attest.MaxRecord {
			err = errTooLarge
		}
		if _, ok := errors.AsType[Exhausted](err); ok {
			return nil, err
		} else if err != nil {
			return attest.ErrorOutput(err.Error()), nil
		}
	}
	return output, nil
}

// Identity stands for all but the program and the record on which an output may depend.
// Providers whose identities differ may differ in good faith, as in a float's last bit.
func Identity() string {
	var parts strings.Builder
	fmt.Fprintln(&parts, rules, runtime.Version(), runtime.GOARCH, cpu.X86.HasFMA)
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range info.Deps {
			switch m.Path {
			case "github.com/itchyny/gojq", "github.com/itchyny/timefmt-go", "github.com/go-faster/jx", "github.com/tetratelabs/wazero":
				parts.WriteString(m.Version)
			}
		}
		for _, s := range info.Settings {
			if s.Key == "GOAMD64" { // from v3 on, the compiler fuses multiplications and additions
				parts.WriteString(s.Value)
			}
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(parts.String())))
}
