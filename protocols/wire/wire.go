// Package wire defines every message that Quorate sends or stores.
package wire

import (
	"bytes"
	"cmp"
)

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate

// MaxFrame is the largest message that any stream carries.
const MaxFrame = 4 << 20

// Encodable is any message of this package.
type Encodable interface {
	MarshalVT() ([]byte, error)
	MarshalToSizedBufferVT([]byte) (int, error)
	SizeVT() int
}

// Decodable is a pointer to any message of this package.
type Decodable interface {
	UnmarshalVT([]byte) error
	// UnmarshalVTUnsafe leaves strings and bytes pointing into its input.
	UnmarshalVTUnsafe([]byte) error
}

// Encode returns the encoding of m. None of our messages can fail to encode.
func Encode(m Encodable) []byte {
	b, err := m.MarshalVT()
	if err != nil {
		panic(err)
	}
	return b
}

// Compare orders marks by fence, then version. A nil mark is the lowest.
func (m *Mark) Compare(o *Mark) int {
	return cmp.Or(cmp.Compare(m.GetFence(), o.GetFence()), cmp.Compare(m.GetVersion(), o.GetVersion()))
}

// SameVersion reports whether both marks name one version, under any fences.
func (m *Mark) SameVersion(o *Mark) bool {
	return m.GetVersion() == o.GetVersion() && bytes.Equal(m.GetHash(), o.GetHash())
}

// Same reports whether both marks name one version under one fence.
func (m *Mark) Same(o *Mark) bool { return m.GetFence() == o.GetFence() && m.SameVersion(o) }

// Under returns the mark of the same version under another fence.
func (m *Mark) Under(fence uint64) *Mark {
	return &Mark{Version: m.GetVersion(), Hash: m.GetHash(), Fence: fence}
}

// Deleted reports whether the version is a deletion.
func (h *Hist) Deleted() bool { return len(h.GetBody()) == 0 }

// Answered reports whether a node replies to the message even when all is well.
func (m *Message) Answered() bool {
	return m.GetRelease() == nil && m.GetYield() == nil && m.GetCommit() == nil
}

// Bulk returns one if the answer to the message can be very large, and otherwise zero.
func (m *Message) Bulk() int {
	if f := m.GetFetch(); f.GetBody() && !f.Share || m.GetWalk() != nil || m.GetList() != nil {
		return 1
	}
	return 0
}

// Bare returns the mark without the unknown fields that its sender may have added.
func (m *Mark) Bare() *Mark { return m.Under(m.GetFence()) }

// Detached returns a copy that does not keep alive the frame which it was decoded from.
func (s *Signed) Detached() *Signed {
	return &Signed{Body: bytes.Clone(s.Body), Signature: bytes.Clone(s.Signature)}
}
