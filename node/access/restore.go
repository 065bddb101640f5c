package access

import (
	"github.com/quorate/quorate/node/bulk"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/wire"
)

// ObjectKeys returns the prefixes of the keys that hold objects, as against locks and the journal.
func ObjectKeys() [][]byte {
	return [][]byte{{objectPrefix}, {copyPrefix}, {erasedPrefix}, {usagePrefix}, countedKey, blobsEndKey, bulk.IndexPrefix()}
}

// Reinstate sets a name's head in a restore.
func (s *Service) Reinstate(name string, head *wire.Mark, purgedBefore uint64) error {
	return s.withRoom(func() error { return s.core.Reinstate(clock.Now(), name, head, purgedBefore) })
}
