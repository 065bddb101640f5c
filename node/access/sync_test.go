package access

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func TestShareDoesNotLeaveADiskThatCannotSync(t *testing.T) {
	t.Parallel()
	m := &machine{t: t, dir: t.TempDir(), swarm: rostertest.New(receipt.Ed25519{}, 1)}
	m.swarm.AddUser("alice", roster.AllRights, "*")
	disk := m.open()
	defer func() { _ = disk.Close() }() // it repeats the failure
	k, err := keeper.Found(disk, m.swarm.Roster)
	check(t, err)
	s, err := Start(Config{
		Key: m.swarm.Nodes[0], Share: func(*roster.Roster) *threshold.KeyShare { return m.swarm.Shares[0] }, Keeper: k, Checker: journal.NewChecker(k.Roster()), Store: disk,
		BlobsPath: filepath.Join(m.dir, "blobs"), Log: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	defer func() { check(t, s.disk.blobs.Close()) }()
	m.host, err = swarm.Listen(s.Key, []string{"/ip4/127.0.0.1/tcp/0"})
	check(t, err)
	defer func() { check(t, m.host.Close()) }()
	m.host.Serve(swarm.AccessProtocol, s.Serve)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		_ = s.commitOften(ctx) // with no syncs in the background
		s.input(func() { s.stopped = true })
		s.dismiss()
	}()

	sealed, err := history.Seal(k.Roster(), "doc", []byte("secret"))
	check(t, err)
	alice, capsule := m.process("alice"), sealed.Capsule.Bytes()
	alice.enter("held", 1, time.Minute)
	getsShare := func(id uint64) bool {
		fetch := &wire.Message_Fetch{Fetch: &wire.Fetch{Share: true, Capsule: history.CapsuleDigest(capsule)}}
		out := journal.Outgoing{To: 1, Message: &wire.Message{Id: id, Name: "doc", Action: wire.Action_READ, Kind: fetch}, Extra: &wire.Extra{Capsule: capsule}}
		alice.sender.Wrap([]journal.Outgoing{out}, func(_ quorum.Node, frame *wire.ClientFrame) { check(t, alice.stream.Send(frame)) })
		var frame wire.NodeFrame
		for len(frame.Answers) == 0 && alice.stream.Receive(&frame, wire.MaxFrame) == nil {
		}
		return len(frame.Answers) > 0 && frame.Answers[0].Extra.GetShare() != nil
	}
	if !getsShare(2) {
		t.Fatal("a sound disk gives no share")
	}
	check(t, os.Remove(filepath.Join(m.dir, "store", "MANIFEST"))) // writes go on, and syncs fail
	if getsShare(3) {
		t.Error("a share left, and its record is not synced")
	}
}

func TestNodeRefusesWorkAtTheJournalLimit(t *testing.T) {
	s := &Service{Journal: &Journal{backlog: maxBacklog - 1}}
	if problem := s.problem(); problem != "" {
		t.Errorf("below the limit, %s", problem)
	}
	if s.Journal.backlog++; !strings.Contains(s.problem(), "1024 MiB") {
		t.Errorf("at the limit, the problem is %q", s.problem())
	}
}
