package owner

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/roster"
)

// Raft trusts its peers: it stores whatever a leader sends, and panics, at every start
// from then on, over an entry that it cannot read. The types here stand in between.

// waryLog is the log as Raft gets it.
type waryLog struct {
	*store.RaftLog
	roster func() *roster.Roster
	// hashed returns the first entry that the tree lacks. Those before it are committed.
	hashed func() int64
}

func (l waryLog) StoreLog(log *raft.Log) error { return l.StoreLogs([]*raft.Log{log}) }

func (l waryLog) StoreLogs(logs []*raft.Log) error {
	for _, log := range logs {
		switch log.Type {
		case raft.LogNoop, raft.LogBarrier:
		case raft.LogCommand:
			if err := checkFormat(log); err != nil {
				return err
			}
		case raft.LogConfiguration:
			if err := checkVoters(l.roster(), log.Data); err != nil {
				return fmt.Errorf("entry %d: %w", log.Index, err)
			}
		default:
			return fmt.Errorf("entry %d is of the unknown type %d", log.Index, log.Type)
		}
	}
	return l.RaftLog.StoreLogs(logs)
}

// DeleteRange leaves the deleting to the entries that Raft stores next, which end the log.
// Were those to fail after a deletion, as on a full disk, Raft would still count on the old
// ones, and refuse every append until a restart.
func (l waryLog) DeleteRange(first, _ uint64) error {
	if first < uint64(l.hashed()) {
		return fmt.Errorf("entry %d is committed, and cannot be taken back", first)
	}
	return nil
}

func checkVoters(r *roster.Roster, encoded []byte) (err error) {
	defer func() {
		if recover() != nil { // Raft has no other way to say so
			err = errors.New("its list of voters is malformed")
		}
	}()
	servers := raft.DecodeConfiguration(encoded).Servers
	if present, voting := seatsOf(r, servers); voting == 0 || present.Len() != len(servers) {
		return errors.New("its voters are not owners")
	}
	return nil
}

// entriesOnly neither sends nor takes a snapshot. Raft would send one only from a leader
// whose log has a hole, and the owner that took it would discard its own, sound log.
type entriesOnly struct {
	*raft.NetworkTransport
	passed chan raft.RPC // never closed
	admit  func(rpc raft.RPC, pass func(raft.RPC))
}

var _ raft.WithPreVote = entriesOnly{}

var errSnapshot = errors.New("owners exchange only entries, and the leader's log lacks some")

// screen runs until the owner closes.
func (o *Owner) screen() entriesOnly {
	e := entriesOnly{o.transport, make(chan raft.RPC), o.admit}
	pass := func(rpc raft.RPC) {
		select {
		case <-o.closing.Done():
		case e.passed <- rpc:
		}
	}
	o.tender.Go(func() {
		for {
			select {
			case <-o.closing.Done():
				return
			case rpc := <-o.transport.Consumer():
				o.admit(rpc, pass)
			}
		}
	})
	return e
}

func (o *Owner) admit(rpc raft.RPC, pass func(raft.RPC)) {
	if err := checkRequest(rpc.Command); err != nil {
		rpc.Respond(nil, err)
	} else if o.Novice() {
		o.passAsNovice(rpc, pass)
	} else {
		pass(rpc)
	}
}

// checkRequest refuses a snapshot, and entries over which Raft would panic.
func checkRequest(command any) error {
	switch request := command.(type) {
	case *raft.InstallSnapshotRequest:
		return errSnapshot
	case *raft.AppendEntriesRequest:
		for i, entry := range request.Entries {
			if entry == nil || entry.Index != request.PrevLogEntry+1+uint64(i) {
				return errors.New("the entries are not consecutive")
			}
		}
	}
	return nil
}

func (e entriesOnly) Consumer() <-chan raft.RPC { return e.passed }

// SetHeartbeatHandler screens the heartbeats too, which the transport hands over by themselves.
func (e entriesOnly) SetHeartbeatHandler(handle func(raft.RPC)) {
	e.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) { e.admit(rpc, handle) })
}

func (entriesOnly) InstallSnapshot(raft.ServerID, raft.ServerAddress, *raft.InstallSnapshotRequest, *raft.InstallSnapshotResponse, io.Reader) error {
	return errSnapshot
}
