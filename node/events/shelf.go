package events

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	notesPrefix = "En" // then the topic's digest
	stockPrefix = "Es" // then that and a parcel's place
)

// shelf is what a node retains of one topic: an entry in the store for each parcel, and
// the payloads in files, which can be deleted where the store's values cannot.
type shelf struct {
	service *Service
	topic   *roster.Topic // for its retention, which never changes
	digest  string
	notes   atomic.Pointer[wire.Shelf] // replaced, never changed

	writing sync.Mutex
	swept   int64 // no entry is from before this time

	mu        sync.Mutex
	followers map[chan entry]struct{} // whoever removes one closes it
}

// entry is a parcel as it is listed.
type entry struct {
	place event.Place
	*wire.Stock
}

func (s *Service) shelf(name string) (*shelf, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh := s.shelves[name]; sh != nil {
		return sh, nil
	}
	topic, err := s.Keeper.Roster().Topic(name)
	if err != nil {
		return nil, lasting{err}
	}
	digest := receipt.Digest("topic", []byte(name))
	sh := &shelf{service: s, topic: topic, digest: string(digest[:16]), followers: map[chan entry]struct{}{}}
	notes := new(wire.Shelf)
	if _, err := sh.load(notesPrefix+sh.digest, notes); err != nil {
		return nil, err
	}
	sh.notes.Store(notes)
	s.shelves[name] = sh
	return sh, nil
}

func (sh *shelf) load(key string, into wire.Decodable) (found bool, err error) {
	value, err := sh.service.Store.Get([]byte(key))
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, into.UnmarshalVTUnsafe(value)
}

func (sh *shelf) key(place event.Place) string { return stockPrefix + sh.digest + string(place) }

// stock returns nil if the shelf has no entry there.
func (sh *shelf) stock(place event.Place) (*wire.Stock, error) {
	stock := new(wire.Stock)
	if found, err := sh.load(sh.key(place), stock); !found || err != nil {
		return nil, err
	}
	return stock, nil
}

// scan visits the entries past a place, in order.
func (sh *shelf) scan(after event.Place, visit func(entry) bool) error {
	prefix := sh.key("")
	return sh.service.Store.Scan([]byte(prefix), []byte(sh.key(after+"\x00")), func(key, value []byte) (bool, error) {
		e := entry{event.Place(key[len(prefix):]), new(wire.Stock)}
		if err := e.UnmarshalVT(value); err != nil {
			return false, err
		}
		return visit(e), nil
	})
}

// change writes the ops that edit returns, together with what it did to the notes.
func (sh *shelf) change(edit func(*wire.Shelf) ([]store.Op, error)) error {
	sh.writing.Lock()
	defer sh.writing.Unlock()
	old := sh.notes.Load()
	notes := proto.CloneOf(old)
	ops, err := edit(notes)
	if err != nil || len(ops) == 0 && proto.Equal(notes, old) {
		return err
	}
	// A listing that misses an entry must already find that it is forgotten.
	sh.notes.Store(notes)
	if err = sh.service.Store.Write(append(ops, store.Op{Key: []byte(notesPrefix + sh.digest), Value: wire.Encode(notes)})...); err != nil {
		sh.notes.Store(old)
	}
	return err
}

// add retains those of the parcels that are new. When it returns nil, all are synced, on
// the record and listed. One without content gets an entry, by which subscribers learn
// that they missed it.
func (sh *shelf) add(arrivals []*arrival) error {
	var added []entry
	err := sh.change(func(notes *wire.Shelf) (ops []store.Op, err error) {
		var records []*wire.Reply
		var fresh []*arrival
		for _, a := range arrivals {
			had, err := sh.stock(a.Place)
			if err != nil {
				return nil, err
			}
			if had != nil || a.Time <= notes.Forgotten || slices.ContainsFunc(fresh, func(o *arrival) bool { return o.Place == a.Place }) {
				continue
			}
			if fresh = append(fresh, a); a.record != nil {
				records = append(records, a.record)
			}
		}
		if added, err = sh.append(notes, fresh, clock.Now().Wall); err != nil {
			return nil, err
		}
		for _, e := range added {
			ops = append(ops, store.Op{Key: []byte(sh.key(e.place)), Value: wire.Encode(e.Stock)})
			sh.swept = min(sh.swept, e.place.Time())
		}
		if len(records) > 0 {
			err = sh.service.Record(sh.service.ctx, records)
		}
		return ops, err
	})
	if err != nil {
		return fmt.Errorf("retain events: %w", err)
	}
	sh.announce(added)
	if err := sh.service.Store.Sync(); err != nil {
		return err
	}
	if sh.notes.Load().Bytes > sh.topic.RetainBytes {
		return sh.sweep(clock.Now().Wall)
	}
	return nil
}

// follow returns the entries that are added from now on. The channel is closed if they
// are not taken in time.
func (sh *shelf) follow() (added <-chan entry, stop func()) {
	const room = 4096
	follower := make(chan entry, room)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.followers[follower] = struct{}{}
	return follower, func() {
		sh.mu.Lock()
		defer sh.mu.Unlock()
		delete(sh.followers, follower)
	}
}

func (sh *shelf) announce(added []entry) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for follower := range sh.followers {
		if len(follower)+len(added) > cap(follower) {
			delete(sh.followers, follower)
			close(follower)
			continue
		}
		for _, e := range added {
			follower <- e
		}
	}
}
