package e2e

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

type (
	checkpoint struct {
		Origin, Root, Note string
		Size               int64
		Witnesses, Keys    []string
	}
	logCopy struct {
		Owner, Problem string
		OK             bool
		Size, Archived int64
	}
	logEvidence struct {
		Kind, Swarm          string
		First, Last, Records int64
	}
)

func (a actor) checkpoint() checkpoint {
	a.t.Helper()
	return decode[checkpoint](a.ok("audit", "checkpoint", "--json"))[0]
}

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// withLog opens the Raft log of an owner that is stopped, and gives f its shipments.
func (s *swarm) withLog(node string, f func(log *store.RaftLog, shipments []*raft.Log)) {
	s.t.Helper()
	disk, err := store.Open(filepath.Join(s.Home(node), "node", "store"), slog.New(slog.DiscardHandler))
	check(s.t, err)
	defer func() { check(s.t, disk.Close()) }()
	log, err := disk.Raft()
	check(s.t, err)
	last, err := log.LastIndex()
	check(s.t, err)
	var shipments []*raft.Log
	for index := range last {
		l, e := new(raft.Log), new(wire.Entry)
		check(s.t, log.GetLog(index+1, l))
		if l.Type == raft.LogCommand && e.UnmarshalVT(l.Data) == nil && e.Shipment != nil {
			shipments = append(shipments, l)
		}
	}
	f(log, shipments)
}

func TestCheckpointIsCosignedAndProofsVerifyOffline(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("doc", "one")
	s.ctl("kill", "n1") // so n4, which is no owner, must cosign
	c := s.alice.checkpoint()
	if !slices.Equal(c.Witnesses, []string{"n2", "n3", "n4"}) || !strings.HasPrefix(c.Note, fmt.Sprintf("%s\n%d\n%s\n\n— ", c.Origin, c.Size, c.Root)) {
		t.Errorf("the checkpoint is %+v", c)
	}
	var owners []note.Verifier
	for _, key := range c.Keys[:3] {
		v, err := note.NewVerifier(key)
		check(t, err)
		owners = append(owners, v)
	}
	_, err := note.Open([]byte(s.alice.ok("audit", "checkpoint").stdout), note.VerifierList(owners...))
	check(t, err)
	s.alice.run("audit", "verify").exits(69).says("n1")

	s.alice.fails(66, "audit", "prove", "1000000").says("entries 0 to")
	s.alice.fails(2, "audit", "prove", "first")
	s.carol.fails(77, "audit", "checkpoint")
	s.admin.ok("grant", "carol", "audit", "app/")
	s.carol.checkpoint()
	s.carol.fails(77, "audit", "prove", "3")
	s.carol.fails(77, "audit", "verify")
	s.alice.ok("verify", saved(t, s.alice.ok("audit", "prove", "0").stdout))
	proof, id := s.alice.ok("audit", "prove", fmt.Sprint(c.Size-1)).stdout, s.alice.status().Swarm
	s.ctl("down")

	if e := decode[logEvidence](s.bob.ok("verify", saved(t, proof), "--json"))[0]; e.Kind != "proof" || e.First != c.Size-1 || e.Swarm != id {
		t.Errorf("the proof of entry %d shows %+v", c.Size-1, e)
	}
	at(t, t.TempDir()).ok("verify", saved(t, proof)).says("check that " + id)
	up(t, "--nodes", "1").alice.fails(65, "verify", saved(t, proof)).says("this home belongs to swarm")
	s.bob.fails(65, "verify", saved(t, strings.Replace(proof, fmt.Sprintf("\nindex %d\n", c.Size-1), "\nindex 1\n", 1))).says("not number 1")
	s.bob.fails(65, "verify", saved(t, "hello")).says("first line")
	s.bob.fails(66, "verify", "absent")
}

func TestVerifyNamesTheOwnerWhoseLogWasEdited(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("payroll", "one")
	s.alice.put("payroll", "two")
	since := saved(t, s.alice.checkpoint().Note)
	s.alice.ok("audit", "verify", "--since", since).hasRows("OWNER ENTRIES ARCHIVED RESULT", "n1", "n2", "n3")
	s.alice.fails(65, "audit", "verify", "--since", saved(t, "")).says("not a checkpoint")

	s.ctl("kill", "n2")
	s.withLog("n2", func(log *store.RaftLog, shipments []*raft.Log) {
		for _, l := range shipments {
			l.Data = bytes.ReplaceAll(l.Data, []byte("payroll"), []byte("payrill"))
		}
		check(t, log.Rewrite(shipments))
	})
	s.ctl("start", "n2")
	s.ctl("kill", "n3")
	s.withLog("n3", func(log *store.RaftLog, shipments []*raft.Log) { // as if it had been archived
		var e wire.Entry
		check(t, e.UnmarshalVT(shipments[0].Data))
		shipments[0].Data = transparency.Stub(&e, tlog.RecordHash(shipments[0].Data))
		check(t, log.Rewrite(shipments[:1]))
	})
	s.ctl("start", "n3")

	r := s.bob.run("audit", "verify", "--since", since, "--json").exits(65).says("owner n2 fails verification: it was edited", "owner n3 fails", "no admin has archived it")
	if copies := decode[logCopy](r); len(copies) != 3 || !copies[0].OK || copies[1].OK || copies[2].OK {
		t.Errorf("the copies are %+v, and only that of n1 is sound", copies)
	}
}

func TestLogThatWasCutShortIsRefusedByWitnessesAndHomes(t *testing.T) {
	t.Parallel()
	s := up(t, "--owners", "1")
	old, data := filepath.Join(t.TempDir(), "store"), filepath.Join(s.Home("n1"), "node", "store")
	s.ctl("kill", "n1")
	s.withLog("n1", func(*store.RaftLog, []*raft.Log) {}) // closing it trims its sparse files
	check(t, os.CopyFS(old, os.DirFS(data)))
	s.ctl("start", "n1")
	for i := range 20 {
		s.alice.put("doc", fmt.Sprint(i))
		s.alice.checkpoint()
	}
	since := saved(t, s.alice.checkpoint().Note)
	s.ctl("kill", "n1")
	check(t, os.RemoveAll(data))
	check(t, os.CopyFS(data, os.DirFS(old)))
	s.ctl("start", "n1")

	remembering, fresh, verifying := s.alice.start("audit", "checkpoint"), s.admin.start("audit", "checkpoint"), s.bob.start("audit", "verify", "--since", since)
	remembering.wait().exits(65).prints("").says("n1", "cut short")
	fresh.wait().exits(65).prints("").says("n1", "that the witnesses signed")
	verifying.wait().exits(65).says("owner n1 fails verification")
	s.alice.put("doc", "still served")
}

func TestOwnerGetsBackTheEndOfItsLogButNotTheStart(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("doc", "one")
	s.ctl("pause", "n4") // no checkpoint waits for it
	since := saved(t, s.alice.checkpoint().Note)
	s.ctl("resume", "n4")
	s.alice.ok("audit", "verify")
	cut := func(node string, from, to uint64) {
		s.ctl("kill", node)
		s.withLog(node, func(log *store.RaftLog, _ []*raft.Log) { check(t, log.DeleteRange(from, to)) })
	}
	cut("n1", 3, math.MaxUint64)
	s.ctl("start", "n1")
	s.admin.ok("grant", "carol", "read", "doc")
	s.bob.ok("audit", "verify", "--since", since)

	s.admin.ok("audit", "archive", "--before", "0s", "-o", filepath.Join(t.TempDir(), "archive"))
	eventually(t, "n2 has a snapshot", func() bool {
		taken, err := filepath.Glob(filepath.Join(s.Home("n2"), "node", "snapshots", "*[0-9]"))
		check(t, err)
		return len(taken) > 0
	})
	cut("n2", 1, 3)
	at(t, s.Home("n2")).run("node").exits(1).says("audit log was cut at entry 1")
	s.bob.run("audit", "verify", "--since", since).exits(69).says("n2")
}

func TestArchiveEmptiesTheOwnersAndOneThatWasAwayCatchesUp(t *testing.T) {
	t.Parallel()
	s := up(t)
	first, second := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	s.ctl("kill", "n3")
	s.alice.put("old/doc", "one")
	s.admin.ok("grant", "carol", "read", "old/")
	since := s.alice.checkpoint()
	middle := time.Now().Format(time.RFC3339Nano)
	s.alice.put("new/doc", "two")

	s.alice.fails(77, "audit", "archive", "--before", middle, "-o", first).says("only an admin")
	s.admin.fails(2, "audit", "archive", "-o", first)
	s.admin.fails(66, "audit", "archive", "--before", "2020-01-01", "-o", first)
	s.admin.fails(1, "audit", "archive", "--before", middle, "-o", filepath.Join(first, "absent"))
	s.alice.audits([]string{"alice write old/doc v1 ok", "alice write new/doc v1 ok"}, "--op", "write")
	index := fmt.Sprint(decode[struct{ Index uint64 }](s.alice.ok("audit", "log", "--json", "--name", "old/doc"))[0].Index)
	p, err := transparency.OpenProof([]byte(s.alice.ok("audit", "prove", index).stdout))
	if check(t, err); !bytes.Contains(p.Entry, []byte("old/doc")) {
		t.Errorf("entry %s, which the audit log gives for a write, does not hold it", index)
	}
	a := decode[logEvidence](s.admin.ok("audit", "archive", "--before", middle, "-o", first, "--json"))[0]
	if a.First != 0 || a.Last < since.Size-1 || a.Records == 0 || !bytes.Contains(readFile(t, first), []byte("old/doc")) {
		t.Errorf("the archive of at least %d entries is %+v", since.Size, a)
	}
	s.admin.fails(2, "audit", "archive", "--before", "0s", "-o", first).says("another name")
	s.alice.audits([]string{"alice write new/doc v1 ok"}, "--op", "write")
	s.alice.audits(nil, "--name", "old/doc")

	s.ctl("start", "n3")
	s.ctl("kill", "n1") // it restarts from a snapshot, and n3 must vote meanwhile
	s.admin.ok("grant", "carol", "read", "new/")
	s.ctl("start", "n1")
	s.carol.gets("old/doc", "one")
	for _, c := range decode[logCopy](s.bob.ok("audit", "verify", "--json", "--since", saved(t, since.Note))) {
		if !c.OK || c.Archived != a.Last+1 {
			t.Errorf("after archiving up to entry %d: %+v", a.Last, c)
		}
	}
	s.alice.audits([]string{"alice write new/doc v1 ok"}, "--name", "new/doc")
	s.alice.fails(66, "audit", "prove", index).says("archived")
	b := decode[logEvidence](s.admin.ok("audit", "archive", "--before", "0s", "-o", second, "--json"))[0]
	if b.First != a.Last+1 {
		t.Errorf("the second archive starts at %d, and the first ends at %d", b.First, a.Last)
	}
	s.bob.ok("audit", "verify")
	s.ctl("down")

	for _, n := range []string{"n1", "n2", "n3"} {
		s.withLog(n, func(_ *store.RaftLog, shipments []*raft.Log) {
			if len(shipments) > 0 && int64(shipments[0].Index) <= a.Last {
				t.Errorf("%s still has entry %d", n, shipments[0].Index)
			}
		})
	}
	s.bob.ok("verify", second)
	whole := string(readFile(t, first))
	if got := decode[logEvidence](s.bob.ok("verify", first, "--json"))[0]; got != a {
		t.Errorf("the archive %+v verifies as %+v", a, got)
	}
	s.bob.fails(65, "verify", saved(t, strings.Replace(whole, "old/doc", "odd/doc", 1))).says("edited")
	s.bob.fails(65, "verify", saved(t, whole[:len(whole)-1])).says("cut short")
}
