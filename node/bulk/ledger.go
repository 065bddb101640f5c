package bulk

import (
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
)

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
// What an admin brings back for others is not counted.
func (s *Service) charge(a asker, ref bulk.Ref, bytes uint64) error {
	if string(ref.Author) != string(a.key[:]) || ref.Root != nil && s.Keeper.Roster().IsAdmin(a.key) {
		return nil
	}
	fits := func(more uint64) error {
		return s.Keeper.Roster().CheckQuota(a.key, s.Stored(a.key), s.ledger.add(ref.ID(), a.key, more))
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
