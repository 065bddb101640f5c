package client

import (
	"fmt"
	"io"

	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

// Evidence is what a proof or an archive shows: that some entries are in a swarm's
// audit log.
type Evidence struct {
	// Kind is proof or archive.
	Kind string `json:"kind"`
	// Swarm is the id that the file gives. Anyone can found a swarm and sign for it,
	// so compare it with the one that you expect.
	Swarm string `json:"swarm"`
	// First and Last are the indexes of its entries.
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	// Records counts the journal records in them, and Changes those of the roster.
	Records int `json:"records"`
	Changes int `json:"changes"`
	// Size and Root are those of the checkpoint that Witnesses cosigned.
	Size      int64    `json:"size"`
	Root      string   `json:"root"`
	Witnesses []string `json:"witnesses"`
	// Charter is as in a [Verdict].
	Charter *roster.Roster `json:"-"`
}

func newEvidence(kind string, r *roster.Roster, c transparency.Checkpoint, first, last int64) Evidence {
	return Evidence{
		Kind: kind, Swarm: fmt.Sprintf("%x", r.Swarm()), First: first, Last: last,
		Size: c.N, Root: c.Hash.String(), Witnesses: r.NodeNames(c.Witnesses), Charter: r,
	}
}

func (e *Evidence) count(encoded []byte) {
	var entry wire.Entry
	var shipment wire.Shipment
	if entry.UnmarshalVTUnsafe(encoded) != nil || shipment.UnmarshalVTUnsafe(entry.Shipment) != nil {
		return
	}
	if entry.Change != nil {
		e.Changes++
	}
	for _, batch := range shipment.Batches {
		e.Records += len(batch.Records)
	}
}

// VerifyProof checks a proof from [Client.Prove], with no network.
func VerifyProof(from io.Reader) (Evidence, error) {
	encoded, err := io.ReadAll(io.LimitReader(from, transparency.MaxProof+1))
	if err != nil {
		return Evidence{}, err
	}
	p, err := transparency.OpenProof(encoded)
	if err != nil {
		return Evidence{}, err
	}
	e := newEvidence("proof", p.Roster, p.Checkpoint, p.Index, p.Index)
	e.count(p.Entry)
	return e, nil
}
