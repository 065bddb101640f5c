package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-faster/jx"
	"github.com/itchyny/gojq"

	"github.com/quorate/quorate/protocols/attest"
)

// overrides replace the builtins that could differ between nodes. Those that use the time
// zone rely on the process to have set it to UTC.
const overrides = `def now: error("a function has no clock: pass the time in the record"); .`

type jq struct {
	code    *gojq.Code
	decoder jx.Decoder
}

// LoadJQ compiles a jq program. It runs nothing, so any process may call it.
func LoadJQ(text string) (Program, error) {
	query, err := gojq.Parse(text)
	if syntax, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, fmt.Errorf("%w, at byte %d", err, syntax.Offset)
	} else if err != nil {
		return nil, err
	}
	prelude, err := gojq.Parse(overrides)
	if err != nil {
		return nil, err
	}
	query.FuncDefs = slices.Concat(prelude.FuncDefs, query.FuncDefs)
	code, err := gojq.Compile(query)
	return &jq{code: code}, err
}

func (p *jq) apply(out, record []byte) ([]byte, error) {
	p.decoder.ResetBytes(record)
	input, err := decode(&p.decoder)
	if err != nil {
		return nil, fmt.Errorf("its input is not JSON: %w", err)
	}
	for values := p.code.Run(input); len(out) <= attest.MaxRecord; {
		value, ok := values.Next()
		if !ok {
			break
		}
		if err, failed := value.(error); failed {
			if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.ExitCode() == 0 {
				break
			}
			return nil, err
		}
		encoded, err := gojq.Marshal(value)
		if err != nil {
			return nil, err
		}
		if out == nil {
			out = encoded
		} else {
			out = append(out, encoded...)
		}
		out = append(out, '\n')
	}
	return out, nil
}

// decode returns a value as gojq takes it, several times faster than encoding/json would.
// Numbers keep their digits.
func decode(d *jx.Decoder) (any, error) {
	switch d.Next() {
	case jx.Object:
		object := map[string]any{}
		return object, d.Obj(func(d *jx.Decoder, key string) (err error) {
			object[key], err = decode(d)
			return err
		})
	case jx.Array:
		array := []any{}
		err := d.Arr(func(d *jx.Decoder) error {
			element, err := decode(d)
			array = append(array, element)
			return err
		})
		return array, err
	case jx.String:
		return d.Str()
	case jx.Number:
		digits, err := d.Raw()
		return json.Number(digits), err
	case jx.Bool:
		return d.Bool()
	}
	return nil, d.Null()
}
