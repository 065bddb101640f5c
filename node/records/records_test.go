package records_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/quorate/quorate/node/records"
	"github.com/quorate/quorate/protocols/fault"
)

func read(from io.Reader) (text string, lines []int64, err error) {
	err = records.Read(from, records.Detect, func(line int64, record []byte) error {
		text, lines = text+string(record), append(lines, line)
		return nil
	}, func() error { return nil })
	return text, lines, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = `{"id":"007","name":"Zoë"}` + "\n" + `{"id":"8","name":"a,b;\"c\"\nd"}` + "\n"
	const cell = "\"a,b;\"\"c\"\"\nd\""
	clean := "id,name\n007,Zoë\n8," + cell + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("id\tname\r\n007\tZoë\r\n8\t" + cell)
	if err != nil {
		t.Fatal(err)
	}
	for input, lines := range map[string]string{
		clean: "[2 3]", "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"): "[2 3]", utf16: "[2 3]",
		"\n\nid; name\n\n007;Zoë\n;\n  \n8;" + cell:               "[5 8]",
		"id, \"name\"\n007, Zoë\n8, " + cell:                      "[2 3]",
		"sep=;\n\"id\";name;\n007;Zoë;\n8;" + cell + ";\n":        "[3 4]",
		"\ufeff\r\n" + strings.ReplaceAll(want, "\n", "\r\n\r\n"): "[2 4]",
	} {
		if got, at, err := read(strings.NewReader(input)); got != want || fmt.Sprint(at) != lines || err != nil {
			t.Errorf("%q gave %q on lines %v: %v", input, got, at, err)
		}
	}
	if got, at, err := read(strings.NewReader("\nid\n\n007\n8")); got != "{\"id\":\"007\"}\n{\"id\":\"8\"}\n" || fmt.Sprint(at) != "[4 5]" || err != nil {
		t.Errorf("one column gave %q on lines %v: %v", got, at, err)
	}
}

func TestTheFirstRowSettlesTheSeparator(t *testing.T) {
	for input, want := range map[string]string{
		"name;price, net, EUR\n\npear;1,50\n": `{"name":"pear","price, net, EUR":"1,50"}`,
		"sep=;\nname;price, EUR\npear;1,50\n": `{"name":"pear","price, EUR":"1,50"}`,
		"a,b\n\n1, x\n":                       `{"a":"1","b":" x"}`,
		"id,a|b|c\n\n1,x\n":                   `{"id":"1","a|b|c":"x"}`,
	} {
		if got, at, err := read(strings.NewReader(input)); got != want+"\n" || fmt.Sprint(at) != "[3]" || err != nil {
			t.Errorf("%q gave %q on lines %v: %v", input, got, at, err)
		}
	}
}

func TestBadInputNamesItsLine(t *testing.T) {
	for input, want := range map[string]string{
		"Weather\n\na;b\n1;2\n":        "line 3 has several cells, and the header on line 1",
		"Weather,,\na,b,c\n1,2,3\n":    "line 2 has a value in column 2",
		"Weather, 2024\na,b,c\n":       "line 2 has 3 cells",
		"a,b\n1,2\n3\n":                "line 3 has 1 cells",
		"a,a\n1,2\n":                   "line 1 names two columns",
		"{}\r{}\r":                     "line 1 has a NUL, or a CR",
		"{\x00}\x00\n\x00":             "line 1 has a NUL",
		"a,b\r1,2\r":                   "line 1 has a NUL, or a CR",
		"a,b\n1,2\n\"3,4\n5,6\n":       "line 3 is not CSV",
		"a,b\n1,Zo\xeb\n":              "line 2 is not UTF-8",
		"{\"a\":1}\n\n{\"a\":1} 2\n":   "line 3 is not one JSON value",
		"a,b\n1,2\na,b\n3,4\n":         "line 3 repeats the header",
		"\ufeffa;b\n1;2\n\ufeffa;b\n":  "line 3 repeats the header",
		"a,\xeb\n\n1,2\n":              "line 1 is not UTF-8",
		"name;price, EUR\npear;1,50\n": "line 1 could be split at ',' or at ';'",
		"{\n\"a\":1}\n":                "line 1 is not one JSON value",
	} {
		if _, _, err := read(strings.NewReader(input)); !errors.Is(err, fault.ErrCorrupt) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: %v", input, err)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestARecordWithNoEndIsRefused(t *testing.T) {
	for _, start := range []string{"1\n\n\n\"", "a,b\n\n\n1,\"", "a,b\n1,\"x\ny\"\n1,"} {
		if _, _, err := read(io.MultiReader(strings.NewReader(start), endless{})); !errors.Is(err, fault.ErrInvalid) || !strings.HasPrefix(err.Error(), "line 4 is over the limit") {
			t.Errorf("%q: %v", start, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a,b\n1,\"2\"\n", "{\"a\":[1]}\n", "\xff\xfea\x00", "sep=|\n|a\n1|2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		text, lines, _ := read(strings.NewReader(input))
		for record := range strings.Lines(text) {
			if !json.Valid([]byte(record)) || strings.Count(text, "\n") != len(lines) {
				t.Errorf("%q gave the record %q", input, record)
			}
		}
	})
}
