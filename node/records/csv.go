package records

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

const (
	separators = ",;\t|"
	titleHint  = "if there is a title above the header, remove it"
)

// separator returns the one that is commonest outside quotes in a line, or zero.
func separator(line []byte) (commonest rune) {
	var counts [len(separators)]int
	quoted := false
	for _, c := range line {
		if i := strings.IndexByte(separators, c); i >= 0 && !quoted {
			counts[i]++
		} else if c == '"' {
			quoted = !quoted
		}
	}
	if most := slices.Max(counts[:]); most > 0 {
		return rune(separators[slices.Index(counts[:], most)])
	}
	return 0
}

func (r *reader) readCSV(first []byte) (err error) {
	comma := separator(first)
	if hint := bytes.TrimRight(first, "\r\n"); comma != 0 && string(hint) == "sep="+string(comma) { // Excel's
		r.line++
		if first, err = r.next(); first == nil {
			return err
		}
	}
	skipped := r.line
	if bytes.ContainsRune(bytes.TrimRight(first, "\r\n"), '\r') || bytes.ContainsRune(first, 0) {
		return bad(skipped+1, "has a NUL, or a CR without an LF: save the file as CSV in UTF-8, with LF or CRLF line endings")
	}
	// With one column, the header may be a title, and rows with any separator give that away.
	start := bytes.NewBuffer(first)
	if comma == 0 {
		second, err := r.next()
		if err != nil {
			return err
		}
		if comma = ','; separator(second) != 0 {
			return bad(r.line+2, "has several cells, and the header on line %d has one: %s; a cell with one of , ; | or a tab needs quotes", skipped+1, titleHint)
		}
		if !bytes.HasSuffix(first, []byte("\n")) {
			start.WriteByte('\n')
		}
		start.WriteString(strings.Repeat("\n", int(r.line-skipped)))
		start.Write(second)
	}
	rows := csv.NewReader(io.MultiReader(start, r.in))
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = comma, -1, true
	var header *header
	for {
		cells, err := rows.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok && !errors.Is(err, errLong) {
			return bad(skipped+int64(syntax.StartLine), "is not CSV (%v): put a cell that has quotes within quotes, and double its own", syntax.Err)
		} else if err != nil {
			return ignoreEOF(err)
		}
		at, _ := rows.FieldPos(0)
		line := skipped + int64(at)
		switch r.source.pending = 0; {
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
		r.line = line
	}
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

type header struct {
	line int64
	// keys has each column's name as JSON, or nil for a column that has none.
	keys    [][]byte
	encoder jx.Writer
}

func parseHeader(line int64, cells []string) (*header, error) {
	h, seen := &header{line: line, keys: make([][]byte, len(cells))}, map[string]bool{}
	for i, cell := range cells {
		name := strings.TrimSpace(cell)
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
