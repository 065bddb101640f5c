// Package values reads and writes sets of named values: as dotenv, as JSON, and as a
// process's environment. A value comes back exactly as it was, or there is an error. No
// error quotes a value.
package values

import (
	"bytes"
	"unicode/utf8"

	"github.com/quorate/quorate/protocols/fault"
)

// MaxSize is the most bytes in a file, or in all the values of a set.
const MaxSize = 64 << 20

// Set maps keys to values.
type Set map[string]string

// Format is a way to write a set down.
type Format struct {
	parse   func(text string) (Set, error)
	marshal func(Set) ([]byte, error)
}

// FormatNamed returns the format "dotenv" or "json".
func FormatNamed(name string) (Format, error) {
	switch name {
	case "dotenv":
		return Format{parseDotenv, marshalDotenv}, nil
	case "json":
		return Format{parseJSON, marshalJSON}, nil
	}
	return Format{}, fault.New(fault.ErrInvalid, "name the format, with --format dotenv or --format json")
}

// Parse reads a file, which may start with a byte order mark.
func (f Format) Parse(file []byte) (Set, error) {
	if len(file) > MaxSize {
		return nil, fault.New(fault.ErrInvalid, "the input is over the limit of %d MiB; split it, or use `quorate put -r`", MaxSize>>20)
	}
	if !utf8.Valid(file) || bytes.IndexByte(file, 0) >= 0 {
		return nil, bad("the input is not UTF-8 text; save it as that")
	}
	return f.parse(string(bytes.TrimPrefix(file, []byte("\ufeff"))))
}

// Marshal returns the file that [Format.Parse] reads as the set, sorted by key.
func (f Format) Marshal(set Set) ([]byte, error) {
	for key, value := range set {
		if !utf8.ValidString(value) {
			return nil, bad("%q is not UTF-8 text, which the format cannot hold; use `quorate get -r`", key)
		}
	}
	file, err := f.marshal(set)
	if len(file) > MaxSize {
		return nil, fault.New(fault.ErrInvalid, "the output would be over the limit of %d MiB; use `quorate get -r`", MaxSize>>20)
	}
	return file, err
}

func bad(format string, args ...any) error { return fault.New(fault.ErrCorrupt, format, args...) }
