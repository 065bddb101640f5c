// Package config fills a node's flags from the environment and a TOML file. Every
// flag is a setting: --log-level is also QUORATE_NODE_LOG_LEVEL and the key log-level.
// So a new setting needs only a flag, and [Check] if not every value will do.
package config

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/quorate/quorate/protocols/fault"
)

// FileName is the file that is read from a node's home, unless another is named.
const FileName = "node.toml"

// variableOf returns the environment variable of a setting.
func variableOf(name string) string {
	return "QUORATE_NODE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Check has each value of a setting tested as it is set, so that an error can say
// where that value came from. An empty value leaves the setting as it is.
func Check(flags *pflag.FlagSet, name string, test func(string) error) {
	flag := flags.Lookup(name)
	if flag.Value = (checked{flag.Value, test}); isList(flag) {
		flag.DefValue = "" // or the help would show "[]"
	}
}

type checked struct {
	pflag.Value
	test func(string) error
}

func (c checked) Set(text string) error {
	if text == "" {
		return nil
	}
	if err := c.test(text); err != nil {
		return err
	}
	return c.Value.Set(text)
}

// String has the help leave out an empty list, as it does for an unchecked one.
func (c checked) String() string { return strings.TrimPrefix(c.Value.String(), "[]") }

func isList(f *pflag.Flag) bool {
	return strings.HasSuffix(f.Value.Type(), "Array") || strings.HasSuffix(f.Value.Type(), "Slice")
}

// Apply gives each flag that was not on the command line the value of its variable
// or, failing that, of its key in the file. A list is replaced, never added to. Name
// is the file's name in errors.
func Apply(flags *pflag.FlagSet, name string, file []byte) error {
	settings, err := parse(flags, file)
	if err != nil {
		return fault.New(fault.ErrInvalid, "%s:%v", name, err)
	}
	flags.VisitAll(func(f *pflag.Flag) {
		source, values := variableOf(f.Name), settings[f.Name]
		if text := strings.TrimSpace(os.Getenv(source)); text != "" {
			if values = []value{{text: text}}; isList(f) {
				values = nil
				for item := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
					values = append(values, value{text: item})
				}
			}
		}
		for _, v := range values {
			if f.Changed || err != nil {
				return
			}
			if v.line != 0 {
				source = fmt.Sprintf("%s:%d: %s", name, v.line, f.Name)
			}
			if cause := f.Value.Set(v.text); cause != nil {
				err = fault.New(fault.ErrInvalid, "%s: %v", source, cause)
			}
		}
	})
	return err
}

// Template writes a file that explains every setting, and sets none.
func Template(w io.Writer, flags *pflag.FlagSet) error {
	var b strings.Builder
	b.WriteString("# The settings of a Quorate node, with their defaults. A flag of the same name\n# overrides each, and so does a variable such as " + variableOf("log-level") + ".\n")
	flags.VisitAll(func(f *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(f)
		fallback := f.DefValue
		if isList(f) {
			fallback = "[]"
		} else if _, err := strconv.ParseFloat(fallback, 64); err != nil && f.Value.Type() != "bool" {
			fallback = strconv.Quote(fallback)
		}
		fmt.Fprintf(&b, "\n# %s\n#%s = %s\n", usage, f.Name, fallback)
	})
	_, err := io.WriteString(w, b.String())
	return err
}
