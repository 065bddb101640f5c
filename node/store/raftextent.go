package store

import (
	"encoding/binary"
	"fmt"
)

// An extent says which entries make up the Raft log. It is stored in the same
// transaction as each change, so a deletion of any size is one atomic write.
// The zero extent is the empty log.
type extent struct {
	first, last uint64
	// unsure is the first entry of the batch that was stored with this extent,
	// or 0. Earlier entries had been synced by then.
	unsure uint64
}

func (e extent) has(index uint64) bool { return index != 0 && e.first <= index && index <= e.last }

// ending returns the extent after the entries from and to have been stored.
func (e extent) ending(from, to uint64) extent {
	if !e.has(from - 1) {
		e.first = from
	}
	return extent{first: e.first, last: to, unsure: from}
}

// without returns the extent after an inclusive range has been deleted.
func (e extent) without(from, to uint64) (extent, error) {
	switch {
	case from > to || from > e.last || to < e.first:
		return e, nil
	case from <= e.first && to >= e.last:
		return extent{}, nil
	case from <= e.first:
		return extent{first: to + 1, last: e.last}, nil
	case to >= e.last:
		return extent{first: e.first, last: from - 1}, nil
	}
	return e, fmt.Errorf("that would leave a gap in the log, which runs from %d to %d", e.first, e.last)
}

func (e extent) encode() []byte {
	var b []byte
	for _, index := range []uint64{e.first, e.last, e.unsure} {
		b = binary.BigEndian.AppendUint64(b, index)
	}
	return b
}

func decodeExtent(b []byte) (extent, error) {
	if len(b) == 3*8 {
		e := extent{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:]), binary.BigEndian.Uint64(b[16:])}
		if e == (extent{}) || e.has(e.first) && (e.unsure == 0 || e.has(e.unsure)) {
			return e, nil
		}
	}
	return extent{}, fmt.Errorf("%w: the Raft log's extent reads %.32x", ErrCorrupt, b)
}
