package store

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protowire"
)

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte{entryPrefix}, index) }

func entryIndex(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

// An entry is four varints (term, type, Unix nanoseconds or 0 for no time, and
// the length of the extensions), then the extensions, then the data.
const entryVarints = 4

func encodeEntry(log *raft.Log) []byte {
	var nanos int64
	if !log.AppendedAt.IsZero() {
		nanos = log.AppendedAt.UnixNano()
	}
	b := make([]byte, 0, entryVarints*binary.MaxVarintLen64+len(log.Extensions)+len(log.Data))
	for _, v := range [entryVarints]uint64{log.Term, uint64(log.Type), uint64(nanos), uint64(len(log.Extensions))} {
		b = protowire.AppendVarint(b, v)
	}
	return append(append(b, log.Extensions...), log.Data...)
}

// decodeEntry returns an entry that shares b's memory.
func decodeEntry(index uint64, b []byte) (raft.Log, error) {
	var varints [entryVarints]uint64
	for i := range varints {
		v, n := protowire.ConsumeVarint(b)
		if n != protowire.SizeVarint(v) {
			return raft.Log{}, fmt.Errorf("%w: field %d is not a minimal varint", ErrCorrupt, i+1)
		}
		varints[i], b = v, b[n:]
	}
	term, kind, nanos, split := varints[0], varints[1], int64(varints[2]), varints[3]
	if kind > math.MaxUint8 {
		return raft.Log{}, fmt.Errorf("%w: entry type %d", ErrCorrupt, kind)
	}
	if split > uint64(len(b)) {
		return raft.Log{}, fmt.Errorf("%w: %d bytes of extensions, with %d left", ErrCorrupt, split, len(b))
	}

	log := raft.Log{Index: index, Term: term, Type: raft.LogType(kind)}
	if nanos != 0 {
		log.AppendedAt = time.Unix(0, nanos)
	}
	if split > 0 {
		log.Extensions = b[:split:split]
	}
	if data := b[split:]; len(data) > 0 {
		log.Data = data
	}
	return log, nil
}
