package bulk

import (
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
)

// fileCharge is the least that a file counts for, or empty ones would be free.
const fileCharge = 16 << 10

// ledger counts the uploads that no record names yet, since the node started. With
// it, a user cannot get around a quota by never proposing them.
type ledger struct {
	mu    sync.Mutex
	bulks map[bulk.ID]debt
	users map[receipt.PublicKey]uint64
}

type debt struct {
	user  receipt.PublicKey
	bytes uint64
}

// add returns all that the user owes.
func (l *ledger) add(id bulk.ID, user receipt.PublicKey, bytes uint64) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bulks[id] = debt{user, l.bulks[id].bytes + bytes}
	l.users[user] += bytes
	return l.users[user]
}

// settle forgets a bulk that is gone, or that its record now counts for.
func (l *ledger) settle(id bulk.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d, ok := l.bulks[id]; ok {
		l.users[d.user] -= d.bytes
		delete(l.bulks, id)
	}
}

// move adds what is owed under one id to another of the same user's.
func (l *ledger) move(from, to bulk.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d, ok := l.bulks[from]; ok {
		l.bulks[to] = debt{d.user, l.bulks[to].bytes + d.bytes}
		delete(l.bulks, from)
	}
}

func (l *ledger) of(user receipt.PublicKey) (ids []bulk.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, d := range l.bulks {
		if d.user == user {
			ids = append(ids, id)
		}
	}
	return ids
}

// charge counts more ciphertext of an upload against its author's quota. It leaves out a
// sixteenth, more than coding adds, since it is the record that is checked to the byte.
// What a restore brings back is not counted.
func (s *Service) charge(a asker, id bulk.ID, bytes uint64) error {
	if s.Keeper.Roster().IsRecovery(a.key) {
		return nil
	}
	fits := func(more uint64) error {
		return s.Keeper.Roster().CheckQuota(a.key, s.Stored(a.key), s.ledger.add(id, a.key, more))
	}
	if fits(bytes-bytes/16) == nil {
		return nil
	}
	for _, id := range s.ledger.of(a.key) {
		if named, _ := s.recorded(id); named.BulkRef != nil {
			s.ledger.settle(id)
		}
	}
	if err := fits(0); err != nil {
		return fault.New(fault.ErrInvalid, "%w", err)
	}
	return nil
}
