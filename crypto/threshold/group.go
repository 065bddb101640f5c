package threshold

import (
	"crypto/sha512"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/oasisprotocol/curve25519-voi/curve"
	field "github.com/oasisprotocol/curve25519-voi/curve/scalar"
)

type (
	point  = curve.RistrettoPoint
	scalar = field.Scalar
)

const (
	pointSize  = 32
	scalarSize = 32
)

// A purpose separates one use of a hash from all others.
type purpose string

const (
	purposeGenerator    purpose = "quorate/threshold/v1 second generator"
	purposeSwarmKey     purpose = "quorate/threshold/v1 swarm key"
	purposeCoefficient  purpose = "quorate/threshold/v1 coefficient"
	purposeResharing    purpose = "quorate/threshold/v1 resharing coefficient"
	purposeSubShare     purpose = "quorate/threshold/v1 sub-share"
	purposeEphemeral    purpose = "quorate/threshold/v1 ephemeral key"
	purposeWrap         purpose = "quorate/threshold/v1 wrapping key"
	purposeNonce        purpose = "quorate/threshold/v1 proof nonce"
	purposeCapsuleProof purpose = "quorate/threshold/v1 capsule proof"
	purposeShareProof   purpose = "quorate/threshold/v1 share proof"
)

// A base is a point to be multiplied. One from newBase is multiplied often, and makes a table
// of multiples on first use. A single product costs less than that table.
type base struct {
	*point
	table func() *curve.RistrettoBasepointTable
}

func newBase(p *point) base {
	return base{p, sync.OnceValue(func() *curve.RistrettoBasepointTable { return curve.NewRistrettoBasepointTable(p) })}
}

// times takes time independent of s.
func (b base) times(s *scalar) *point {
	if b.table == nil {
		return newPoint().Mul(b.point, s)
	}
	return newPoint().MulBasepoint(b.table(), s)
}

// baseMult multiplies the group's generator, in time independent of s.
func baseMult(s *scalar) *point { return newPoint().MulBasepoint(curve.RISTRETTO_BASEPOINT_TABLE, s) }

// secondGenerator is hashed to the group, so nobody knows its logarithm.
var secondGenerator = newBase(must(newPoint().SetUniformBytes(digest(purposeGenerator))))

func newPoint() *point { return curve.NewRistrettoPoint() }

func newScalar() *scalar { return field.New() }

func encodePoint(p *point) []byte { return must(p.MarshalBinary()) }

func encodeScalar(s *scalar) []byte { return must(s.MarshalBinary()) }

// must unwraps the result of a call that fails only on an input of the wrong
// length, where the length is a constant of this package.
func must[T any](v T, err error) T {
	if err != nil {
		panic("threshold: " + err.Error())
	}
	return v
}

// digest hashes the fields to 64 bytes. Each is preceded by its length, so no
// two lists of fields share an input.
func digest(p purpose, fields ...[]byte) []byte {
	input := make([]byte, 0, 512)
	input = append(binary.BigEndian.AppendUint32(input, uint32(len(p))), p...)
	for _, field := range fields {
		input = append(binary.BigEndian.AppendUint32(input, uint32(len(field))), field...)
	}
	sum := sha512.Sum512(input)
	return sum[:]
}

func hashToScalar(p purpose, fields ...[]byte) *scalar {
	return must(newScalar().SetBytesModOrderWide(digest(p, fields...)))
}

// hedgedScalar mixes fresh randomness with the fields. As long as they hold a
// secret, a generator that repeats itself gives nothing away.
func hedgedScalar(rand io.Reader, p purpose, fields ...[]byte) (*scalar, error) {
	fresh := make([]byte, 32)
	if _, err := io.ReadFull(rand, fresh); err != nil {
		return nil, fmt.Errorf("read randomness: %w", err)
	}
	return hashToScalar(p, append([][]byte{fresh}, fields...)...), nil
}

func indexScalar(i Index) *scalar {
	return field.NewFromUint64(uint64(i))
}

func parsePoint(b []byte) (*point, error) {
	var p *point
	compressed, err := curve.NewCompressedRistretto().SetBytes(b) // UnmarshalBinary would pass a wrong length
	if err == nil {
		p, err = newPoint().SetCompressed(compressed)
	}
	if err != nil {
		return nil, errors.New("not a canonical ristretto255 element")
	}
	if p.IsIdentity() {
		return nil, errors.New("the identity element is not allowed")
	}
	return p, nil
}

func parseScalar(b []byte) (*scalar, error) {
	s, err := newScalar().SetCanonicalBytes(b)
	if err != nil {
		return nil, errors.New("not a canonical ristretto255 scalar")
	}
	return s, nil
}
