package attest

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// MaxReport is the size of the largest signed report.
	MaxReport = 256 << 10
	// maxProofs leaves room in a report for one more dispute, and for every pair's counts.
	maxProofs = MaxReport / 2
	// maxCount keeps a user's counts from making the sums wrap.
	maxCount = 1 << 60
	// remembered is how many runs of a function are kept from counting twice.
	remembered = 256

	reportPurpose receipt.Purpose = "run report"
)

// Tally returns the graph that the run has so far for a stage.
func (p *Portal) Tally(stage int) *wire.Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stages[stage]
	function := s.Digest()
	return &wire.Tally{Name: s.Name, Function: function[:], Runs: 1, Records: s.records, Disputed: s.disputed, Pairs: listPairs(s.pairs)}
}

func listPairs(pairs map[pair]*Edge) (list []*wire.Comparisons) {
	for both, e := range pairs {
		list = append(list, &wire.Comparisons{One: uint32(both.one), Other: uint32(both.other), Agreed: e.Agreed, Differed: e.Differed})
	}
	slices.SortFunc(list, func(a, b *wire.Comparisons) int {
		return cmp.Or(cmp.Compare(a.One, b.One), cmp.Compare(a.Other, b.Other))
	})
	return list
}

func pairIn(c *wire.Comparisons) pair { return pairOf(quorum.Node(c.One), quorum.Node(c.Other)) }

// Report returns the user's signed account of a stage, for the owners' log. The run must be over.
func (p *Portal) Report(r *roster.Roster, user receipt.Key, stage int, wall int64) (*wire.Signed, error) {
	s, tally, key := p.stages[stage], p.Tally(stage), user.Public()
	proved, err := provedPairs(r, s.Function, s.disputes)
	if err != nil {
		return nil, err
	}
	tally.Latest = []uint64{p.config.Rand.Uint64()}
	tally.Pairs = slices.DeleteFunc(tally.Pairs, func(c *wire.Comparisons) bool { return c.Differed > 0 && !proved[pairIn(c)] })
	body := wire.Encode(&wire.RunReport{User: key[:], Time: wall, Tally: tally, Disputes: s.disputes})
	return &wire.Signed{Body: body, Signature: r.Notary().Sign(user, reportPurpose, body)}, nil
}

func provedPairs(r *roster.Roster, f *roster.Function, disputes []*wire.Dispute) (map[pair]bool, error) {
	proved := map[pair]bool{}
	for _, d := range disputes {
		about, answers, err := OpenDispute(r, d)
		if err != nil {
			return nil, err
		}
		if about.Digest() != f.Digest() {
			return nil, errors.New("a dispute is about another function")
		}
		for i, a := range answers {
			for _, b := range answers[:i] {
				if !bytes.Equal(a.Output, b.Output) {
					proved[pairOf(a.Node(), b.Node())] = true
				}
			}
		}
	}
	return proved, nil
}

// OpenReport checks a report, and returns its author and its tally. The counts are the
// user's word, but that two providers ever differed takes their own signatures. So no
// user can push an honest provider out of the honest ones' clique.
func OpenReport(r *roster.Roster, signed *wire.Signed) (*roster.User, *wire.Tally, error) {
	var report wire.RunReport
	if signed.SizeVT() > MaxReport || report.UnmarshalVT(signed.GetBody()) != nil || len(report.Tally.GetLatest()) != 1 || report.Tally.Disputed > report.Tally.Records {
		return nil, nil, errors.New("the report is malformed")
	}
	key, _ := receipt.ParsePublicKey(report.User)
	if r.User(key) == nil || !r.Notary().Verify(key, reportPurpose, signed.Body, signed.Signature) {
		return nil, nil, errors.New("the report is not signed by a user")
	}
	f := current(r, report.Tally)
	if f == nil {
		return nil, nil, errors.New("the report is about a function that the roster does not have")
	}
	proved, err := provedPairs(r, f, report.Disputes)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range report.Tally.Pairs {
		if both := pairIn(c); !both.within(f.Providers) || c.Differed > 0 && !proved[both] {
			return nil, nil, errors.New("the report has a pair that are not providers, or a disagreement without proof")
		}
	}
	return r.User(key), report.Tally, nil
}

func (p pair) within(nodes quorum.Set) bool {
	return p.one != p.other && nodes.Has(p.one) && nodes.Has(p.other)
}

// current returns the function that a tally is about, unless it was removed or redefined.
func current(r *roster.Roster, t *wire.Tally) *roster.Function {
	if f := r.Function(t.Name); f != nil {
		if digest := f.Digest(); bytes.Equal(digest[:], t.Function) {
			return f
		}
	}
	return nil
}

// Ledger adds up the reports in the owners' log. It replaces tallies and never changes
// one, so they may be shared. The zero value is empty.
type Ledger struct{ tallies map[string]*wire.Tally }

// RestoreLedger undoes [Ledger.Tallies].
func RestoreLedger(tallies []*wire.Tally) Ledger {
	l := Ledger{map[string]*wire.Tally{}}
	for _, t := range tallies {
		l.tallies[t.Name] = t
	}
	return l
}

// Add checks a report and counts it, unless it has just done so.
func (l *Ledger) Add(r *roster.Roster, report *wire.Signed) error {
	_, t, err := OpenReport(r, report)
	if err != nil {
		return err
	}
	*l = RestoreLedger(l.Tallies(r))
	before := cmp.Or(l.tallies[t.Name], new(wire.Tally))
	if t.Runs = 1; !slices.Contains(before.Latest, t.Latest[0]) {
		sum := Combine(before, t)
		sum.Name, sum.Function = t.Name, t.Function
		sum.Latest = slices.Concat(t.Latest, before.Latest[:min(len(before.Latest), remembered-1)])
		l.tallies[t.Name] = sum
	}
	return nil
}

// Tallies lists, by name, those of the roster's functions.
func (l *Ledger) Tallies(r *roster.Roster) (list []*wire.Tally) {
	for _, name := range slices.Sorted(maps.Keys(l.tallies)) {
		if t := l.tallies[name]; current(r, t) != nil {
			list = append(list, t)
		}
	}
	return list
}

// Combine returns the sums of tallies.
func Combine(tallies ...*wire.Tally) *wire.Tally {
	add := func(sum *uint64, more uint64) { *sum = min(*sum+min(more, maxCount), maxCount) }
	sum, pairs := new(wire.Tally), map[pair]*Edge{}
	for _, t := range tallies {
		add(&sum.Runs, t.Runs)
		add(&sum.Records, t.Records)
		add(&sum.Disputed, t.Disputed)
		for _, c := range t.Pairs {
			e := cmp.Or(pairs[pairIn(c)], new(Edge))
			add(&e.Agreed, c.Agreed)
			add(&e.Differed, c.Differed)
			pairs[pairIn(c)] = e
		}
	}
	sum.Pairs = listPairs(pairs)
	return sum
}

// GraphOf returns a tally's graph. Its vertices are the providers, in order.
func GraphOf(providers quorum.Set, t *wire.Tally) *Graph {
	g := NewGraph(providers.Len())
	vertex := func(n quorum.Node) int { return (providers & (quorum.Only(n) - 1)).Len() }
	for _, c := range t.Pairs {
		if both := pairIn(c); both.within(providers) {
			g.Add(vertex(both.one), vertex(both.other), Edge{c.Agreed, c.Differed})
		}
	}
	return g
}
