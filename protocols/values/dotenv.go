package values

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-envparse"
)

// The library reads keys and escapes, and expands nothing. It would also cut a bare value
// at any #, drop the quotes inside one, and refuse a value of several lines. So it is given
// one assignment at a time, and of the values only those in double quotes.
var (
	ignored    = regexp.MustCompile(`\A[ \t]*(?:#.*)?(?:\n|\z)`)
	assignment = regexp.MustCompile(`\A([^=\n]*=)(?:` +
		`[ \t]*'([^']*)'[ \t]*(?:#.*)?|` +
		`[ \t]*("(?:[^"\\]|\\.)*")[ \t]*(?:#.*)?|` +
		`(?:|[ \t]*?([^ \t\r\n'"#][^\r\n]*?)|(#[^\r\n]*?))(?:[ \t]+#.*|[ \t]*)` +
		`)(?:\n|\z)`)
)

// forLibrary respells what a shell allows between double quotes, and JSON does not.
var forLibrary = func() *strings.Replacer {
	pairs := []string{`\\`, `\\`, `\$`, `$`, "\\`", "`"}
	for c := range ' ' {
		pairs = append(pairs, string(c), fmt.Sprintf(`\u%04x`, c))
	}
	return strings.NewReplacer(pairs...)
}()

var escaping = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`", "\r", `\r`)

func parseDotenv(text string) (Set, error) {
	set := Set{}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	for line := 1; text != ""; {
		statement := ignored.FindString(text)
		if strings.Contains(statement, "\r") {
			return nil, bad("line %d has a bare carriage return; save the file with LF or CRLF line ends", line)
		}
		if statement == "" {
			m := assignment.FindStringSubmatch(text)
			if m == nil {
				return nil, bad("line %d is not KEY=VALUE, a comment or blank; check its quotes, or put # before it", line)
			}
			key, value, err := assigned(m[1], m[3])
			if err != nil {
				return nil, bad("line %d: %v", line, err)
			}
			value += m[2] + m[4] + m[5]
			if earlier, ok := set[key]; ok && earlier != value {
				return nil, bad("line %d gives %s a second, different value; remove one of them", line, key)
			}
			statement, set[key] = m[0], value
		}
		text, line = text[len(statement):], line+strings.Count(statement, "\n")
	}
	return set, nil
}

// assigned decodes "KEY=", and a value in double quotes unless that is empty.
func assigned(left, quoted string) (key, value string, err error) {
	one, err := envparse.Parse(strings.NewReader(left + forLibrary.Replace(quoted)))
	for key, value := range one {
		return key, value, nil
	}
	// The library's own errors may quote a part of the value.
	if parse, ok := errors.AsType[*envparse.ParseError](err); ok && errors.Is(parse.Err, bufio.ErrTooLong) {
		return "", "", errors.New("a value in double quotes is over the limit of 64 KiB; use --format json")
	} else if quoted != "" {
		if _, _, err := assigned(left, ""); err == nil {
			return "", "", errors.New(`the value has an unknown escape; write \\ for a backslash, or use single quotes`)
		}
	}
	return "", "", errors.New("a key starts with a letter or _, and goes on with those, digits, . and /; use --format json for other names")
}

// marshalDotenv quotes every value, so that not even a shell expands anything in it.
func marshalDotenv(set Set) (file []byte, err error) {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		value := set[key]
		statement := key + "='" + value + "'\n"
		if strings.ContainsAny(value, "'\\\r") {
			statement = key + `="` + escaping.Replace(value) + "\"\n"
		}
		if back, err := parseDotenv(statement); err != nil || strings.Contains(value, "\x00") || !maps.Equal(back, Set{key: value}) {
			return nil, bad("dotenv cannot hold %q: a key takes letters, digits and _ . /, and a value no zero byte, nor 64 KiB if it has ' or \\; use --format json", key)
		}
		file = append(file, statement...)
	}
	return file, nil
}
