package records

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

const (
	separators = ",;\t|"
	titleHint  = "if there is a title above the header, remove it"
)

// tally is how often a line has each of the separators outside quotes.
type tally [len(separators)]int

func tallyOf(line []byte) (t tally) {
	quoted := false
	for _, c := range line {
		if i := strings.IndexByte(separators, c); i >= 0 && !quoted {
			t[i]++
		} else if c == '"' {
			quoted = !quoted
		}
	}
	return t
}

// separator returns the one that splits the header and the next row alike, or else the
// header's commonest. The numbers are those of their lines.
func separator(header, row tally, headerLine, rowLine int64) (rune, error) {
	// With one column, the header may be a title, and a row with any separator gives that away.
	if header == (tally{}) && row != header {
		return 0, bad(rowLine, "has several cells, and the header on line %d has one: %s; a cell with one of , ; | or a tab needs quotes", headerLine, titleHint)
	}
	var alike []rune
	for i, c := range separators {
		if header[i] > 0 && header[i] == row[i] {
			alike = append(alike, c)
		}
	}
	switch len(alike) {
	case 0:
		return rune(separators[slices.Index(header[:], slices.Max(header[:]))]), nil
	case 1:
		return alike[0], nil
	}
	return 0, bad(headerLine, "could be split at %q or at %q: put the names of the columns in quotes, or a line such as sep=%[2]c above them", alike[0], alike[1])
}

func (r *reader) readCSV(first []byte) (err error) {
	var comma rune
	hint, hinted := bytes.CutPrefix(bytes.TrimRight(first, "\r\n"), []byte("sep=")) // Excel's
	if hinted && len(hint) == 1 && bytes.ContainsAny(hint, separators) {
		comma = rune(hint[0])
		r.line++
		if first, err = r.next(); first == nil {
			return err
		}
	}
	skipped := r.line
	if err := checkEncoding(skipped+1, first); err != nil {
		return err
	}
	start := bytes.NewBuffer(first)
	if comma == 0 {
		r.line++
		second, err := r.next()
		if err != nil {
			return err
		}
		if comma, err = separator(tallyOf(first), tallyOf(second), skipped+1, r.line+1); err != nil {
			return err
		}
		start.WriteString(strings.Repeat("\n", int(r.line-skipped-1)))
		start.Write(second)
	}
	rows := csv.NewReader(io.MultiReader(start, r.in))
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = comma, -1, true
	rows.TrimLeadingSpace = spaced(first, comma)
	var header *header
	for {
		cells, err := rows.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return bad(skipped+int64(syntax.StartLine), "is not CSV (%v): put a cell that has quotes within quotes, and double its own", syntax.Err)
		} else if len(cells) == 0 {
			return ignoreEOF(err)
		}
		at, _ := rows.FieldPos(0)
		line := skipped + int64(at)
		switch r.line, r.source.pending = line-1, 0; {
		case err != nil:
		case !slices.ContainsFunc(cells, filled):
		case header == nil:
			header, err = parseHeader(line, cells)
		default:
			var record []byte
			if record, err = header.record(line, cells); err == nil {
				err = r.emit(line, record)
			}
		}
		if err != nil {
			return err
		}
	}
}

// spaced reports whether a header has a space after each separator, as in a file typed by hand.
func spaced(header []byte, comma rune) bool {
	count := bytes.Count(header, []byte(string(comma)+" "))
	return comma != '\t' && count > 0 && count == bytes.Count(header, []byte(string(comma)))
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

func isName(cell, name string) bool {
	return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) == name
}

type header struct {
	line  int64
	names []string
	// keys has each column's name as JSON, or nil for a column that has none.
	keys    [][]byte
	encoder jx.Writer
}

func parseHeader(line int64, cells []string) (*header, error) {
	h, seen := &header{line: line, keys: make([][]byte, len(cells))}, map[string]bool{}
	for i, cell := range cells {
		name := strings.TrimSpace(cell)
		if h.names = append(h.names, name); !utf8.ValidString(name) {
			return nil, bad(line, notUTF8)
		}
		// Data frames are saved with an unnamed first column, for their index.
		if name == "" && i > 0 {
			continue
		}
		if seen[name] {
			return nil, bad(line, "names two columns %.80q: the first line must be a header, with a different name for each", name)
		}
		var key jx.Writer
		key.Str(name)
		h.keys[i], seen[name] = append(key.Buf, ':'), true
	}
	return h, nil
}

// record returns a row as an object of strings.
func (h *header) record(line int64, cells []string) ([]byte, error) {
	if len(cells) < len(h.keys) || slices.ContainsFunc(cells[len(h.keys):], filled) {
		return nil, bad(line, "has %d cells, and the header on line %d has %d: mend that row or, %s", len(cells), h.line, len(h.keys), titleHint)
	}
	// In one column, a value may well be the column's name.
	if len(h.names) > 1 && slices.EqualFunc(cells, h.names, isName) {
		return nil, bad(line, "repeats the header on line %d, as when files are joined: remove it", h.line)
	}
	w := &h.encoder
	w.Buf = w.Buf[:0]
	for i, key := range h.keys {
		if key != nil {
			w.Buf = append(append(w.Buf, ','), key...)
			w.Str(cells[i])
		} else if filled(cells[i]) {
			return nil, bad(line, "has a value in column %d, which has no name in the header on line %d: name it or, %s", i+1, h.line, titleHint)
		}
	}
	w.Buf[0] = '{'
	return slices.Concat(w.Buf, []byte("}\n")), nil
}
