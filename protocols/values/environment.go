package values

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/fault"
)

// maxVariable is the most bytes that Linux takes in one VAR=value.
const maxVariable = 128<<10 - 1

var (
	variable   = regexp.MustCompile(`\A[A-Za-z_][A-Za-z0-9_]*\z`)
	separators = strings.NewReplacer("-", "_", ".", "_", "/", "_")
)

// IsVariable reports whether every shell can name a variable so.
func IsVariable(name string) bool { return variable.MatchString(name) }

// Variables returns the set under the names of variables, in which - . and / become _.
func (s Set) Variables() (Set, error) {
	variables, from := Set{}, map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		name := separators.Replace(key)
		if !IsVariable(name) {
			return nil, fault.New(fault.ErrInvalid, "%q cannot name a variable; rename it, or choose the objects with --env VAR=NAME", key)
		} else if other, taken := from[name]; taken {
			return nil, fault.New(fault.ErrInvalid, "%q and %q would both be $%s; rename one, or choose the objects with --env VAR=NAME", other, key, name)
		}
		variables[name], from[name] = s[key], key
	}
	return variables, nil
}

// Environment returns an environment with the set's variables in the place of any of the same name.
func (s Set) Environment(base []string) ([]string, error) {
	environment := slices.DeleteFunc(slices.Clone(base), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := s[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(s)) {
		entry := name + "=" + s[name]
		if strings.Contains(entry, "\x00") {
			return nil, bad("the value for $%s has a zero byte, which no variable can hold; pass it in a file, with `quorate get -o`", name)
		} else if len(entry) > maxVariable {
			return nil, fault.New(fault.ErrInvalid, "the value for $%s is over a variable's limit of 128 KiB; pass it in a file, with `quorate get -o`", name)
		}
		environment = append(environment, entry)
	}
	return environment, nil
}
