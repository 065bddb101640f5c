package history

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// A story is what happened to the object: v1 was committed, a writer died with
// abandoned on one node, and the next holder wrote v2 in its place.
type story struct {
	*world
	v1, abandoned, v2 Record
}

func newStory(nodes int) story {
	w := newWorld(nodes)
	v1 := w.write(w.alice, nil, 3)
	return story{w, v1, w.write(w.alice, v1.Mark(), 4), w.write(w.alice, v1.Mark(), 5)}
}

// lies are heads above v2 that a node can make up without the help of a writer.
func (s story) lies() map[string]claim {
	lifted := s.abandoned.Mark().Under(9)
	forged := s.write(s.alice, s.v2.Mark(), 9)
	forged.Signed.Signature = s.v2.Signed.Signature
	forged.Hash = HashOf(forged.Signed)
	alone := func(reply *wire.Reply) []byte { return Certify(lifted, []*wire.Receipt{s.say(0, reply).Receipt}) }
	return map[string]claim{
		"no evidence":                       {markOf(9, "x", 9), nil},
		"nothing, under a high fence":       {markOf(0, "", 9), nil},
		"an abandoned record, lifted":       {lifted, uncertified(s.abandoned).evidence},
		"an old certified version, lifted":  {s.v1.Mark().Under(9), s.certified(s.v1.Mark()).evidence},
		"another version's endorsement":     {lifted, s.reproposed(s.v1.Mark().Under(4)).evidence},
		"its own word as a certificate":     {lifted, &wire.Evidence{Committed: alone(stored(lifted)), Endorsement: alone(endorsed(lifted))}},
		"a forged signature":                uncertified(forged),
		"a record by one who may not write": uncertified(s.write(s.bob, s.v2.Mark(), 9)),
	}
}

// checkCertificate fails unless whatever certificate the head offers proves it.
func (s story) checkCertificate(t rapid.TB, head *Head) {
	t.Helper()
	certificate := head.Certificate()
	if certificate == nil && (!head.Chosen || head.Mark.GetVersion() == 0) {
		return
	}
	if mark, err := Committed(s.judge.Checker, object, certificate); err != nil || !head.Chosen || !mark.SameVersion(head.Mark) {
		t.Errorf("the certificate of %s proves %s, %v", show(head.Mark), show(mark), err)
	}
}

func TestChoose(t *testing.T) {
	s := newStory(4)
	nothing, v1, v2, abandoned := claim{}, s.certified(s.v1.Mark()), uncertified(s.v2), uncertified(s.abandoned)
	revoked := uncertified(s.write(s.bob, s.v1.Mark(), 5))
	settling, settlingNothing := s.reproposed(s.v1.Mark().Under(6)), s.reproposed(markOf(0, "", 6))
	for name, tc := range map[string]struct {
		claims []claim
		want   *wire.Mark
		chosen bool
		behind quorum.Set
	}{
		"never written":                    {[]claim{nothing, nothing, nothing}, nil, true, 0},
		"a quorum agrees":                  {[]claim{v2, v1, v2, v2}, v2.mark, true, 0b0010},
		"one node has the certificate":     {[]claim{v2, v1, s.certified(v2.mark)}, v2.mark, true, 0b010},
		"the writer died":                  {[]claim{v1, v2, v1}, v2.mark, false, 0b101},
		"the higher fence wins":            {[]claim{abandoned, v1, v2}, v2.mark, false, 0b011},
		"even over a higher version":       {[]claim{abandoned, settling, uncertified(s.v1)}, settling.mark, false, 0b001},
		"certified under an earlier fence": {[]claim{abandoned, settling, v1}, settling.mark, true, 0b001},
		"f+1 vouch for a former writer":    {[]claim{revoked, v1, revoked}, revoked.mark, false, 0b010},
		"half settled as never written":    {[]claim{settlingNothing, nothing, uncertified(s.v1)}, settlingNothing.mark, true, 0b100},
	} {
		t.Run(name, func(t *testing.T) {
			head := s.judge.Choose(s.reports(tc.claims...))
			if head == nil {
				t.Fatal("no head")
			}
			if !head.Mark.Same(tc.want) || head.Chosen != tc.chosen || head.Behind != tc.behind || head.With != quorum.First(len(tc.claims))&^tc.behind {
				t.Errorf("%s, chosen %v, with %04b, behind %04b", show(head.Mark), head.Chosen, head.With, head.Behind)
			}
			s.checkCertificate(t, head)
		})
	}
	if head := s.judge.Choose(s.reports(v1, v1)); head != nil {
		t.Errorf("two reports of four give %s", show(head.Mark))
	}
}

func TestALieIsSetAside(t *testing.T) {
	s := newStory(4)
	v1, v2 := s.certified(s.v1.Mark()), uncertified(s.v2)
	for name, lie := range s.lies() {
		t.Run(name, func(t *testing.T) {
			reports := s.reports(lie, v2, v1, v2)
			if head := s.judge.Choose(reports[:3]); head != nil {
				t.Errorf("two honest reports and the lie give %s", show(head.Mark))
			}
			if head := s.judge.Choose(reports); head == nil || !head.Mark.Same(v2.mark) || len(head.Receipts) != 3 {
				t.Errorf("three honest reports and the lie give %+v", head)
			}
			if s.judge.CheckSettle(lie.mark, reports[:3], lie.evidence) == nil {
				t.Error("the lie may be settled")
			}
			if last, _ := s.judge.Last(reports); !last.Same(v1.mark) {
				t.Errorf("the last version is %s", show(last))
			}
		})
	}
}

func TestCheckSettleTakesOnlyTheHighestHead(t *testing.T) {
	s := newStory(4)
	v1, v2, abandoned := s.certified(s.v1.Mark()), uncertified(s.v2), uncertified(s.abandoned)
	reports := s.reports(v1, abandoned, v2)
	for name, tc := range map[string]struct {
		claim
		ok bool
	}{
		"the highest":             {v2, true},
		"the highest, unbacked":   {claim{v2.mark, abandoned.evidence}, false},
		"an undo":                 {v1, false},
		"an undo of everything":   {claim{}, false},
		"a lower rival":           {abandoned, false},
		"one that no node stored": {uncertified(s.write(s.alice, v2.mark, 5)), false},
	} {
		if err := s.judge.CheckSettle(tc.mark.Under(7), reports, tc.evidence); (err == nil) != tc.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLast(t *testing.T) {
	s := newStory(4)
	v1, v2 := s.certified(s.v1.Mark()), uncertified(s.v2)
	for name, tc := range map[string]struct {
		claims  []claim
		want    *wire.Mark
		pending bool
	}{
		"never written":            {[]claim{{}, {}, {}}, nil, false},
		"a first write, half done": {[]claim{{}, uncertified(s.v1), {}}, nil, true},
		"agreed":                   {[]claim{v2, v2, v2}, v2.mark, false},
		"certified on one node":    {[]claim{v1, s.certified(v2.mark), v1}, v2.mark, false},
		"a later write, half done": {[]claim{v2, v1, v2}, v1.mark, true},
		"a liar's old certificate": {[]claim{s.certified(v2.mark), v2, {markOf(9, "x", 9), v1.evidence}}, v2.mark, true},
	} {
		if last, pending := s.judge.Last(s.reports(tc.claims...)); !last.Same(tc.want) || pending != tc.pending {
			t.Errorf("%s: %s, pending %v", name, show(last), pending)
		}
	}
}

// A quorum stored v2, the f liars among them. Perhaps its author has since lost her ticket.
func TestLiarsCannotUndoAChosenVersion(t *testing.T) {
	for _, nodes := range []int{4, 5, 7} {
		s := newStory(nodes)
		system := s.Roster.Quorums().Old
		ahead := []claim{uncertified(s.v2), s.certified(s.v2.Mark())}
		behind := []claim{{}, s.certified(s.v1.Mark()), uncertified(s.abandoned)}
		lies := append(slices.Clone(behind), claim{s.v2.Mark(), nil})
		for _, lie := range s.lies() {
			lies = append(lies, lie)
		}
		slices.SortFunc(lies, func(a, b claim) int {
			return slices.Compare(append(wire.Encode(a.mark), wire.Encode(a.evidence)...), append(wire.Encode(b.mark), wire.Encode(b.evidence)...))
		})
		s.Change(&wire.Change{Kind: &wire.Change_RemoveUser{RemoveUser: "alice"}})

		rapid.Check(t, func(t *rapid.T) {
			judge := s.judge
			revoked := rapid.Bool().Draw(t, "revoked")
			if revoked {
				judge.Roster = s.Roster
			}
			draw := func(from []claim, count int) []claim {
				return rapid.SliceOfN(rapid.SampledFrom(from), count, count).Draw(t, "claims")
			}
			claims := slices.Concat(draw(lies, system.F()), draw(ahead, system.Q()-system.F()), draw(behind, nodes-system.Q()))
			reports := rapid.Permutation(s.reports(claims...)).Draw(t, "arrival")
			for heard := system.Q(); heard <= nodes; heard++ {
				head := judge.Choose(reports[:heard])
				if head == nil && heard < nodes {
					continue
				}
				if head == nil || !head.Mark.Same(s.v2.Mark()) {
					t.Fatalf("%d of %d reports give %+v", heard, nodes, head)
				}
				s.checkCertificate(t, head)
				shown := slices.DeleteFunc(slices.Clone(reports), func(r Report) bool { return !slices.Contains(head.Receipts, r.Receipt) })
				if err := judge.CheckSettle(head.Mark, shown, head.Evidence); err != nil || len(shown) < system.Q() {
					t.Fatalf("the head's %d receipts do not let it be settled: %v", len(shown), err)
				}
				for _, c := range claims {
					if !c.mark.SameVersion(head.Mark) && judge.CheckSettle(c.mark, reports[:heard], c.evidence) == nil {
						t.Fatalf("%s may be settled over it", show(c.mark))
					}
				}
			}
		})
	}
}
