package owner

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

// format is the version of the Raft log's entries.
const format = 1

type incarnation struct {
	node uint32
	id   uint64
}

// state is what the Raft log adds up to. The audit log is the Raft log itself, so
// this holds only the roster, the attestation graphs, and how far each journal and archiving have come.
type state struct {
	// ordered is told of each roster that the log leads to.
	ordered func(*roster.Roster)

	mu        sync.Mutex
	roster    *roster.Roster
	positions map[incarnation]uint64
	index     uint64
	archived  int64 // the first entry that order does not cover
	order     *wire.Signed
	ledger    attest.Ledger
	moved     chan struct{} // closed, and replaced, by each change
}

var _ raft.BatchingFSM = (*state)(nil)

func encodeEntry(entry *wire.Entry) []byte {
	entry.Format = format
	return wire.Encode(entry)
}

func decodeEntry(data []byte) (*wire.Entry, error) {
	entry := new(wire.Entry)
	malformed := entry.UnmarshalVTUnsafe(data) // the format comes first, whatever follows it
	if err := cmp.Or(fault.CheckFormat("an entry of the Raft log", entry.Format, format), malformed); err != nil {
		return nil, err
	}
	if entry.Format != format {
		return nil, errors.New("an entry of the Raft log has no format")
	}
	return entry, nil
}

// checkFormat refuses an entry of a later release. Applying it would pass over it, and after
// the next snapshot no upgrade would make up for that.
func checkFormat(log *raft.Log) error {
	if _, err := decodeEntry(log.Data); log.Type == raft.LogCommand && errors.Is(err, fault.ErrNewer) {
		return err
	}
	return nil
}

// Apply implements [raft.FSM]. The result is an error or nil.
func (s *state) Apply(log *raft.Log) any { return s.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch implements [raft.BatchingFSM].
func (s *state) ApplyBatch(logs []*raft.Log) []any {
	results := make([]any, len(logs))
	s.update(func() {
		for i, log := range logs {
			if s.index = log.Index; log.Type == raft.LogCommand {
				results[i] = s.apply(log.Data)
			}
		}
	})
	return results
}

func (s *state) update(change func()) {
	s.mu.Lock()
	before := s.roster
	change()
	after := s.roster
	close(s.moved)
	s.moved = make(chan struct{})
	s.mu.Unlock()
	if after != before {
		s.ordered(after)
	}
}

func (s *state) apply(data []byte) error {
	entry, err := decodeEntry(data)
	if err != nil {
		return err
	}
	switch {
	case entry.Archive != nil:
		end, err := transparency.OpenNewOrder(s.roster, entry.Archive)
		if err != nil {
			return err
		}
		if uint64(end) > s.index {
			return errors.New("the order to archive reaches beyond the log")
		}
		if end > s.archived {
			s.archived, s.order = end, entry.Archive
		}
	case entry.Run != nil:
		return s.ledger.Add(s.roster, entry.Run)
	case entry.Change != nil:
		next, err := s.roster.Extend(entry.Change)
		if err != nil {
			return err
		}
		s.roster = next
	}
	s.reach(entry.Position)
	return nil
}

func (s *state) reach(p *wire.Position) {
	if p != nil {
		of := incarnation{p.Node, p.Incarnation}
		s.positions[of] = max(s.positions[of], p.Seq)
	}
}

func (s *state) current() *roster.Roster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roster
}

func (s *state) archive() (end int64, order *wire.Signed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.archived, s.order
}

// await waits until the log holds all the positions, or ctx ends. It returns the
// last index, and the nodes whose positions it still lacks.
func (s *state) await(ctx context.Context, positions []*wire.Position) (index uint64, behind quorum.Set) {
	for {
		s.mu.Lock()
		index, behind = s.index, 0
		for _, p := range positions {
			if s.positions[incarnation{p.Node, p.Incarnation}] < p.Seq {
				behind |= quorum.Only(quorum.Node(p.Node))
			}
		}
		moved := s.moved
		s.mu.Unlock()
		if behind == 0 {
			return index, 0
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return index, behind
		}
	}
}

// Snapshot implements [raft.FSM].
func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &wire.Snapshot{Changes: s.roster.Since(0), Index: s.index, Archive: s.order, Tallies: s.ledger.Tallies(s.roster)}
	for of, seq := range s.positions {
		m.Positions = append(m.Positions, &wire.Position{Node: of.node, Incarnation: of.id, Seq: seq})
	}
	return snapshot(wire.Encode(m)), nil
}

// Restore implements [raft.FSM].
func (s *state) Restore(from io.ReadCloser) error {
	encoded, err := io.ReadAll(from)
	var m wire.Snapshot
	if err = errors.Join(err, m.UnmarshalVT(encoded)); err != nil {
		return err
	}
	// Whoever made the snapshot, the signatures are checked again.
	s.update(func() {
		var next *roster.Roster
		if next, err = s.roster.Extend(m.Changes...); err != nil {
			return
		}
		var archived int64
		if archived, err = transparency.OpenOrder(next, m.Archive); err != nil {
			return
		}
		s.archived, s.order, s.ledger = archived, m.Archive, attest.RestoreLedger(m.Tallies)
		s.roster, s.index, s.positions = next, m.Index, map[incarnation]uint64{}
		for _, p := range m.Positions {
			s.reach(p)
		}
	})
	return err
}

func newState(current *roster.Roster, ordered func(*roster.Roster)) (*state, error) {
	first, err := current.At(current.LogStart())
	return &state{ordered: ordered, roster: first, positions: map[incarnation]uint64{}, moved: make(chan struct{})}, err
}

type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
