package history

import (
	"testing"

	"github.com/quorate/quorate/protocols/wire"
)

func markOf(version uint64, hash string, fence uint64) *wire.Mark {
	return &wire.Mark{Version: version, Hash: []byte(hash), Fence: fence}
}

func TestAdmissible(t *testing.T) {
	v1, v2, v3 := markOf(1, "a", 3), markOf(2, "b", 5), markOf(3, "c", 5)
	o := &wire.Object{Head: v3, Committed: v2}
	for name, tc := range map[string]struct {
		o            *wire.Object
		mark, before *wire.Mark
		ok           bool
	}{
		"the first version":                 {nil, v1, nil, true},
		"the next, under the same fence":    {o, markOf(4, "d", 5), v3, true},
		"a rival of an uncommitted head":    {o, markOf(3, "x", 6), v2, true},
		"the committed version, settled":    {o, v2.Under(6), v1, true},
		"a rival under the same fence":      {o, markOf(3, "x", 5), v2, false},
		"the next, under an older fence":    {o, markOf(4, "d", 4), v3, false},
		"a rollback":                        {o, v1.Under(6), nil, false},
		"a rival of the committed version":  {o, markOf(2, "x", 6), v1, false},
		"a version that extends that rival": {o, markOf(3, "y", 6), markOf(2, "x", 0), false},
	} {
		if err := Admissible(tc.o, tc.mark, tc.before); (err == nil) != tc.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLearnOnlyMovesForwardAndLeavesTheHead(t *testing.T) {
	head := markOf(2, "b", 7)
	o := Adopt(nil, head, &wire.Copy{Record: &wire.Signed{}}, []byte("endorsement"))
	for _, step := range []struct {
		mark           *wire.Mark
		news, endorsed bool
	}{
		{markOf(1, "a", 3), true, true},
		{markOf(1, "a", 3), false, true},
		{head.Under(5), true, true},
		{markOf(1, "a", 4), false, true},
		{head, true, false},
		{head.Under(6), false, false},
		{markOf(3, "c", 8), true, false},
	} {
		before := string(wire.Encode(o))
		next, news := Learn(o, step.mark, []byte(show(step.mark)))
		e := EvidenceOf(next)
		if news != step.news || news && !next.Committed.Same(step.mark) || !news && next != o || string(e.Committed) != show(next.Committed) {
			t.Fatalf("%s: news = %v, leaving %v", show(step.mark), news, next)
		}
		if !next.Head.Same(head) || e.Record == nil || (e.Endorsement != nil) != step.endorsed || string(wire.Encode(o)) != before {
			t.Fatalf("%s turns %v into %v", show(step.mark), o, next)
		}
		o = next
	}
	if next := Adopt(o, markOf(4, "d", 8), nil, nil); !next.Committed.Same(o.Committed) || next.Certificate == nil || !o.Head.Same(head) {
		t.Errorf("a new head turns %v into %v", o, next)
	}
}
