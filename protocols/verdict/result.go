package verdict

import (
	"bytes"
	"fmt"

	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Outvoted returns the verdict on the provider that answered first in a dispute, or nil
// if the other answers do not convict it.
func Outvoted(r *roster.Roster, d *wire.Dispute) *wire.Verdict {
	if _, err := checkOutvoted(r, d); err != nil {
		return nil
	}
	return &wire.Verdict{Evidence: &wire.Verdict_Outvoted{Outvoted: d}}
}

// Lapsed reports whether a verdict file that holds under its own charter rests on
// witnesses who are too few under a later roster: they have retired, or more may now lie.
// They could have signed since, to frame an honest provider.
func Lapsed(r *roster.Roster, file []byte) bool {
	var v wire.Verdict
	return v.UnmarshalVT(bytes.TrimPrefix(file, []byte(Header))) == nil && v.GetOutvoted() != nil && Outvoted(r, v.GetOutvoted()) == nil
}

// checkOutvoted takes the number of liars and the providers from a definition that the
// accused itself signed. One more than that many include an honest one, and honest
// providers with one engine never differ.
func checkOutvoted(r *roster.Roster, d *wire.Dispute) (Finding, error) {
	f, answers, err := attest.OpenDispute(r, d)
	if err != nil {
		return Finding{}, err
	}
	accused := answers[0]
	var against quorum.Set
	for _, a := range answers[1:] {
		if a.Work.Engine == accused.Work.Engine && bytes.Equal(a.Output, answers[1].Output) && !bytes.Equal(a.Output, accused.Output) {
			against |= quorum.Only(a.Node())
		}
	}
	// Where no liar is allowed for, it is one word against another.
	if against &= r.Quorums().All(); f.Liars == 0 || against.Len() <= max(f.Liars, r.Quorums().F()) {
		return Finding{}, errNothing
	}
	return Finding{Node: accused.Node(), Kind: BadResult, Wall: accused.Work.Wall, Witnesses: against, Lie: fmt.Sprintf(
		"signed a false result of the function %q: %d other providers signed another for the same input, and at most %d may lie", f.Name, against.Len(), f.Liars)}, nil
}
