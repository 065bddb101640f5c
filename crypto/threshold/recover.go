package threshold

import (
	"fmt"
	"io"
)

// Redeal splits the seed's swarm key afresh, into a share for each index, of which any q
// open a capsule. The sharing has only its constant in common with any other.
func Redeal(rand io.Reader, seed Seed, q int, indexes []Index) (*PublicKey, []*KeyShare, error) {
	var set indexSet
	for _, index := range indexes {
		if index.check() != nil || set.has(index) {
			return nil, nil, fmt.Errorf("share index %d is out of range or repeated", index)
		}
		set = set.with(index)
	}
	if q < 1 || q > len(indexes) {
		return nil, nil, fmt.Errorf("cannot deal %d of %d shares", q, len(indexes))
	}
	polynomial := []*scalar{seed.derive(purposeSwarmKey)}
	for degree := 1; degree < q; degree++ {
		coefficient, err := hedgedScalar(rand, purposeCoefficient, seed[:], []byte{byte(degree)})
		if err != nil {
			return nil, nil, err
		}
		polynomial = append(polynomial, coefficient)
	}
	key, shares := evaluate(polynomial, indexes)
	return key, shares, nil
}

// Opener returns what opens any capsule of the seed's swarm, with no node.
func (s Seed) Opener() func(*Capsule) (secret []byte, err error) {
	key, whole := evaluate([]*scalar{s.derive(purposeSwarmKey)}, []Index{1})
	return func(c *Capsule) ([]byte, error) {
		value, err := whole[0].Share(c)
		if err != nil {
			return nil, err
		}
		return key.Combine(c, []Share{{Index: 1, Value: value}})
	}
}
