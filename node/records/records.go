// Package records reads JSON Lines, or CSV with a header, as people save them. A file
// gives the records that its clean form would, or an error that names the line.
package records

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/fault"
)

// Format is a kind of input.
type Format string

// The formats. Detect takes input for JSON Lines if its first line is or starts like JSON.
const (
	Detect    Format = ""
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
)

const (
	bufferSize = 256 << 10
	notUTF8    = "is not UTF-8: save the file in that encoding, or convert it with iconv"
)

// Read visits each record of the input as one line of JSON, which visit may keep. It
// calls pause before anything that might wait for more input. An error from either ends it.
func Read(from io.Reader, format Format, visit func(line int64, record []byte) error, pause func() error) error {
	r := &reader{visit: visit, source: source{from: from, pause: pause}}
	r.in = bufio.NewReaderSize(&r.source, bufferSize)
	err := r.read(format)
	if errors.Is(err, errLong) {
		return fault.New(fault.ErrInvalid, "line %d is over the limit of %d MiB for a record: split it, or look for a quote that is never closed", r.line+1, attest.MaxRecord>>20)
	}
	return err
}

var errLong = errors.New("a record is too long")

// source ends a record that has no end before it fills the memory.
type source struct {
	from    io.Reader
	pause   func() error
	pending int // bytes read since the last record
}

func (s *source) Read(p []byte) (int, error) {
	if s.pending > 2*(attest.MaxRecord+bufferSize) {
		return 0, errLong
	}
	if err := s.pause(); err != nil {
		return 0, err
	}
	n, err := s.from.Read(p)
	s.pending += n
	return n, err
}

type reader struct {
	source source
	in     *bufio.Reader
	visit  func(int64, []byte) error
	line   int64 // the last that is done with
}

func bad(line int64, format string, args ...any) error {
	return fault.New(fault.ErrCorrupt, "line %d "+format, append([]any{line}, args...)...)
}

// checkEncoding names what UTF-16 without a mark, or the line ends of an old Mac, leave in a line.
func checkEncoding(line int64, text []byte) error {
	if bytes.ContainsAny(bytes.TrimRight(text, "\r\n"), "\r\x00") {
		return bad(line, "has a NUL, or a CR without an LF: save the file in UTF-8, with LF or CRLF line endings")
	}
	return nil
}

func (r *reader) read(format Format) error {
	if err := r.skipMark(); err != nil {
		return err
	}
	first, err := r.next()
	if first == nil {
		return err
	}
	text := bytes.TrimSpace(first)
	if format == JSONLines || format == Detect && (text[0] == '{' || text[0] == '[' || json.Valid(text)) {
		return r.readJSON(first)
	}
	return r.readCSV(first)
}

// skipMark passes a byte order mark, and decodes UTF-16 after one.
func (r *reader) skipMark() error {
	start, err := r.in.Peek(1)
	if err != nil || start[0] < 0xef {
		return ignoreEOF(err)
	}
	start, err = r.in.Peek(3)
	switch {
	case bytes.HasPrefix(start, []byte("\xef\xbb\xbf")):
		_, err = r.in.Discard(3)
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		r.in = bufio.NewReaderSize(transform.NewReader(r.in, unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder()), bufferSize)
	}
	return ignoreEOF(err)
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// next returns the next line that is not blank, or nil.
func (r *reader) next() ([]byte, error) {
	for {
		text, err := r.in.ReadBytes('\n')
		if ignoreEOF(err) != nil || len(text) == 0 {
			return nil, ignoreEOF(err)
		}
		if r.source.pending = 0; len(bytes.TrimSpace(text)) > 0 {
			return text, nil
		}
		r.line++
	}
}

func (r *reader) readJSON(text []byte) (err error) {
	var decoder jx.Decoder
	for ; text != nil; text, err = r.next() {
		text = bytes.TrimSpace(text)
		if decoder.ResetBytes(text); decoder.Validate() != nil {
			return cmp.Or(checkEncoding(r.line+1, text),
				bad(r.line+1, "is not one JSON value: put each record on a line of its own, as `jq -c` does, or pass --format csv"))
		}
		if err := r.emit(r.line+1, append(text, '\n')); err != nil {
			return err
		}
	}
	return err
}

func (r *reader) emit(line int64, record []byte) error {
	if len(record) > attest.MaxRecord {
		return errLong
	}
	if !utf8.Valid(record) {
		return bad(line, notUTF8)
	}
	r.line = line
	return r.visit(line, record)
}
