package bulk

import (
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/bulk"
)

func TestWhatArrivesIsOwedThroughADiscard(t *testing.T) {
	l := ledger{bulks: map[bulk.ID]debt{}, users: map[receipt.PublicKey]uint64{}}
	user, id, arriving := receipt.PublicKey{1}, bulk.ID{2}, bulk.ID{3}
	owes := func(when string, want uint64) {
		t.Helper()
		if got := l.users[user]; got != want {
			t.Errorf("%s the user owes %d, want %d", when, got, want)
		}
	}
	l.add(arriving, user, 100)
	l.settle(id)
	owes("after a discard during the upload", 100)
	l.move(arriving, id)
	l.settle(arriving)
	owes("after the upload", 100)
	l.settle(id)
	owes("after a discard of the file", 0)
}
