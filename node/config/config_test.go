package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/quorate/quorate/protocols/fault"
)

// apply returns the settings as text.
func apply(file string, args ...string) (string, error) {
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	name, list := flags.String("node-name", "none", "a name"), flags.StringArray("list", nil, "a list")
	on, count := flags.Bool("on", false, "a switch"), flags.Int("count", 7, "a number")
	Check(flags, "list", func(item string) error {
		if item == "bad" {
			return errors.New("not that one")
		}
		return nil
	})
	err := flags.Parse(args)
	if err == nil {
		err = Apply(flags, "f.toml", []byte(file))
	}
	return fmt.Sprint(*name, " ", *list, *on, *count), err
}

const clean = "# mine\nnode-name = 'a'\n\nlist = [\n  \"x\", # first\n  \"y\",\n]\non = true\ncount = 1_000\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, file := range []string{clean, "\ufeff" + clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean)} {
		if got, err := apply(file); got != "a [x y] true 1000" || err != nil {
			t.Errorf("%q gave %q, %v", file, got, err)
		}
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("QUORATE_NODE_LIST", "p, q r")
	t.Setenv("QUORATE_NODE_NODE_NAME", "b")
	t.Setenv("QUORATE_NODE_ON", "false")
	if got, err := apply(clean, "--node-name", "c"); got != "c [p q r] false 1000" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	t.Setenv("QUORATE_NODE_LIST", "p,bad")
	if _, err := apply(clean); fmt.Sprint(err) != "QUORATE_NODE_LIST: not that one" {
		t.Errorf("got %v", err)
	}
}

var refused = map[string]string{
	"\n\nlisst = []":                  `3: there is no setting "lisst"; there are count, list, node-name, on`,
	"on = true\r\n[list]\r\n":         "2: the file has no sections",
	"on = true\nlist.more = 1":        `2: there is no setting "list.more"`,
	"on = true\n\non = false":         "3: ",
	"on = true\nnode-name = a":        "2: ",
	"on = true\nnode-name = 'a';":     "2: ",
	"list = [\n'x',\n'bad']":          "3: list: not that one",
	"list = [['x']]":                  "1: list takes a plain value",
	"\nnode-name = ['a']":             "2: node-name takes a plain value",
	"\ncount = 'many'":                "2: count: ",
	"\xff\xfeo\x00n\x00=\x001\x00":    "1: the file is in UTF-16",
	"on = true\nlist = ['x'\ncount=1": "3: ",
}

func TestErrorsNameTheLine(t *testing.T) {
	for file, want := range refused {
		if _, err := apply(file); !errors.Is(err, fault.ErrInvalid) || !strings.HasPrefix(err.Error(), "f.toml:"+want) {
			t.Errorf("%q gave %v, want line %s", file, err, want)
		}
	}
}

func FuzzApply(f *testing.F) {
	f.Add(clean)
	for file := range refused {
		f.Add(file)
	}
	located := regexp.MustCompile(`^f\.toml:[1-9][0-9]*: `)
	f.Fuzz(func(t *testing.T, file string) {
		if _, err := apply(file); err != nil && !located.MatchString(err.Error()) {
			t.Fatalf("%q gave an error with no line: %v", file, err)
		}
	})
}
