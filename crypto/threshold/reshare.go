package threshold

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// To reshare, each of q holders splits its own share as if that were the secret. A new
// holder combines what it is dealt with the weights that would have combined the old
// shares, so the key is never assembled.

// Split deals this share among new holders, of whom any q will open a capsule. It
// returns the commitments of the dealing, and a sub-share for each index.
func (s *KeyShare) Split(rand io.Reader, q int, to []Index) (*PublicKey, []*KeyShare, error) {
	if q < 1 || q > len(to) || slices.ContainsFunc(to, func(i Index) bool { return i.check() != nil }) {
		return nil, nil, fmt.Errorf("cannot deal %d of the shares %v", q, to)
	}
	polynomial := []*scalar{s.secret}
	for degree := 1; degree < q; degree++ {
		coefficient, err := hedgedScalar(rand, purposeResharing, encodeScalar(s.secret), []byte{byte(q), byte(degree)})
		if err != nil {
			return nil, nil, err
		}
		polynomial = append(polynomial, coefficient)
	}
	dealing, subShares := evaluate(polynomial, to)
	return dealing, subShares, nil
}

// CheckDealing returns an error unless the dealing splits the dealer's own share, and
// takes exactly q sub-shares. With more, no quorum could open a capsule again.
func (k *PublicKey) CheckDealing(dealer Index, dealing *PublicKey, q int) error {
	switch {
	case dealer.check() != nil:
		return dealer.check()
	case dealing.Threshold() != q:
		return fmt.Errorf("it has a threshold of %d, and not %d", dealing.Threshold(), q)
	case dealing.commitments[0].Equal(k.publicShare(dealer)) != 1:
		return errors.New("it is not of the dealer's share")
	}
	return nil
}

// Reshared returns the sharing that q dealings make, by their dealers. Each must have
// passed [PublicKey.CheckDealing], with one threshold.
func (k *PublicKey) Reshared(dealings map[Index]*PublicKey) (*PublicKey, error) {
	if len(dealings) != k.Threshold() {
		return nil, fmt.Errorf("there are %d dealings, and it takes %d", len(dealings), k.Threshold())
	}
	dealers, weights := weigh(dealings)
	var encoded []byte
	for degree := range dealings[dealers[0]].Threshold() {
		column := make([]*point, len(dealers))
		for i, dealer := range dealers {
			column[i] = dealings[dealer].commitments[degree]
		}
		encoded = append(encoded, encodePoint(weights.interpolate(column))...)
	}
	// Parsing refuses a commitment that dealers have cancelled out, which would lower the threshold.
	return ParsePublicKey(encoded)
}

// Gather returns the share that one holder's sub-shares make, by their dealers. Check it
// against the result of [PublicKey.Reshared].
func Gather(index Index, subShares map[Index]*KeyShare) *KeyShare {
	dealers, weights := weigh(subShares)
	secret := newScalar()
	for i, dealer := range dealers {
		secret.Add(secret, newScalar().Mul(weights.scalars[i], subShares[dealer].secret))
	}
	return newKeyShare(index, secret)
}

func weigh[T any](byDealer map[Index]T) ([]Index, weights) {
	var set indexSet
	for dealer := range byDealer {
		set = set.with(dealer)
	}
	return slices.Sorted(maps.Keys(byDealer)), newWeights(set)
}
