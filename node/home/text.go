package home

import (
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadKeyText returns the first 64 KiB of a file of keys, without what an editor or a mail
// adds: UTF-16, a byte order mark, other line ends, blank lines and space around a line.
func ReadKeyText(from io.Reader) (text []byte, err error) {
	const most = 64 << 10
	raw, err := io.ReadAll(transform.NewReader(io.LimitReader(from, most), unicode.BOMOverride(transform.Nop)))
	for line := range strings.FieldsFuncSeq(string(raw), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if line = strings.TrimSpace(line); line != "" {
			text = append(append(text, line...), '\n')
		}
	}
	return text, err
}
