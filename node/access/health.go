package access

import (
	"sync/atomic"

	"github.com/quorate/quorate/node/version"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// traffic counts what the service has done since it started.
type traffic struct {
	sessions atomic.Int64
	messages [32]atomic.Uint64 // by action
}

func (t *traffic) count(messages []journal.Incoming) {
	for _, in := range messages {
		if action := uint32(in.Message.GetAction()); action < uint32(len(t.messages)) {
			t.messages[action].Add(1)
		}
	}
}

// Health is what a node's operator may see. It holds no name of an object or a user.
type Health struct {
	*wire.Status
	Changing bool // the members are
	Sessions int64
	Messages map[wire.Action]uint64
}

// Health never waits for the core.
func (s *Service) Health() Health {
	r := s.Keeper.Roster()
	h := Health{Status: s.status(r), Changing: r.Changing() != 0, Sessions: s.traffic.sessions.Load(), Messages: map[wire.Action]uint64{}}
	s.confide(h.Status)
	for action := range s.traffic.messages {
		if _, known := wire.Action_name[int32(action)]; known {
			h.Messages[wire.Action(action)] = s.traffic.messages[action].Load()
		}
	}
	return h
}

// status returns what anyone is told.
func (s *Service) status(r *roster.Roster) *wire.Status {
	hash := r.Hash()
	status := &wire.Status{
		Epoch: uint64(r.Epoch()), Roster: hash[:], Problem: s.problem(), NoShare: s.noShare.Load(), Restored: r.Restored().Time,
		Position: journal.PositionOf(s.Journal.Last().Head), Backlog: uint64(s.Journal.backlogBytes()),
	}
	if s.Describe != nil {
		s.Describe(status)
	}
	return status
}

// confide adds what is not for strangers.
func (s *Service) confide(status *wire.Status) {
	status.Version, status.Stored = version.String(), s.disk.usage.sum()
	if free, err := s.Store.Free(); err == nil { // if it fails, so does the next write
		status.Free = &free
	}
	if s.Court != nil {
		s.Court.Describe(status)
	}
}
