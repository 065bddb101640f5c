package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/node/home"
	transport "github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

func TestEachLimitIsExactAndNamed(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	s.admin.ok("topic", "add", "topic")
	s.admin.ok("fn", "add", "length", "--jq", "length", "--providers", "all")
	long := func(size int) string { return strings.Repeat("x", size) }
	locked := func(flags ...string) result {
		return s.alice.run(slices.Concat([]string{"lock", "job"}, flags, []string{"--", "true"})...)
	}
	for _, limit := range []struct {
		most  int
		named string
		try   func(size int) result
	}{
		{64, "1 to 64 ASCII", func(size int) result {
			return s.admin.run("user", "add", long(size), transport.PeerID(home.NewKey().Public()).String())
		}},
		{64, "1 to 64 ASCII", func(size int) result { return locked("--group", long(size)) }},
		{16, "at most 16 groups", func(size int) result {
			var flags []string
			for i := range size {
				flags = append(flags, "--group", fmt.Sprint("g", i))
			}
			return locked(flags...)
		}},
		{256, "1 to 256 bytes", func(size int) result { return locked("--once", long(size)) }},
		{60_000, "to 60s", func(size int) result { return locked("--ttl", fmt.Sprint(size, "ms")) }},
		{512 << 10, "limit of 512 KiB", func(size int) result { return s.alice.piping(long(size)).run("pub", "topic") }},
		{512 << 10, "limit of 512 KiB", func(size int) result { return s.alice.piping(long(size)+"\r\n").run("pub", "topic", "--lines") }},
		{4 << 10, "limit is 4096", func(size int) result { return s.alice.run("pub", "topic", "--attr", "k="+long(size-1)) }},
		{1 << 20, "limit of 1 MiB", func(size int) result { return s.alice.piping(`"`+long(size-3)+"\"\n").run("run", "length") }},
		{64 << 10, "64 KiB for jq", func(size int) result {
			return s.admin.run("fn", "add", fmt.Sprint("f", size), "--jq", ".#"+long(size-2), "--providers", "all")
		}},
	} {
		limit.try(limit.most).exits(0)
		limit.try(limit.most + 1).exits(2).prints("").says(limit.named)
	}
	locked("--ttl", "999ms").exits(2).says("from 1s")

	peek := &wire.Message{Id: 1, Name: "job", Action: wire.Action_READ, Kind: &wire.Message_Peek{Peek: &wire.Peek{}}}
	for size, answered := range map[int]bool{wire.MaxFrame: true, wire.MaxFrame + 1: false} {
		c, extra := s.talk("alice", 0), &wire.Extra{Body: make([]byte, wire.MaxFrame)}
		frame := c.sign(peek, extra)
		extra.Body = extra.Body[frame.SizeVT()-size:]
		if got := c.send(frame).Reply != nil; got != answered || frame.SizeVT() != size {
			t.Errorf("a message of %d bytes was answered: %v", frame.SizeVT(), got)
		}
	}
}

func TestInitRefusesTooManyNodesBeforeItDialsOrWrites(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	found := func(names ...string) result {
		args := []string{"init", "--recovery", dir + "/recovery.key"}
		for _, name := range names {
			args = append(args, fmt.Sprintf("%s=/ip4/127.0.0.1/tcp/0/p2p/%s", name, transport.PeerID(home.NewKey().Public())))
		}
		return at(t, dir).fails(2, args...)
	}
	var names []string
	for i := range 65 {
		names = append(names, fmt.Sprint("n", i))
	}
	found(names...).says("1 to 64 nodes")
	found(strings.Repeat("n", 65)).says("1 to 64 ASCII")
}

func TestAWritersTimeOutsideTheCalendarSpoilsNoReport(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	c, fence := s.talk("bob", 0), uint64(time.Now().UnixMicro())
	grant := c.ask(&wire.Message{Id: 1, Name: "doc", Action: wire.Action_DELETE, Kind: &wire.Message_Request{Request: &wire.Request{LeaseMs: 60_000, Fence: fence}}}, nil).GetGrant()
	record := history.Sign(s.roster().Notary(), s.key("bob"), &wire.Hist{Name: "doc", Version: 1, Fence: fence, Time: math.MaxInt64})
	store := &wire.Store{Hold: 1, Mark: record.Mark(), Record: record.Signed}
	c.ask(&wire.Message{Id: 2, Name: "doc", Action: wire.Action_DELETE, Kind: &wire.Message_Store{Store: store}}, &wire.Extra{Grant: grant.GetSerial()})
	if versions := s.alice.history("doc"); len(versions) != 1 || !versions[0].Time.IsZero() {
		t.Errorf("the history is %v", versions)
	}
}
