package engine

import (
	"bytes"
	"encoding/json"
	"reflect"
	"runtime/debug"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

func TestJQ(t *testing.T) {
	for _, c := range []struct{ program, input, want string }{
		{".", `{"b":12345678901234567890123,"a":[1.50,null,true,"é"]}`, `{"a":[1.50,null,true,"é"],"b":12345678901234567890123}` + "\n"},
		{".[]", "[1,2]\n[3]", "1\n2\n3\n"},
		{"select(.>1)", "1", ""},
		{".a[] |= select(. > 1) | .b += {c: [1]} | .b.c[0] *= 3 | map_values(length)", `{"a":[1,2,3]}`, `{"a":2,"b":1}` + "\n"},
		{"1, halt, 2", "0", "1\n"},
		{"[env, $ENV]", "0", "[{},{}]\n"},
		{"1, error(\"no\")", "0", "!error: no"},
		{"now", "0", "!error: a function has no clock: pass the time in the record"},
		{"repeat(1)", "0", "!" + errTooLarge.Error()},
	} {
		p, err := LoadJQ(c.program)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Apply(p, []byte(c.input+"\n")); string(got) != c.want || err != nil {
			t.Errorf("%s gave %.100q, want %q: %v", c.program, got, c.want, err)
		}
	}
	for _, program := range []string{".[", "input", `import "x" as x; .`, "nope"} {
		if _, err := LoadJQ(program); err == nil {
			t.Errorf("%s compiles", program)
		}
	}
}

// Each round drops an array that gojq made for the update, and then updates one of two
// references to a value that may have been given the same address.
func TestAnUpdateDoesNotDependOnTheGarbageCollector(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	p, err := LoadJQ(`. as $n | null | (.[range($n)] | .g[0], .g[1], .s, .s[0][0]) |= (if . == null then [$n-$n] as $a | [$a,$a] else 1 end) | [.[].s[1][0]] | add`)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Apply(p, []byte("5000\n5000\n5000\n")); string(got) != "0\n0\n0\n" || err != nil {
		t.Errorf("got %q: %v", got, err)
	}
}

// command returns a module whose _start has that code.
func command(code ...byte) []byte {
	body := append(append([]byte{0}, code...), 0x0b)
	return append(append([]byte("\x00asm\x01\x00\x00\x00\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x07\x0a\x01\x06_start\x00\x00\x0a"), byte(len(body)+2), 1, byte(len(body))), body...)
}

func TestATrapIsAResultAndAStackOverflowIsNot(t *testing.T) {
	const unreachable, call = 0x00, 0x10
	trap, err := LoadModule(command(unreachable), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Apply(trap, []byte("1\n")); !strings.HasPrefix(string(got), "!") || !strings.Contains(string(got), "unreachable") || err != nil {
		t.Errorf("a trap gave %q: %v", got, err)
	}
	recursion, err := LoadModule(command(call, 0), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Apply(recursion, []byte("1\n")); err == nil {
		t.Errorf("endless recursion gave %q", got)
	}
	if CheckModule(command()) != nil || CheckModule([]byte("\x00asm\x01\x00\x00\x00")) == nil || CheckModule([]byte("text")) == nil {
		t.Error("only a module with a _start may pass")
	}
}

func FuzzDecodeMatchesTheStandardLibrary(f *testing.F) {
	f.Add([]byte(` {"a": [ 1e3 , -0.5,"\u00e9\ud83d\ude00", null], "a": {"b" :false}, "c": 1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := decode(jx.DecodeBytes(data))
		var want any
		standard := json.NewDecoder(bytes.NewReader(data))
		standard.UseNumber()
		if json.Valid(data) && utf8.Valid(data) && standard.Decode(&want) == nil && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("got %#v, want %#v: %v", got, want, err)
		}
	})
}
