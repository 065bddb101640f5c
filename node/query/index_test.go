package query

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/wire"
)

// rotation is a log in which every entry has a lock on every name, with the entry's
// index as its id.
type rotation struct {
	names    []string
	user     string
	archived uint64
	read     int
}

func (l *rotation) entries(first, last uint64, visit func(uint64, []*wire.Row) error) error {
	for index := max(first, l.archived+1); index <= last; index++ {
		batch := new(wire.Batch)
		for _, name := range l.names {
			reply := &wire.Reply{Session: make([]byte, 16), Id: index, Name: name, User: l.user, Action: wire.Action_LOCK}
			batch.Records = append(batch.Records, wire.Encode(&wire.Record{Kind: &wire.Record_Reply{Reply: reply}}))
		}
		l.read++
		if err := visit(index, audit.Digest(index, []*wire.Head{{Seq: index}}, &wire.Shipment{Batches: []*wire.Batch{batch}})); err != nil {
			return err
		}
	}
	return nil
}

func (l *rotation) oldest(first, last uint64) (uint64, error) {
	return min(max(first, l.archived+1), last+1), nil
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func indexOf(t testing.TB, log source) *index {
	s, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return &index{s, log}
}

// collect returns the rows that find visits, as name@id.
func collect(t *testing.T, find func(visit func(*wire.Row) error) error) (rows []string) {
	t.Helper()
	check(t, find(func(r *wire.Row) error {
		rows = append(rows, fmt.Sprintf("%s@%d", r.Name, r.Id))
		return nil
	}))
	return rows
}

func (x *index) has(t *testing.T, scope, want string) {
	t.Helper()
	got := collect(t, func(visit func(*wire.Row) error) error { return x.within(scope, visit) })
	if strings.Join(got, " ") != want {
		t.Errorf("%q has %v, want %s", scope, got, want)
	}
}

func TestAScopeReadsOnlyItsOwnRows(t *testing.T) {
	log := &rotation{names: []string{"a", "a/b", "ab"}}
	x := indexOf(t, log)
	for _, last := range []uint64{1, 2, 2, 0} {
		check(t, x.update(last, proceed))
	}
	x.has(t, "a", "a@1 a@2")
	x.has(t, "a/", "a/b@1 a/b@2")
	x.has(t, "*", "a@1 a@2 a/b@1 a/b@2 ab@1 ab@2")
	if log.read != 2 {
		t.Errorf("two entries were read %d times", log.read)
	}
}

func TestArchivedRowsGo(t *testing.T) {
	log := &rotation{names: []string{"a"}}
	x := indexOf(t, log)
	check(t, errors.Join(x.update(1, proceed), x.update(4, proceed)))
	log.archived = 2
	check(t, x.update(0, proceed))
	x.has(t, "a", "a@3 a@4")
	log.archived = 6
	check(t, x.update(7, proceed))
	x.has(t, "a", "a@7")
}

func TestAnUpdateThatBreaksOffIsCarriedOn(t *testing.T) {
	const last = 3 * spanBytes / 4000
	log := &rotation{names: []string{"a"}, user: strings.Repeat("u", 4000)}
	x, broken := indexOf(t, log), errors.New("broken off")
	err := x.update(last, func() error {
		if log.read == last/2 {
			return broken
		}
		return nil
	})
	if !errors.Is(err, broken) {
		t.Fatal(err)
	}
	log.read = 0
	check(t, x.update(last, proceed))
	var want []string
	for id := range last {
		want = append(want, fmt.Sprint("a@", id+1))
	}
	if x.has(t, "a", strings.Join(want, " ")); log.read == last {
		t.Error("it began again from the first entry")
	}
}

func TestAFollowerReadsOnlyRecentOperations(t *testing.T) {
	x := indexOf(t, &rotation{names: []string{"a", "b"}})
	check(t, errors.Join(x.update(2, proceed), x.update(5, proceed)))
	got := collect(t, func(visit func(*wire.Row) error) error {
		return x.touched(4, 5, func(r *wire.Row) bool { return r.Name == "b" }, proceed, visit)
	})
	if want := []string{"b@4", "b@5"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// FuzzValue shows that a value of the index is either read or reported as damaged.
func FuzzValue(f *testing.F) {
	f.Add(wire.Encode(&wire.Rows{Name: "a", Rows: []*wire.Row{{Id: 1}}}))
	f.Add([]byte{0xff})
	x := indexOf(f, nil)
	f.Fuzz(func(t *testing.T, value []byte) {
		check(t, x.store.Write(store.Op{Key: []byte(rowsPrefix), Value: value}))
		if err := x.within("", func(*wire.Row) error { return nil }); err != nil && !errors.Is(err, store.ErrCorrupt) {
			t.Error(err)
		}
	})
}
