package fault

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ErrNewer reports data of a format that only a later release reads. It comes with [ErrCorrupt],
// but the data may be sound, so it must be neither replaced nor passed over.
var ErrNewer = errors.New("newer format")

// Newer returns an [ErrNewer] with that text, and the advice to upgrade.
func Newer(format string, args ...any) error {
	return Because(ErrNewer, fmt.Sprintf(format, args...)+": upgrade quorate", ErrCorrupt)
}

// CheckFormat refuses a format above the newest that this release knows.
func CheckFormat(what string, format, newest uint32) error {
	if format <= newest {
		return nil
	}
	return Newer("%s has format %d, and this release reads up to format %d", what, format, newest)
}

// HeaderStem returns what all versions of a header start with. A header ends in its format's number.
func HeaderStem(header string) string { return strings.TrimRight(header, digits) }

const digits = "0123456789"

// CheckHeader refuses a text that starts with a later version of a header.
func CheckHeader(what, text, header string) error {
	stem := HeaderStem(header)
	if !strings.HasPrefix(text, stem) {
		return nil
	}
	return CheckFormat(what, leadingNumber(text[len(stem):]), leadingNumber(header[len(stem):]))
}

// leadingNumber is zero without any digit, and the highest number with too many.
func leadingNumber(text string) uint32 {
	n, _ := strconv.ParseUint(strings.TrimSuffix(text, strings.TrimLeft(text, digits)), 10, 32)
	return uint32(n)
}
