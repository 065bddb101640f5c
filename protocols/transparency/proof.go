package transparency

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// ProofHeader is the first line of a proof.
	ProofHeader = "c2sp.org/tlog-proof@v1"
	// MaxProof is more than the proof of the largest entry takes.
	MaxProof = 2 * wire.MaxFrame
)

// Proof shows that an entry is in a swarm's log.
type Proof struct {
	// Roster names the nodes. Only its genesis and charter are written.
	Roster     *roster.Roster
	Index      int64
	Entry      []byte
	Path       Path
	Checkpoint Checkpoint
}

// Check reports a path that does not lead from the entry to the checkpoint.
func (p Proof) Check() error {
	if !p.Path.Includes(p.Checkpoint.Tree, p.Index, tlog.RecordHash(p.Entry)) {
		return corrupt("the entry is not number %d of the checkpoint's log", p.Index)
	}
	return nil
}

// Encode returns the proof as a C2SP tlog-proof, whose extra line holds the entry
// and the genesis.
func (p Proof) Encode() []byte {
	extra := wire.Encode(&wire.LogProofExtra{Genesis: p.Roster.Genesis(), Charter: p.Roster.Charter(), Entry: p.Entry})
	b := fmt.Appendf(nil, "%s\nextra %s\nindex %d\n", ProofHeader, base64.StdEncoding.EncodeToString(extra), p.Index)
	hashes, _ := p.Path.split()
	for _, h := range hashes {
		b = fmt.Appendln(b, h)
	}
	return append(append(b, '\n'), p.Checkpoint.Note...)
}

// OpenProof checks a proof against the swarm that it names itself. Anyone can found
// a swarm, so the caller must still see that it is the right one.
func OpenProof(encoded []byte) (Proof, error) {
	malformed := corrupt("it is not a whole proof from `quorate audit prove`")
	head, signed, _ := bytes.Cut(encoded, []byte("\n\n"))
	lines := strings.SplitN(string(head), "\n", 100)
	if err := fault.CheckHeader("the proof", lines[0], ProofHeader); err != nil {
		return Proof{}, err
	}
	if len(encoded) > MaxProof || len(lines) < 3 {
		return Proof{}, malformed
	}
	// What does not parse does not encode the same either.
	var extra wire.LogProofExtra
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra "))
	if extra.UnmarshalVTUnsafe(decoded) != nil {
		return Proof{}, malformed
	}
	p := Proof{Entry: extra.Entry}
	p.Index, _ = strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64)
	for _, line := range lines[3:] {
		h, _ := tlog.ParseHash(line)
		p.Path = append(p.Path, h[:]...)
	}
	var err error
	if p.Roster, p.Checkpoint, err = openWith(extra.Genesis, extra.Charter, signed); err != nil {
		return Proof{}, err
	}
	if !bytes.Equal(p.Encode(), encoded) {
		return Proof{}, malformed
	}
	return p, p.Check()
}

// openWith checks a checkpoint against a genesis, whose hash its origin must name.
func openWith(genesis *wire.SignedChange, charter []*wire.SignedChange, signed []byte) (*roster.Roster, Checkpoint, error) {
	r, err := roster.Chartered(receipt.Ed25519{}, genesis, charter)
	if errors.Is(err, fault.ErrNewer) {
		return nil, Checkpoint{}, err
	} else if err != nil {
		return nil, Checkpoint{}, corrupt("the swarm's genesis in it was altered: %v", err)
	}
	c, err := OpenSaved(r, signed)
	return r, c, err
}
