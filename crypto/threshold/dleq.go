package threshold

import (
	"errors"
	"fmt"
	"io"
)

// proofSize is the length of a proof from [KeyShare.Prove].
const proofSize = 2 * scalarSize

// An equalLogs is the claim that one x gives both a = x·G and b = x·base, where
// G is the group's generator. Capsules and shares are each such a claim, proved
// by Chaum and Pedersen's protocol under the Fiat-Shamir transform.
type equalLogs struct {
	purpose purpose
	// statement is what the challenge binds. With the purpose, it must
	// determine base, a and b.
	statement [][]byte
	base      base
	a, b      *point
}

func (c equalLogs) challenge(commitA, commitB *point) *scalar {
	return hashToScalar(c.purpose, append([][]byte{encodePoint(commitA), encodePoint(commitB)}, c.statement...)...)
}

// prove returns the challenge and the response, in time independent of x.
func (c equalLogs) prove(rand io.Reader, x *scalar) ([]byte, error) {
	nonce, err := hedgedScalar(rand, purposeNonce, append([][]byte{encodeScalar(x), []byte(c.purpose)}, c.statement...)...)
	if err != nil {
		return nil, err
	}
	challenge := c.challenge(baseMult(nonce), c.base.times(nonce))
	response := newScalar().Mul(challenge, x)
	response.Add(response, nonce)
	return append(encodeScalar(challenge), encodeScalar(response)...), nil
}

func (c equalLogs) verify(proof []byte) error {
	if len(proof) != proofSize {
		return fmt.Errorf("proof is %d bytes, want %d", len(proof), proofSize)
	}
	challenge, err := parseScalar(proof[:scalarSize])
	if err != nil {
		return fmt.Errorf("proof's challenge: %w", err)
	}
	response, err := parseScalar(proof[scalarSize:])
	if err != nil {
		return fmt.Errorf("proof's response: %w", err)
	}
	negated := newScalar().Neg(challenge)
	commitA := newPoint().DoubleScalarMulBasepointVartime(negated, c.a, response)
	commitB := newPoint().MultiscalarMulVartime([]*scalar{negated, response}, []*point{c.b, c.base.point})
	if c.challenge(commitA, commitB).Equal(challenge) != 1 {
		return errors.New("proof does not verify")
	}
	return nil
}
