package bulk

import (
	"errors"
	"slices"

	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

// indexPrefix is followed by a bulk's id, and the hash of a record that names it.
var indexPrefix = []byte("Fr")

// IndexPrefix returns what starts the keys of [Index].
func IndexPrefix() []byte { return indexPrefix }

func indexKey(record history.Record) []byte {
	id := bulk.RefOf(record.Hist).ID()
	return slices.Concat(indexPrefix, id[:], record.Hash[:])
}

// Index returns what must be stored along with a large version's record. From then on the
// node keeps its fragment, and rebuilds it if it lacks it.
func Index(record history.Record) store.Op {
	return store.Op{Key: indexKey(record), Value: wire.Encode(bulk.RefOf(record.Hist))}
}

// first returns the first bulk in the index whose key has a prefix and is not before
// from, and that key. Without one, the ref is empty.
func (s *Service) first(prefix, from []byte) (ref bulk.Ref, key []byte, err error) {
	err = s.Store.Scan(prefix, from, func(k, value []byte) (bool, error) {
		ref.BulkRef, key = new(wire.BulkRef), slices.Clone(k)
		return false, ref.UnmarshalVT(value)
	})
	return ref, key, err
}

// recorded returns the bulk that has an id, if a record names it, and else an empty ref.
func (s *Service) recorded(id bulk.ID) (bulk.Ref, error) {
	ref, _, err := s.first(slices.Concat(indexPrefix, id[:]), nil)
	return ref, err
}

// eachRecorded visits every bulk that a record names. It holds no view of the store meanwhile.
func (s *Service) eachRecorded(visit func(bulk.Ref) error) error {
	for from := []byte(nil); ; {
		ref, key, err := s.first(indexPrefix, from)
		if err != nil || key == nil {
			return err
		}
		if err := visit(ref); err != nil {
			return err
		}
		from = append(key, 0)
	}
}

// Erase durably forgets a version's bulk and, unless another version names it too, removes
// this node's fragments. It never waits for a bucket: the next round of tending removes
// what is there. It does nothing for a small version, and may be repeated.
func (s *Service) Erase(record history.Record) error {
	if record.GetBulk() == nil {
		return nil
	}
	if err := errors.Join(s.Store.Write(store.Op{Key: indexKey(record), Delete: true}), s.Store.Sync()); err != nil {
		return err
	}
	ref := bulk.RefOf(record.Hist)
	if ref.Bucket != 0 {
		return home.WriteFile(s.markerPath(ref.ID(), ref.Bucket), []byte(erasedMarker))
	}
	return s.discard(ref)
}

// discard removes a bulk, unless a record names it.
func (s *Service) discard(ref bulk.Ref) error {
	if named, err := s.recorded(ref.ID()); err != nil || named.BulkRef != nil {
		return err
	} else if ref.Bucket != 0 {
		return s.removeSegments(ref.ID(), ref.Bucket)
	}
	s.removing.Lock()
	defer s.removing.Unlock()
	s.ledger.settle(ref.ID())
	return s.removeFragments(ref.ID())
}
