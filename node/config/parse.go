package config

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/pflag"
)

// value is a setting's value, or one item of its list.
type value struct {
	text string
	line int // zero if it is not from the file
}

// parse returns a file's values by setting. An error starts with its line's number.
func parse(flags *pflag.FlagSet, file []byte) (map[string][]value, error) {
	file = bytes.TrimPrefix(file, []byte("\ufeff"))
	if bytes.HasPrefix(file, []byte{0xff, 0xfe}) || bytes.HasPrefix(file, []byte{0xfe, 0xff}) {
		return nil, errors.New("1: the file is in UTF-16: save it as UTF-8")
	}
	// The decoder finds all that is not TOML, but only the parser knows where a value is.
	if bad, ok := errors.AsType[*toml.DecodeError](toml.Unmarshal(file, &struct{}{})); ok {
		line, _ := bad.Position()
		return nil, fmt.Errorf("%d: %s; a setting looks like: key = \"text\"", line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	var parser unstable.Parser
	parser.Reset(file)
	settings, line := map[string][]value{}, 1
	for parser.NextExpression() {
		expression := parser.Expression()
		var parts []string
		for key := expression.Key(); key.Next(); {
			parts, line = append(parts, string(key.Node().Data)), parser.Shape(key.Node().Raw).Start.Line
		}
		name := strings.Join(parts, ".")
		flag := flags.Lookup(name)
		_, repeated := settings[name]
		switch {
		case expression.Kind != unstable.KeyValue:
			return nil, fmt.Errorf("%d: the file has no sections: remove the heading %q", line, name)
		case flag == nil:
			return nil, fmt.Errorf("%d: there is no setting %q; there are %s", line, name, names(flags))
		case repeated:
			return nil, fmt.Errorf("%d: %s is set twice", line, name)
		}
		items := []*unstable.Node{expression.Value()}
		if items[0].Kind == unstable.Array && isList(flag) {
			items = nil
			for children := expression.Value().Children(); children.Next(); {
				items = append(items, children.Node())
			}
		}
		settings[name] = nil
		for _, item := range items {
			if item.Kind == unstable.Array || item.Kind == unstable.InlineTable {
				return nil, fmt.Errorf("%d: %s takes a plain value here, not a list or a table", line, name)
			}
			if item.Kind == unstable.String {
				line = parser.Shape(item.Raw).Start.Line
			}
			settings[name] = append(settings[name], value{string(item.Data), line})
		}
	}
	if err := parser.Error(); err != nil {
		return nil, fmt.Errorf("%d: %w", line, err)
	}
	return settings, nil
}

func names(flags *pflag.FlagSet) string {
	var list []string
	flags.VisitAll(func(f *pflag.Flag) { list = append(list, f.Name) })
	return strings.Join(list, ", ")
}
