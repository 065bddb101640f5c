package verdict

import (
	"bytes"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/access/accesstest"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/vclock"
	"github.com/quorate/quorate/protocols/wire"
)

var (
	swarm   = rostertest.New(receipt.Ed25519{}, 4)
	alice   = swarm.AddUser("alice", roster.AllRights, "*")
	checker = journal.NewChecker(swarm.Roster)
)

// honestJournal has n1 serve pairs of rivals, and returns each batch's records.
func honestJournal(pairs int) (batches [][][]byte) {
	r, now := swarm.Roster, vclock.Instant{Mono: time.Hour, Wall: 1e15}
	config := access.Config{Roster: r, Checker: checker, Share: swarm.Shares[0], Disk: accesstest.NewDisk(), Rand: rand.Reader}
	core, _ := access.Start(config, now, "boot", access.Stored{Past: lock.NewPast(nil)})
	sender, writer := journal.NewSender(r.Notary(), alice, alice.Public()), journal.NewWriter(r.Notary(), swarm.Nodes[0], 0, 1)
	flush := func() {
		out := core.Take()
		sealed, _ := out.Seal(writer, now.Wall)
		batches = append(batches, sealed[0].Batch.Records)
	}
	flush()
	for i := range uint64(4 * pairs) {
		m := &wire.Message{Id: i/4*2 + i%2, Name: "x", Action: wire.Action_LOCK, Kind: &wire.Message_Request{Request: &wire.Request{LeaseMs: 1000, Fence: i + 1}}}
		if i%4 >= 2 {
			m.Kind = &wire.Message_Release{Release: &wire.Release{Entered: true}}
		}
		sender.Wrap([]journal.Outgoing{{To: quorum.Only(0), Message: m}}, func(_ quorum.Node, frame *wire.ClientFrame) {
			core.Receive(now, access.Client{Session: journal.SessionOf(alice.Public(), alice.Public()), Key: alice.Public()}, frame.Envelope, []journal.Incoming{{Message: m}})
		})
		flush()
	}
	return batches
}

func sealAll(batches [][][]byte) (sealed []*wire.Batch) {
	writer := journal.NewWriter(swarm.Roster.Notary(), swarm.Nodes[0], 0, 1)
	for _, records := range batches {
		sealed = append(sealed, writer.Seal(records, 1, 1, 1, false).Batch)
	}
	return sealed
}

// judge audits batches, with a new auditor for each, and checks every verdict as a file.
func judge(t testing.TB, batches []*wire.Batch) (kinds []Kind, size int) {
	var runs []*wire.Run
	for _, batch := range batches {
		a := NewAuditor(swarm.Roster, checker, 0, runs, func(uint64, *wire.Position) *wire.Batch { return batch })
		for _, v := range a.Read(0, 0, &wire.Shipment{Batches: []*wire.Batch{batch}}) {
			file := File(swarm.Roster, v)
			_, f, err := Open(receipt.Ed25519{}, file)
			if err != nil || f.Node != 0 {
				t.Fatalf("the verdict gives %v, %v", f, err)
			}
			kinds, size = append(kinds, f.Kind), len(file)
		}
		runs = a.Runs()
	}
	return kinds, size
}

func edit(records [][]byte, i int, change func(*wire.Record)) [][]byte {
	var r wire.Record
	if err := r.UnmarshalVT(records[i]); err != nil {
		panic(err)
	}
	change(&r)
	return slices.Replace(slices.Clone(records), i, i+1, wire.Encode(&r))
}

func TestALateLieMakesASmallVerdict(t *testing.T) {
	honest := honestJournal(40)
	if kinds, _ := judge(t, sealAll(honest)); kinds != nil {
		t.Fatalf("an honest journal is convicted of %v", kinds)
	}
	whole := (&wire.Shipment{Batches: sealAll(honest)}).SizeVT()
	granted, waited, released := len(honest)-4, len(honest)-3, len(honest)-2
	anchored := slices.IndexFunc(honest, func(records [][]byte) bool { return len(records[len(records)-1]) == 34 })
	for name, c := range map[string]struct {
		batch int
		lie   func([][]byte) [][]byte
		want  Kind
	}{
		"a number that skips": {granted, func(r [][]byte) [][]byte {
			return edit(r, 1, func(r *wire.Record) { r.GetReply().GetGrant().WriteNumber++ })
		}, WrongNumber},
		"a grant beside another": {waited, func(r [][]byte) [][]byte {
			return edit(r, 1, func(r *wire.Record) { r.GetReply().Kind = &wire.Reply_Grant{Grant: &wire.Grant{}} })
		}, DoubleGrant},
		"a wait for nobody": {granted, func(r [][]byte) [][]byte {
			return edit(r, 1, func(r *wire.Record) { r.GetReply().Kind = &wire.Reply_Wait{Wait: &wire.Wait{}} })
		}, FalseBusy},
		"a release that the user never signed": {released, func(r [][]byte) [][]byte {
			return edit(r, 0, func(r *wire.Record) { r.GetEnvelope().Seq++ })
		}, FalseRecord},
		"an end with no release": {released, func(r [][]byte) [][]byte {
			return edit(r, 0, func(r *wire.Record) { r.Kind = &wire.Record_Tick{Tick: &wire.Tick{}} })
		}, FalseRecord},
		"a false state": {anchored, func(r [][]byte) [][]byte {
			return edit(r, len(r)-1, func(r *wire.Record) { r.GetState()[0]++ })
		}, FalseRecord},
		"no state": {anchored, func(r [][]byte) [][]byte { return r[:len(r)-1] }, FalseRecord},
	} {
		lying := slices.Clone(honest[:c.batch+1])
		lying[c.batch] = c.lie(lying[c.batch])
		if kinds, size := judge(t, sealAll(lying)); !slices.Equal(kinds, []Kind{c.want}) || size > whole/2 {
			t.Errorf("%s: got %v in %d bytes, of a journal of %d; want %s", name, kinds, size, whole, c.want)
		}
	}
}

func TestTwoJournals(t *testing.T) {
	honest := honestJournal(1)
	told, shipped := sealAll(honest), sealAll(append(honest[:1:1], [][]byte{wire.Encode(&wire.Record{Kind: &wire.Record_Tick{Tick: &wire.Tick{}}})}))
	for _, reportFirst := range []bool{true, false} {
		a := NewAuditor(swarm.Roster, checker, 0, nil, nil)
		var verdicts []*wire.Verdict
		if reportFirst {
			verdicts = a.Report(0, "alice", told[1].Head)
		}
		verdicts = append(verdicts, a.Read(0, 1, &wire.Shipment{Batches: shipped})...)
		verdicts = append(verdicts, a.Report(0, "alice", told[1].Head)...)
		if len(verdicts) != 1 {
			t.Fatalf("got %d verdicts", len(verdicts))
		}
		if f, err := Check(swarm.Roster, checker, verdicts[0]); err != nil || f.Kind != DenyGrant {
			t.Errorf("got %v, %v", f, err)
		}
	}
}

func TestWhatIsOnlySuspect(t *testing.T) {
	batches := sealAll(honestJournal(1))
	a := NewAuditor(swarm.Roster, checker, 0, nil, nil)
	a.Report(0, "alice", batches[4].Head)
	verdicts := a.Read(0, 1, &wire.Shipment{Batches: batches[:1]})
	if got := a.Suspicions(time.Minute); len(got) != 0 {
		t.Errorf("while the log stands still, got %v", got)
	}
	verdicts = append(verdicts, a.Read(time.Minute, 2, &wire.Shipment{Batches: batches[2:3]})...)
	if got := a.Suspicions(time.Minute); len(verdicts) != 0 || len(got) != 2 || got[0].Cause != wire.Suspicion_WITHHELD || got[1].Cause != wire.Suspicion_UNAUDITABLE {
		t.Errorf("a gap and a missing batch give %d verdicts and %v", len(verdicts), got)
	}
}

func TestEveryNodeHasAnHonestAuditor(t *testing.T) {
	for _, nodes := range []int{1, 2, 4, 7} {
		r := rostertest.New(receipt.Ed25519{}, nodes).Roster
		for n := range r.Quorums().All().Nodes() {
			if got := Auditors(r, n); got&^r.Owners() != 0 || got.Len() != max(1, r.Quorums().F()) || got.Has(n) && nodes > 1 {
				t.Errorf("of %d nodes, %v audit node %d", nodes, r.NodeNames(got), n)
			}
		}
	}
}

// FuzzOpen shows that no file convicts a node that signed only an honest journal.
func FuzzOpen(f *testing.F) {
	batches := sealAll(honestJournal(2))
	f.Add(File(swarm.Roster, &wire.Verdict{Evidence: &wire.Verdict_Run{Run: &wire.Run{Batches: batches}}}))
	f.Add(File(swarm.Roster, fork(batches[1].Head, batches[2].Head)))
	f.Add(File(swarm.Roster, pair(journal.ReceiptOf(batches[1], 1), journal.ReceiptOf(batches[5], 1))))
	f.Add(File(swarm.Roster, FalseProof(&wire.Given{Receipt: journal.ReceiptOf(batches[1], 1)}, nil)))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, finding, err := Open(receipt.Ed25519{}, file); err == nil {
			t.Errorf("the node is convicted: it %s", finding.Lie)
		}
	})
}

// FuzzAuditor has the node sign any record in the place of a true one. Judge checks
// that whatever verdict follows holds.
func FuzzAuditor(f *testing.F) {
	honest := honestJournal(1)
	for i, records := range honest {
		for j, record := range records {
			f.Add(uint8(i), uint8(j), record)
			f.Add(uint8(j), uint8(i), record)
		}
	}
	f.Fuzz(func(t *testing.T, batch, index uint8, record []byte) {
		lying := slices.Clone(honest)
		records := slices.Clone(lying[int(batch)%len(lying)])
		same := bytes.Equal(records[int(index)%len(records)], record)
		records[int(index)%len(records)], lying[int(batch)%len(lying)] = record, records
		if kinds, _ := judge(t, sealAll(lying)); same && kinds != nil {
			t.Errorf("the true journal is convicted of %v", kinds)
		}
	})
}
