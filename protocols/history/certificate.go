package history

import (
	"errors"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// maxCertificate has room for the largest receipt from every node.
func maxCertificate(quorums quorum.System) int { return quorums.Seats() * (journal.MaxReply + 3<<9) }

// MaxEvidence is more than what backs any honest node's head takes.
func MaxEvidence(quorums quorum.System) int { return 2*maxCertificate(quorums) + 2*maxRecord }

// Certify encodes receipts, in which a quorum reports mark, as a certificate.
func Certify(mark *wire.Mark, receipts []*wire.Receipt) []byte {
	return wire.Encode(&wire.Certificate{Mark: mark.Bare(), Receipts: receipts})
}

// Committed verifies a commit certificate and returns the mark that it proves to
// be chosen. Any reply in which a node gives its head will serve, since it gives
// only heads that it has synced.
func Committed(c *journal.Checker, name string, certificate []byte) (*wire.Mark, error) {
	return check(c, name, certificate, HeadIn)
}

// Endorsed verifies that a quorum let a head be re-proposed, and returns its mark
// under the new fence.
func Endorsed(c *journal.Checker, name string, endorsement []byte) (*wire.Mark, error) {
	return check(c, name, endorsement, (*wire.Reply).GetEndorsed)
}

// HeadIn returns the head that a reply reports, or nil.
func HeadIn(r *wire.Reply) *wire.Mark {
	switch kind := r.Kind.(type) {
	case *wire.Reply_Stored:
		return kind.Stored
	case *wire.Reply_Peeked:
		return kind.Peeked
	}
	return r.GetGrant().GetHead()
}

func check(c *journal.Checker, name string, encoded []byte, markIn func(*wire.Reply) *wire.Mark) (*wire.Mark, error) {
	var certificate wire.Certificate
	if len(encoded) > maxCertificate(c.Quorums()) || certificate.UnmarshalVTUnsafe(encoded) != nil || certificate.Mark.GetFence() == 0 {
		return nil, errors.New("the certificate is missing or malformed")
	}
	mark := certificate.Mark.Bare()
	err := c.Quorum(certificate.Receipts, name, func(s journal.Statement) bool { return mark.Same(markIn(s.Reply)) })
	return mark, err
}
