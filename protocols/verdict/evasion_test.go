package verdict

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

var tick = wire.Encode(&wire.Record{Kind: &wire.Record_Tick{Tick: &wire.Tick{}}})

func suspects(a *Auditor, cause wire.Suspicion_Cause) bool {
	return slices.ContainsFunc(a.Suspicions(0), func(s *wire.Suspicion) bool { return s.Cause == cause })
}

func TestAJournalThatNeverFinishesAnInput(t *testing.T) {
	seal := func(records [][]byte) *wire.Batch {
		return journal.NewWriter(swarm.Roster.Notary(), swarm.Nodes[0], 0, 1).Seal(records, 1, 1, 1, true).Batch
	}
	if kinds, _ := judge(t, []*wire.Batch{seal(honestJournal(0)[0])}); !slices.Equal(kinds, []Kind{FalseRecord}) {
		t.Errorf("a small unfinished batch gives %v", kinds)
	}
	padded := new(wire.Batch)
	unknownField := protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, journal.FullBatch))
	if err := padded.UnmarshalVT(append(wire.Encode(seal(honestJournal(0)[0])), unknownField...)); err != nil {
		t.Fatal(err)
	}
	if verdicts := NewAuditor(swarm.Roster, checker, 0, nil, nil).Read(0, 1, &wire.Shipment{Batches: []*wire.Batch{padded}}); len(verdicts) != 1 {
		t.Errorf("padding that nobody signed gives %d verdicts", len(verdicts))
	}
	a := NewAuditor(swarm.Roster, checker, 0, nil, nil)
	a.Read(0, 1, &wire.Shipment{Batches: []*wire.Batch{seal(slices.Repeat([][]byte{wire.Encode(&wire.Record{Kind: &wire.Record_Left{Left: make([]byte, 1<<10)}})}, 1<<10))}})
	if len(a.Suspicions(withheldAfter/2)) != 0 || len(a.Suspicions(2*withheldAfter)) != 1 {
		t.Error("a full batch whose input never ends is suspect too soon, or never")
	}
	a = NewAuditor(swarm.Roster, checker, 0, nil, nil)
	a.Read(0, 1, &wire.Shipment{Batches: []*wire.Batch{seal(slices.Repeat([][]byte{tick}, 2*maxUnfinished+1))}})
	if !suspects(a, wire.Suspicion_UNAUDITABLE) || len(a.Runs()) != 0 {
		t.Error("a flood of tiny records is kept, or raises no suspicion")
	}
}

func TestALowerAcknowledgementDoesNotExcuseStaleData(t *testing.T) {
	reply := func(r *wire.Reply) []byte { return wire.Encode(&wire.Record{Kind: &wire.Record_Reply{Reply: r}}) }
	old := &wire.Mark{Version: 4, Fence: 1}
	kinds, _ := judge(t, sealAll([][][]byte{append(honestJournal(0)[0], tick,
		reply(&wire.Reply{Name: "x", Kind: &wire.Reply_Stored{Stored: &wire.Mark{Version: 5, Fence: 1}}}),
		reply(&wire.Reply{Name: "x", Kind: &wire.Reply_Stored{Stored: old}}),
		reply(&wire.Reply{Name: "x", Kind: &wire.Reply_Peeked{Peeked: old}}),
	)}))
	if !slices.Equal(kinds, []Kind{StaleData}) {
		t.Errorf("got %v", kinds)
	}
}

func TestARequestFromAMadeUpUserIsSuspect(t *testing.T) {
	for users, suspect := range map[*rostertest.Swarm]bool{swarm: false, rostertest.New(receipt.Ed25519{}, 4): true} {
		a := NewAuditor(users.Roster, checker, 0, nil, nil)
		a.Read(0, 1, &wire.Shipment{Batches: sealAll(honestJournal(1))})
		if suspects(a, wire.Suspicion_STRANGER) != suspect {
			t.Errorf("with %d users, the suspicions are %v", len(users.Roster.Users()), a.Suspicions(0))
		}
	}
}

func TestAForkPastTheAuditorsMemoryIsSuspect(t *testing.T) {
	told := sealAll(honestJournal(1))
	shipped := sealAll(append(honestJournal(0), slices.Repeat([][][]byte{{tick}}, longAgo+2)...))
	a := NewAuditor(swarm.Roster, checker, 0, nil, nil)
	a.Read(0, 1, &wire.Shipment{Batches: shipped[:1]})
	a.Read(0, 2, &wire.Shipment{Batches: shipped[len(shipped)-1:]})
	if a.Report(0, "alice", told[1].Head); !suspects(a, wire.Suspicion_WITHHELD) {
		t.Errorf("the suspicions are %v", a.Suspicions(0))
	}
}

func TestAForgerCrowdsOutNobody(t *testing.T) {
	honest := honestJournal(1)
	told, shipped := sealAll(honest), sealAll(append(honest[:1:1], [][]byte{tick}))
	a := NewAuditor(swarm.Roster, checker, 0, nil, nil)
	a.Report(0, "alice", told[1].Head)
	for range 2 * maxReports {
		a.Report(0, "a forger", &wire.Signed{Body: wire.Encode(&wire.Head{Incarnation: 1, Seq: 1})})
	}
	verdicts := a.Read(0, 1, &wire.Shipment{Batches: shipped})
	if forger := a.reporters["a forger"]; len(verdicts) != 1 || forger.banned == 0 || len(forger.waiting) != 0 {
		t.Errorf("there are %d verdicts, and the forger is banned until %v with %d reports", len(verdicts), forger.banned, len(forger.waiting))
	}
}

// spoiler spoils its second signature.
type spoiler struct {
	receipt.Ed25519
	count int
}

func (s *spoiler) Sign(key receipt.Key, message []byte) []byte {
	signature := s.Ed25519.Sign(key, message)
	if s.count++; s.count == 2 {
		signature[0] ^= 1
	}
	return signature
}

func TestALieUnderASpoiltSignatureIsSuspect(t *testing.T) {
	lying := honestJournal(2)
	lying[1] = edit(lying[1], 1, func(r *wire.Record) { r.GetReply().GetGrant().WriteNumber++ })
	w := journal.NewWriter(receipt.Notary{Scheme: &spoiler{}, Swarm: swarm.Roster.Swarm()}, swarm.Nodes[0], 0, 1)
	var shipment wire.Shipment
	for _, records := range lying {
		shipment.Batches = append(shipment.Batches, w.Seal(records, 1, 1, 1, false).Batch)
	}
	a := NewAuditor(swarm.Roster, checker, 0, nil, nil)
	if verdicts := a.Read(0, 1, &shipment); len(verdicts) != 0 || !suspects(a, wire.Suspicion_UNAUDITABLE) {
		t.Errorf("there are %d verdicts, and the suspicions are %v", len(verdicts), a.Suspicions(0))
	}
}
