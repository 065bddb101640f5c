// Package names holds the rules for the names of objects, locks, people and
// groups, and for the scopes that tickets cover.
package names

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/quorate/quorate/protocols/fault"
)

const (
	// MaxName is the longest name, in bytes after normalisation.
	MaxName = 1024
	// maxWord is the longest name of a user, node or group.
	maxWord = 64
	// Everything is the scope that covers every name.
	Everything = "*"
)

// Clean returns name in its one accepted spelling (NFC), or says what is wrong.
func Clean(name string) (string, error) {
	name, err := CleanPrefix(name)
	if err != nil {
		return "", err
	}
	if name == "" {
		return "", fault.New(fault.ErrInvalid, "the name is empty")
	}
	for segment := range strings.SplitSeq(name, "/") {
		switch {
		case segment == "":
			return "", fault.New(fault.ErrInvalid, "the name %q has an empty segment: remove the leading, trailing or doubled slash", name)
		case segment == "." || segment == "..":
			return "", fault.New(fault.ErrInvalid, "the name %q has a %q segment, which is not allowed", name, segment)
		case strings.TrimSpace(segment) != segment:
			return "", fault.New(fault.ErrInvalid, "the name %q has a space at the start or end of a segment: remove it", name)
		}
	}
	return name, nil
}

// CleanPrefix is [Clean] for the start of a name, which may stop anywhere.
func CleanPrefix(prefix string) (string, error) {
	// Normalising shrinks text by less than this factor.
	const shrink = 4
	if len(prefix) <= shrink*MaxName {
		if !utf8.ValidString(prefix) {
			return "", fault.New(fault.ErrInvalid, "the name %q is not valid UTF-8", prefix)
		}
		prefix = norm.NFC.String(prefix)
	}
	if len(prefix) > MaxName {
		return "", fault.New(fault.ErrInvalid, "the name has %d bytes, and the limit is %d", len(prefix), MaxName)
	}
	if strings.ContainsFunc(prefix, unicode.IsControl) {
		return "", fault.New(fault.ErrInvalid, "the name %q contains a control character", prefix)
	}
	return prefix, nil
}

// CleanScope is [Clean] for a name, a prefix that ends in a slash, or "*".
func CleanScope(scope string) (string, error) {
	if strings.HasSuffix(scope, "/*") {
		return "", fault.New(fault.ErrInvalid, "a scope has no wildcards: write %q for all names under it", strings.TrimSuffix(scope, "*"))
	}
	name, isPrefix := strings.CutSuffix(scope, "/")
	name, err := Clean(name)
	if err != nil || !isPrefix {
		return name, err
	}
	return name + "/", nil
}

// Covers reports whether all that inner stands for lies within scope. Inner is a
// name or another scope.
func Covers(scope, inner string) bool {
	return scope == Everything || scope == inner || strings.HasSuffix(scope, "/") && strings.HasPrefix(inner, scope)
}

// Enclosing yields every scope that covers inner, widest first.
func Enclosing(inner string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(Everything) || inner == Everything {
			return
		}
		for i := range len(inner) {
			if (inner[i] == '/' || i == len(inner)-1) && !yield(inner[:i+1]) {
				return
			}
		}
	}
}

// Folder returns the narrowest scope that covers every name starting with prefix.
func Folder(prefix string) string {
	if i := strings.LastIndexByte(prefix, '/'); i >= 0 {
		return prefix[:i+1]
	}
	return Everything
}

// CheckWord checks the name of a user, node or group; what says which. Only
// ASCII is allowed, so that no name in an audit log can pass for another.
func CheckWord(what, word string) error {
	odd := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-@+", r)
	}
	if word == "" || len(word) > maxWord || word[0] == '-' || strings.ContainsFunc(word, odd) {
		return fault.New(fault.ErrInvalid, "%.80q cannot name a %s: use 1 to %d ASCII letters, digits and . _ - @ +, and no dash first", word, what, maxWord)
	}
	return nil
}

// maxOnceKey is the longest key of a once-only run, in bytes.
const maxOnceKey = 256

// A marker is the object that records a once-only run. Its name starts with a control
// character, so it is no user's, and it sorts before all of theirs.
const markerSign = "\x1f"

// PastMarkers sorts after every marker, and before every other name.
const PastMarkers = markerSign + "\xff"

// Marker returns the name of the marker for a key on a clean name.
func Marker(name, key string) (string, error) {
	if key == "" || len(key) > maxOnceKey || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) {
		return "", fault.New(fault.ErrInvalid, "the key of a once-only run takes 1 to %d bytes of text, with no control characters", maxOnceKey)
	}
	return markerSign + name + markerSign + key, nil
}

// SplitMarker undoes [Marker]. Any other name comes back as it is, with no key.
func SplitMarker(marker string) (name, key string) {
	if rest, ok := strings.CutPrefix(marker, markerSign); ok {
		if name, key, _ := strings.Cut(rest, markerSign); key != "" {
			return name, key
		}
	}
	return marker, ""
}

// Valid reports whether a name or a marker is in its one accepted spelling.
func Valid(text string) bool {
	name, key := SplitMarker(text)
	clean, err := Clean(name)
	if key != "" && err == nil {
		clean, err = Marker(clean, key)
	}
	return err == nil && clean == text
}
