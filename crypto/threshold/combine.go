package threshold

import (
	"errors"
	"fmt"
)

// ErrWrongShares reports shares that do not open a capsule.
// [PublicKey.CheckShare] names the false ones. If it finds none among q distinct
// shares, the capsule's author wrapped the secret wrongly and no shares open it.
var ErrWrongShares = errors.New("shares do not open the capsule")

// A Share is the output of [KeyShare.Share] with the index of its key share.
type Share struct {
	Index Index
	Value []byte
}

// Combine opens c with the first q shares, which may be in any order, and
// ignores the rest. It returns the true secret or an error, whatever the shares
// are, so their proofs are needed only after [ErrWrongShares].
func (k *PublicKey) Combine(c *Capsule, shares []Share) (secret []byte, err error) {
	q := k.Threshold()
	if len(shares) < q {
		return nil, fmt.Errorf("need %d shares to open the capsule, have %d", q, len(shares))
	}
	shares = shares[:q]

	var set indexSet
	for _, share := range shares {
		if err := share.Index.check(); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrWrongShares, err)
		}
		if set.has(share.Index) {
			return nil, fmt.Errorf("%w: index %d appears twice", ErrWrongShares, share.Index)
		}
		set = set.with(share.Index)
	}
	values := make([]*point, q)
	for _, share := range shares {
		if values[set.rank(share.Index)], err = parsePoint(share.Value); err != nil {
			return nil, fmt.Errorf("%w: share %d: %w", ErrWrongShares, share.Index, err)
		}
	}

	shared := k.weights.of(set).interpolate(values)
	secret, ok := unwrap(k.wrappingKey(c, shared), c.encoded[wrappedAt:proofAt])
	if !ok {
		return nil, ErrWrongShares
	}
	return secret, nil
}
