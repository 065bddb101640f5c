package query

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

// A key of the index is rowsPrefix, a name, a zero, a session, the highest id among
// the rows in its value, and the place of the first. So a name's rows are together,
// and one seek finds an operation's without reading the session's earlier ones.
const (
	rowsPrefix = "ir"
	indexedKey = "ie"
)

const (
	// spanBytes of rows are collected before they are written, so that a busy name
	// takes one key for many entries.
	spanBytes = 4 << 20
	// valueBytes and one more row stay below [store.LargeValueSize], and so are never
	// lost apart from their key.
	valueBytes = 16 << 10
	// writeBytes keeps a write short, since requests queue behind it.
	writeBytes = 128 << 10
)

// source is the log, as the index reads it.
type source interface {
	// entries visits the index and the rows of each shipment from first to last.
	entries(first, last uint64, visit func(index uint64, rows []*wire.Row) error) error
	// oldest returns the first of those that is not archived, or last+1.
	oldest(first, last uint64) (uint64, error)
}

// index keeps the log's rows by name. It is derived from the log, and is never synced:
// after a crash it goes on from its last mark, and may then hold a row twice.
type index struct {
	store *store.Store
	log   source
}

// series is the rows of one session on one name.
type series struct {
	name    string
	session journal.Session
}

func seriesOf(r *wire.Row) series { return series{r.Name, journal.Session(r.Session)} }

func (s series) prefix() []byte {
	return append([]byte(rowsPrefix+s.name+"\x00"), s.session[:]...)
}

// update drops what was archived, and adds the entries up to last. Only one may run at a time.
func (x *index) update(last uint64, tick func() error) error {
	var have wire.Indexed
	encoded, err := x.store.Get([]byte(indexedKey))
	if err == nil {
		err = have.UnmarshalVT(encoded)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	w := writer{store: x.store}
	mark := func() error {
		if err := w.add(store.Op{Key: []byte(indexedKey), Value: wire.Encode(&have)}); err != nil {
			return err
		}
		return w.flush()
	}
	if have.First != 0 {
		first, err := x.log.oldest(have.First, have.Last)
		if err == nil && first > have.First {
			if err = x.sweep(&w, first, tick); err == nil {
				have.First = first
				err = mark()
			}
		}
		if err != nil {
			return err
		}
	}
	if last <= have.Last {
		return nil
	}
	var pending span
	write := func(upTo uint64) error {
		if err := pending.write(&w); err != nil {
			return err
		}
		have.Last, pending = upTo, span{}
		return mark()
	}
	err = x.log.entries(have.Last+1, last, func(index uint64, rows []*wire.Row) error {
		if have.First == 0 {
			have.First = index
		}
		if pending.add(rows); pending.size >= spanBytes {
			if err := write(index); err != nil {
				return err
			}
		}
		return tick()
	})
	if err != nil {
		return err
	}
	return write(last)
}

// sweep removes the rows of the entries before first.
func (x *index) sweep(w *writer, first uint64, tick func() error) error {
	return x.values([]byte(rowsPrefix), nil, func(key []byte, v *wire.Rows) error {
		had := len(v.Rows)
		v.Rows = slices.DeleteFunc(v.Rows, func(r *wire.Row) bool { return audit.Place(r.Place).Index() < first })
		if len(v.Rows) < had {
			if err := w.add(store.Op{Key: slices.Clone(key), Value: wire.Encode(v), Delete: len(v.Rows) == 0}); err != nil {
				return err
			}
		}
		return tick()
	})
}

// values visits decoded values, which are valid only during the visit.
func (x *index) values(prefix, from []byte, visit func(key []byte, v *wire.Rows) error) error {
	return x.store.Scan(prefix, from, func(key, value []byte) (bool, error) {
		var v wire.Rows
		if err := v.UnmarshalVTUnsafe(value); err != nil {
			return false, fmt.Errorf("%w: key %.64q of the audit log's index: %w", store.ErrCorrupt, key, err)
		}
		return true, visit(key, &v)
	})
}

func (x *index) rows(prefix, from []byte, visit func(*wire.Row) error) error {
	return x.values(prefix, from, func(_ []byte, v *wire.Rows) error {
		for _, r := range v.Rows {
			r.Name, r.Session = v.Name, v.Session
			if err := visit(r); err != nil {
				return err
			}
		}
		return nil
	})
}

// within visits at least the rows of the names in a scope.
func (x *index) within(scope string, visit func(*wire.Row) error) error {
	if scope == "" || scope == names.Everything {
		scope = ""
	} else if !strings.HasSuffix(scope, "/") {
		scope += "\x00"
	}
	return x.rows([]byte(rowsPrefix+scope), nil, visit)
}

// touched visits all the rows, however old, of at least those operations that have a
// wanted row in the entries from first to last.
func (x *index) touched(first, last uint64, wanted func(*wire.Row) bool, tick func() error, visit func(*wire.Row) error) error {
	const maxSeries = 8192
	lowest := map[series]uint64{}
	look := func() error {
		defer clear(lowest)
		for s, id := range lowest {
			err := x.rows(s.prefix(), binary.BigEndian.AppendUint64(s.prefix(), id), func(r *wire.Row) error {
				if r.Id < id || r.Name != s.name {
					return nil
				}
				return visit(r)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	err := x.log.entries(first, last, func(_ uint64, rows []*wire.Row) error {
		for _, r := range rows {
			s := seriesOf(r)
			if id, ok := lowest[s]; (!ok || r.Id < id) && wanted(r) {
				s.name = strings.Clone(s.name) // or it would keep its whole entry
				lowest[s] = r.Id
			}
		}
		if len(lowest) >= maxSeries {
			return look()
		}
		return tick()
	})
	if err != nil {
		return err
	}
	return look()
}

// span is rows on their way into the index, already encoded.
type span struct {
	values map[string][]*value // by the prefix of their series
	size   int
}

type value struct {
	encoded        []byte
	highest, first uint64 // the highest id, and the first place
}

func (p *span) add(rows []*wire.Row) {
	if p.values == nil {
		p.values = map[string][]*value{}
	}
	for _, r := range rows {
		prefix := seriesOf(r).prefix()
		values := p.values[string(prefix)]
		if len(values) == 0 || len(values[len(values)-1].encoded) > valueBytes {
			values = append(values, &value{encoded: wire.Encode(&wire.Rows{Name: r.Name, Session: r.Session}), first: r.Place})
			p.values[string(prefix)], p.size = values, p.size+3*len(prefix)
		}
		// Encodings that are joined decode as one message, with the rows of both.
		r.Name, r.Session = "", nil
		v, more := values[len(values)-1], wire.Encode(&wire.Rows{Rows: []*wire.Row{r}})
		v.encoded, v.highest, p.size = append(v.encoded, more...), max(v.highest, r.Id), p.size+len(more)
	}
}

func (p *span) write(w *writer) error {
	for _, prefix := range slices.Sorted(maps.Keys(p.values)) {
		for _, v := range p.values[prefix] {
			key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(prefix), v.highest), v.first)
			if err := w.add(store.Op{Key: key, Value: v.encoded}); err != nil {
				return err
			}
		}
	}
	return nil
}

// writer groups ops into writes, in order.
type writer struct {
	store *store.Store
	ops   []store.Op
	size  int
}

func (w *writer) add(op store.Op) error {
	if w.ops, w.size = append(w.ops, op), w.size+len(op.Key)+len(op.Value); w.size < writeBytes {
		return nil
	}
	return w.flush()
}

func (w *writer) flush() error {
	ops := w.ops
	w.ops, w.size = nil, 0
	return w.store.Write(ops...)
}
