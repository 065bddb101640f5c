package store

import (
	"errors"
	"fmt"

	"github.com/quorate/quorate/protocols/fault"
)

// The first bytes of this package's own keys.
const (
	metaPrefix   = 0x00
	entryPrefix  = 'L'
	stablePrefix = 'S'
)

const formatVersion = 1

var (
	formatKey = []byte{metaPrefix, 'f'}
	tallyKey  = []byte{metaPrefix, 't'}
	extentKey = []byte{metaPrefix, 'r'}
)

func reserved(key []byte) bool {
	return len(key) > 0 && (key[0] == metaPrefix || key[0] == entryPrefix || key[0] == stablePrefix)
}

// checkFormat stamps a new store with its format, and refuses any other format.
func (s *Store) checkFormat() error {
	stamp, err := s.Get(formatKey)
	switch {
	case errors.Is(err, ErrNotFound):
		return s.commitDurably(Op{Key: formatKey, Value: []byte{formatVersion}})
	case err != nil:
		return err
	case len(stamp) > 0 && stamp[0] > formatVersion:
		return fault.CheckFormat("it", uint32(stamp[0]), formatVersion)
	case len(stamp) != 1 || stamp[0] != formatVersion:
		return fmt.Errorf("%w: format version reads %x", ErrCorrupt, stamp)
	}
	return nil
}
