package verdict

import (
	"slices"
	"testing"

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
	a := NewAuditor(swarm.Roster, checker, 0, nil, nil)
	a.Read(0, 1, &wire.Shipment{Batches: []*wire.Batch{seal(slices.Repeat([][]byte{tick}, maxUnfinished+1))}})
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
