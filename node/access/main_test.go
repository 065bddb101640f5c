package access

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine runs one node's service, again and again, on one disk.
type machine struct {
	t     *testing.T
	dir   string
	swarm *rostertest.Swarm
	host  *swarm.Host
	end   func(clean bool) // nil while the service is down
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, dir: t.TempDir(), swarm: rostertest.New(receipt.Ed25519{}, 1)}
	m.swarm.AddUser("alice", roster.AllRights, "*")
	m.swarm.AddUser("bob", roster.AllRights, "*")
	t.Cleanup(func() {
		if m.end != nil {
			m.stop()
		}
	})
	m.start()
	return m
}

func (m *machine) open() *store.Store {
	s, err := store.Open(filepath.Join(m.dir, "store"), slog.New(slog.DiscardHandler))
	check(m.t, err)
	return s
}

func (m *machine) start() {
	t, disk := m.t, m.open()
	k, err := keeper.Found(disk, m.swarm.Roster)
	check(t, err)
	s, err := Start(Config{
		Key: m.swarm.Nodes[0], Share: func(*roster.Roster) *threshold.KeyShare { return m.swarm.Shares[0] }, Keeper: k, Checker: journal.NewChecker(k.Roster()), Store: disk,
		BlobsPath: filepath.Join(m.dir, "blobs"), Log: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	m.host, err = swarm.Listen(s.Key, []string{"/ip4/127.0.0.1/tcp/0"})
	check(t, err)
	m.host.Serve(swarm.AccessProtocol, s.Serve)

	// Only Run winds the service up, so leaving it out is a crash.
	ctx, cancel := context.WithCancel(context.Background())
	committed := make(chan error)
	go func() { committed <- s.commitOften(ctx) }()
	m.end = func(clean bool) {
		m.end = nil
		cancel()
		check(t, <-committed)
		if clean {
			check(t, s.Run(ctx))
		} else {
			s.input(func() { s.stopped = true })
			check(t, s.disk.blobs.Close())
		}
		check(t, m.host.Close())
		check(t, disk.Close())
	}
}

func (m *machine) stop()  { m.end(true) }
func (m *machine) crash() { m.end(false) }

// reboot makes the last run one of another boot.
func (m *machine) reboot() {
	disk := m.open()
	var life wire.Life
	_, err := load(disk, lifeKey, &life)
	check(m.t, err)
	life.Boot = "an earlier boot"
	check(m.t, disk.Write(store.Op{Key: lifeKey, Value: wire.Encode(&life)}))
	check(m.t, disk.Close())
}

// cutPower crashes and reboots, and loses the journal since the last checkpoint.
func (m *machine) cutPower() {
	m.crash()
	disk := m.open()
	var checkpoint wire.Checkpoint
	_, err := load(disk, checkpointKey, &checkpoint)
	check(m.t, err)
	check(m.t, disk.Scan([]byte{journalPrefix}, batchKey(checkpoint.Next), func(key, _ []byte) (bool, error) {
		return true, disk.Write(store.Op{Key: key, Delete: true})
	}))
	check(m.t, disk.Close())
	m.reboot()
}

// process is a client that keeps its session through the node's restarts.
type process struct {
	*machine
	connection receipt.Key
	sender     *journal.Sender
	dialed     *swarm.Host // the run that stream leads to
	stream     *swarm.Stream
	answers    []*wire.Answer
}

func (m *machine) process(user string) *process {
	connection := home.NewKey()
	return &process{machine: m, connection: connection, sender: journal.NewSender(m.swarm.Roster.Notary(), rostertest.Key(user), connection.Public())}
}

func (p *process) send(message *wire.Message) {
	if p.dialed != p.host {
		dialer, err := swarm.NewDialer(p.connection)
		check(p.t, err)
		p.t.Cleanup(func() { check(p.t, dialer.Close()) })
		p.stream, err = dialer.Open(p.t.Context(), roster.Member{Key: p.swarm.Nodes[0].Public(), Address: p.host.Listening()[0]}, swarm.AccessProtocol)
		check(p.t, err)
		check(p.t, p.stream.Send(&wire.ClientFrame{Hello: p.sender.Hello(uint64(p.swarm.Roster.Epoch()))}))
		p.dialed, p.answers = p.host, nil
	}
	p.sender.Wrap([]journal.Outgoing{{To: quorum.Only(0), Message: message}}, func(_ quorum.Node, frame *wire.ClientFrame) {
		check(p.t, p.stream.Send(frame))
	})
}

// next returns the next grant or wait.
func (p *process) next() *wire.Reply {
	p.t.Helper()
	for len(p.answers) == 0 {
		var frame wire.NodeFrame
		p.stream.Within(30 * time.Second)
		check(p.t, p.stream.Receive(&frame, wire.MaxFrame))
		p.answers = frame.Answers
	}
	var record wire.Record
	check(p.t, record.UnmarshalVT(p.answers[0].Record))
	if p.answers = p.answers[1:]; record.GetReply().GetCancel() != nil {
		return p.next()
	}
	return record.GetReply()
}

// request asks for, or renews, the one exclusive lock that the process wants.
func (p *process) request(name string, fence uint64, lease time.Duration) *wire.Reply {
	p.t.Helper()
	request := &wire.Request{Fence: fence, LeaseMs: uint32(lease.Milliseconds())}
	p.send(&wire.Message{Id: 1, Name: name, Action: wire.Action_LOCK, Kind: &wire.Message_Request{Request: request}})
	return p.next()
}

func (p *process) enter(name string, fence uint64, lease time.Duration) *wire.Grant {
	p.t.Helper()
	reply := p.request(name, fence, lease)
	if reply.GetGrant().GetFence() != fence {
		p.t.Fatalf("asked for %q with fence %d, and got %v", name, fence, reply)
	}
	return reply.GetGrant()
}

func (p *process) release() {
	p.send(&wire.Message{Id: 1, Kind: &wire.Message_Release{Release: &wire.Release{Entered: true}}})
}
