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
//
// _modify is behind |=, += and the like. It writes in place to whatever has the address of
// a value that it made earlier, even one that has since been collected. So what the update
// returns must share nothing, or the result would depend on when the collector ran. So would
// that of a write through a slice, which in place spills over the slice's end: those copy.
const overrides = `
	def now: error("a function has no clock: pass the time in the record");
	def _modify_in_place(paths; update): _modify(paths; update);
	def _modify_copying($all; update):
		reduce $all[] as $p ([., []]; . as [$value, $gone] |
			first((($value | getpath($p) | update) as $new | [($value | setpath($p; $new)), $gone]), [$value, $gone + [$p]]))
		| .[1] as $gone | .[0] | delpaths($gone);
	def _modify(paths; update): [path(paths)] as $all |
		if $all | _through_slice then _modify_copying($all; update) else _modify_in_place(getpath($all[]); update | _unshared) end;
	.`

// throughSlice reports whether one of the paths goes on after a slice.
func throughSlice(paths any, _ []any) any {
	all, _ := paths.([]any)
	return slices.ContainsFunc(all, func(path any) bool {
		steps, _ := path.([]any)
		return slices.ContainsFunc(steps[:max(len(steps)-1, 0)], func(step any) bool {
			_, isSlice := step.(map[string]any)
			return isSlice
		})
	})
}

func unshared(value any, _ []any) any {
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, member := range value {
			object[key] = unshared(member, nil)
		}
		return object
	case []any:
		array := make([]any, len(value))
		for i, element := range value {
			array[i] = unshared(element, nil)
		}
		return array
	}
	return value
}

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
	code, err := gojq.Compile(query, gojq.WithFunction("_unshared", 0, 0, unshared), gojq.WithFunction("_through_slice", 0, 0, throughSlice))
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
