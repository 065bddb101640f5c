package history

import (
	"testing"

	"github.com/quorate/quorate/protocols/wire"
)

// Node 0 shows records that alice, who may write, has signed for it.
func TestAWriterAndALiarCannotUndoOrBreakAChain(t *testing.T) {
	s := newStory(4)
	v1, v2 := s.certified(s.v1.Mark()), s.certified(s.v2.Mark())
	atop := func(r Record, before claim) claim {
		return claim{r.Mark(), &wire.Evidence{Record: r.Signed, Committed: before.evidence.Committed}}
	}
	for name, lie := range map[string]claim{
		"a fence that no node would grant": atop(s.write(s.alice, v2.mark, 1<<62), v2),
		"versions that never were":         atop(s.write(s.alice, markOf(1000, "x", 0), 9), v2),
		"a rival of a committed version":   atop(s.write(s.alice, v1.mark, 9), v1),
		"a rival of an older one":          uncertified(s.write(s.alice, nil, 9)),
		"a sequel to an abandoned version": uncertified(s.write(s.alice, s.abandoned.Mark(), 9)),
		"an older version, endorsed":       {v1.mark.Under(9), &wire.Evidence{Committed: v1.evidence.Committed, Endorsement: s.reproposed(v1.mark.Under(9)).evidence.Endorsement}},
	} {
		reports := s.reports(lie, v1, v2, v2)
		if head := s.judge.Choose(reports[:3]); head != nil {
			t.Errorf("%s: two honest reports and the lie give %s", name, show(head.Mark))
		}
		if head := s.judge.Choose(reports); head == nil || !head.Mark.Same(v2.mark) || !head.Chosen {
			t.Errorf("%s: three honest reports and the lie give %+v", name, head)
		}
	}
}

// It was settled under fence 4, and v2 was written on top. No report has brought that certificate yet.
func TestARecordFromTheFutureIsNotChosenForItsOldCertificate(t *testing.T) {
	s := newStory(4)
	early := s.write(s.alice, nil, 900)
	lie := claim{early.Mark(), &wire.Evidence{Record: early.Signed, Committed: s.certified(early.Mark().Under(4)).evidence.Committed}}
	v2 := uncertified(s.write(s.alice, early.Mark(), 5))
	if head := s.judge.Choose(s.reports(lie, v2, v2)); head != nil && head.Chosen {
		t.Errorf("%s is chosen", show(head.Mark))
	}
}

func TestWhatShowsTheVersionBeforeAHalfDoneWrite(t *testing.T) {
	s := newStory(4)
	v1, v2, void := s.certified(s.v1.Mark()), uncertified(s.v2), Certify(s.v1.Mark(), nil)
	after := func(r Record) claim { return claim{r.Mark(), &wire.Evidence{Record: r.Signed, Committed: void}} }
	for name, c := range map[string]struct {
		claims []claim
		known  *wire.Mark // to the node that is to endorse it
	}{
		"another node's certificate": {[]claim{v2, v1, {}}, nil},
		"the heads of f+1":           {[]claim{v2, uncertified(s.v1), uncertified(s.v1)}, nil},
		"the word of f+1":            {[]claim{after(s.v2), after(s.abandoned), uncertified(s.v1)}, v1.mark},
	} {
		reports := s.reports(c.claims...)
		head := s.judge.Choose(reports)
		if head == nil || !head.Mark.Same(v2.mark) {
			t.Errorf("%s: got %+v", name, head)
			continue
		}
		for i := range reports {
			reports[i].Evidence = nil // a node sees only the grants
		}
		node := s.judge
		node.Known = c.known
		if err := node.CheckSettle(head.Mark, reports, head.Evidence); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
