package caller

import (
	"bytes"
	"errors"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

// ErrUnvouched says that a large change was not proposed, because its receipts are too
// old or not those of the present members. With fresh ones it can be tried again.
var ErrUnvouched = fault.New(fault.ErrNoQuorum, "the nodes' receipts for the content do not hold, since the members keep changing or a clock is wrong; nothing was written, so repeat it")

// Large stands for content that does not travel with its record.
type Large struct {
	// Head is the start of the age file, and the version's body.
	Head []byte        `json:"head"`
	Ref  *wire.BulkRef `json:"ref"`
	// Key is set by a read, and opens the age file.
	Key []byte `json:"key,omitempty"`
	// Receipts must be set for a write, which sets Proposed once a node may have the record.
	Receipts []*wire.Signed `json:"-"`
	Proposed bool           `json:"-"`
}

func (l *Large) seal(c *call) (history.Sealed, error) {
	capsule, err := seal.Capsule(l.Head)
	author := c.Key.Public()
	if err != nil || l.Ref.GetName() != c.name || !bytes.Equal(l.Ref.Author, author[:]) || !bytes.Equal(l.Ref.Capsule, history.CapsuleDigest(capsule.Bytes())) {
		return history.Sealed{}, errors.Join(fault.New(fault.ErrInvalid, "the content was not uploaded by this user for %q", c.name), err)
	}
	return history.Sealed{Body: l.Head, Capsule: capsule}, nil
}

// describe completes the record, unless the nodes would refuse it for its receipts.
func (l *Large) describe(c *call, hist *wire.Hist) error {
	// The margin is for the nodes' clocks.
	if !(bulk.Ref{BulkRef: l.Ref}).Vouched(c.port.Roster(), l.Receipts, c.port.Now().Wall+bulk.ReceiptLife.Microseconds()/2) {
		return ErrUnvouched
	}
	hist.Bulk, l.Proposed = &wire.Bulk{Root: l.Ref.Root, Bucket: l.Ref.Bucket}, true
	return nil
}
