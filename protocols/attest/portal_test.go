package attest_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// rig is seven providers of two functions, of whom two may lie.
type rig struct {
	*rostertest.Swarm
	alice receipt.Key
	chain []*roster.Function

	liars, down   quorum.Set
	unaccountable quorum.Set
	// lie returns a liar's output or, if that is nil, has it claim a limit.
	lie    func(truth []byte) []byte
	part   int // if set, the most records that a provider answers at once
	jobs   []*attest.Job
	proofs []*wire.Dispute
}

var base = func() rig {
	r := rig{Swarm: rostertest.New(receipt.Ed25519{}, 7)}
	r.alice = r.AddUser("alice", roster.Run, "*")
	for _, name := range []string{"f", "g"} {
		f := &roster.Function{Name: name, WASI: true, Providers: quorum.First(7), Liars: 2}
		r.Change(&wire.Change{Kind: &wire.Change_AddFunction{AddFunction: &wire.Registration{Function: f.Wire()}}})
		r.chain = append(r.chain, f)
	}
	return r
}()

func (r *rig) portal(seed uint64) *attest.Portal {
	return attest.NewPortal(attest.Config{Chain: r.chain, Rand: rand.New(rand.NewPCG(seed, 0))})
}

// truth appends an x. The second function fails on "bad" and never ends on "loop".
func truth(stage int, input []byte) []byte {
	switch text := string(input); {
	case stage == 1 && text == "badx\n":
		return attest.ErrorOutput("no good")
	case stage == 1 && text == "loopx\n":
		return nil
	}
	return slices.Concat(input[:len(input)-1], []byte("x\n"))
}

func (r *rig) Ready(int) quorum.Set        { return quorum.First(7) &^ r.down }
func (r *rig) Await(int, quorum.Set) error { return fault.ErrNoQuorum }

func (r *rig) Caught(_ int, _ quorum.Node, proof *wire.Dispute) { r.proofs = append(r.proofs, proof) }

func (r *rig) Do(jobs []*attest.Job) error {
	for _, job := range jobs {
		results := new(wire.Results)
		job.Unaccountable = r.unaccountable.Has(job.Node)
		for _, input := range job.Inputs {
			output := truth(job.Stage, input)
			if r.liars.Has(job.Node) {
				output = r.lie(output)
			}
			if output == nil {
				results.Limit = "it took too long"
				break
			}
			if results.Outputs = append(results.Outputs, output); len(results.Outputs) == r.part {
				break
			}
		}
		e := attest.Engagement{Function: r.chain[job.Stage], Node: job.Node, Salt: attest.Salt{1}}
		if len(results.Outputs) > 0 {
			results.Work = e.Sign(r.Roster.Notary(), r.Nodes[job.Node], "engine", 0, job.Inputs, results.Outputs)
		}
		if err := e.Accept(r.Roster, job, results); err != nil {
			return err
		}
	}
	r.jobs = append(r.jobs, jobs...)
	return nil
}

func numbered(first, count int) (records []attest.Record) {
	for line := first; line < first+count; line++ {
		records = append(records, attest.Record{Line: int64(line), Input: fmt.Appendf(nil, "secret%d\n", line)})
	}
	return records
}

func right(r attest.Record) bool { return bytes.Equal(r.Output, truth(1, truth(0, r.Input))) }

func TestOutputsAreRightAndOnlyLiarsAreCaught(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, seed := base, rapid.Uint64().Draw(t, "seed")
		random := rand.New(rand.NewPCG(seed, 1))
		nodes := random.Perm(7)
		r.liars = quorum.Only(quorum.Node(nodes[0])) | quorum.Only(quorum.Node(nodes[1]))
		r.down = quorum.Only(quorum.Node(nodes[2]))
		r.part = rapid.SampledFrom([]int{0, 3}).Draw(t, "part")
		r.lie = func(truth []byte) []byte {
			return [][]byte{truth, truth, truth, truth, []byte("lie\n"), []byte("bad\n"), {}, attest.ErrorOutput("a lie"), nil}[random.IntN(9)]
		}
		p, records := r.portal(seed), numbered(1, 10)
		var err error
		if rapid.Bool().Draw(t, "sampled") {
			err = errors.Join(p.Sample(&r, records[:5], 0.5), p.Sample(&r, records[5:], 0.5), p.Sample(&r, nil, 0.5))
			for i, record := range records {
				if record.Trusted&r.liars != 0 {
					err = errors.Join(err, p.Redo(&r, records[i:i+1]))
				}
			}
		} else {
			_, err = p.Vote(&r, records)
		}
		if err != nil || slices.ContainsFunc(records, func(r attest.Record) bool { return !right(r) }) {
			t.Fatalf("got %+v: %v", records, err)
		}
		for _, proof := range r.proofs {
			file := verdict.File(r.Roster, verdict.Outvoted(r.Roster, proof))
			if _, found, err := verdict.Open(receipt.Ed25519{}, file); err != nil || !r.liars.Has(found.Node) || bytes.Contains(file, []byte("secret")) {
				t.Fatalf("the verdict says %+v: %v", found, err)
			}
		}
		if caught := p.Counts().Liars; caught&^r.liars != 0 {
			t.Fatalf("caught %b, and the liars are %b", caught, r.liars)
		}
	})
}

func TestAProviderThatCannotBeConvictedIsNeverTakenAtItsWord(t *testing.T) {
	r, records := base, numbered(1, 100)
	r.liars, r.unaccountable, r.lie = quorum.First(2), quorum.First(2), func([]byte) []byte { return []byte("lie\n") }
	if err := r.portal(1).Sample(&r, records, 0); err != nil || slices.ContainsFunc(records, func(r attest.Record) bool { return !right(r) }) {
		t.Errorf("a lie got through: %v", err)
	}
}

func TestTheFirstFailureNamesItsLine(t *testing.T) {
	for input, want := range map[string]string{"bad\n": `line 4: the function "g" failed: no good`, "loop\n": `line 4: the function "g" was stopped, because it took too long`} {
		r, records := base, numbered(1, 20)
		records[3].Input, records[9].Input, records[12].Input = []byte(input), []byte("bad\n"), []byte("loop\n")
		if done, err := r.portal(1).Vote(&r, records); done != 3 || !right(records[2]) || err == nil || err.Error() != want {
			t.Errorf("%d are done: %v", done, err)
		}
		if err := r.portal(1).Sample(&r, records, 0.2); err == nil || err.Error() != want {
			t.Errorf("sampled: %v", err)
		}
	}
}

func TestTooManyLiarsOrTooFewProvidersGiveNoOutput(t *testing.T) {
	r, count := base, 0
	r.liars, r.lie = quorum.First(5), func([]byte) []byte { count++; return fmt.Appendf(nil, "%d\n", count) }
	if done, err := r.portal(1).Vote(&r, numbered(1, 3)); done != 0 || !errors.Is(err, fault.ErrCorrupt) || len(r.proofs) > 0 {
		t.Errorf("%d are done, with %d proofs: %v", done, len(r.proofs), err)
	}
	r.liars, r.down = 0, quorum.First(5)
	if done, err := r.portal(1).Vote(&r, numbered(1, 3)); done != 0 || !errors.Is(err, fault.ErrNoQuorum) {
		t.Errorf("%d are done: %v", done, err)
	}
}

func TestReplaysComeLaterAmongOtherWorkOnAnotherProvider(t *testing.T) {
	r := base
	p := r.portal(1)
	if err := p.Sample(&r, numbered(1, 1000), 0.2); err != nil || p.Counts().Evaluations != 2000 {
		t.Fatalf("the first batch took %+v: %v", p.Counts(), err)
	}
	first := map[string]quorum.Node{}
	for _, job := range r.jobs {
		for _, input := range job.Inputs {
			first[string(input)] = job.Node
		}
	}
	r.jobs = nil
	if err := p.Sample(&r, numbered(1001, 1000), 0.2); err != nil || p.Counts().Replayed < 150 || p.Counts().Replayed > 250 {
		t.Fatalf("got %+v: %v", p.Counts(), err)
	}
	for _, job := range r.jobs {
		var kinds string
		for _, input := range job.Inputs {
			n, replay := first[string(input)]
			if kinds += map[bool]string{true: "r", false: "."}[replay]; replay && n == job.Node {
				t.Errorf("%q went to provider %d twice", input, n)
			}
		}
		if !strings.Contains(kinds, ".r.") {
			t.Errorf("a provider's batch is %s", kinds)
		}
	}
}

// answer has a provider sign one result.
func answer(f *roster.Function, n quorum.Node, salt byte, engine, input, output string) *wire.Attestation {
	return attest.Attest(attest.Engagement{Function: f, Node: n, Salt: attest.Salt{salt}}, base.Roster, base.Nodes[n], engine, input, output)
}

func TestNothingButOneMoreThanMayLieConvicts(t *testing.T) {
	f := base.chain[0]
	lax := *f
	lax.Liars = 1
	accused, one, two := answer(f, 0, 1, "e", "in", "true"), answer(f, 1, 1, "e", "in", "lie"), answer(f, 2, 1, "e", "in", "lie")
	convicts := func(f *roster.Function, answers ...*wire.Attestation) bool {
		return verdict.Outvoted(base.Roster, &wire.Dispute{Function: f.Wire(), Attestations: answers}) != nil
	}
	third := answer(f, 3, 1, "e", "in", "lie")
	if !convicts(f, accused, one, two, third) {
		t.Fatal("three against one do not convict")
	}
	altered := proto.CloneOf(answer(f, 3, 1, "e", "in", "true"))
	altered.Output = one.Output
	for what, last := range map[string]*wire.Attestation{
		"a witness twice":       two,
		"the accused itself":    answer(f, 0, 1, "e", "in", "lie"),
		"another input":         answer(f, 3, 1, "e", "other", "lie"),
		"another salt":          answer(f, 3, 2, "e", "in", "lie"),
		"another engine":        answer(f, 3, 1, "new", "in", "lie"),
		"another function":      answer(base.chain[1], 3, 1, "e", "in", "lie"),
		"a third result":        answer(f, 3, 1, "e", "in", "else"),
		"an unsigned result":    altered,
		"a missing attestation": nil,
	} {
		if convicts(f, accused, one, two, last) {
			t.Errorf("two colluders convict with %s", what)
		}
	}
	if convicts(&lax, accused, answer(&lax, 1, 1, "e", "in", "lie"), answer(&lax, 2, 1, "e", "in", "lie")) {
		t.Error("two colluders convict under a definition of their own")
	}
	if convicts(f, answer(f, 0, 2, "e", "in", "lie"), one, two, third) {
		t.Error("a user convicts by giving one provider another salt")
	}
}

func TestWitnessesOfAnEarlierSwarmConvictNobody(t *testing.T) {
	f := base.chain[0]
	dispute := &wire.Dispute{Function: f.Wire(), Attestations: []*wire.Attestation{
		answer(f, 0, 1, "e", "in", "true"), answer(f, 1, 1, "e", "in", "lie"), answer(f, 2, 1, "e", "in", "lie"), answer(f, 3, 1, "e", "in", "lie"),
	}}
	file := verdict.File(base.Roster, verdict.Outvoted(base.Roster, dispute))
	for members, lapsed := range map[string]bool{"n1 n2 n3 n4": false, "n1 n5 n6 n7": true, "n1 n2 n3 n4 n5 n6 n7 m1 m2 m3": true} {
		s, names := rostertest.New(receipt.Ed25519{}, 7), strings.Fields(members)
		s.Regroup(names...)
		s.Change(s.Handover(rostertest.SwarmKey, quorum.First(len(names)).Q()))
		if convicts := verdict.Outvoted(s.Roster, dispute) != nil; convicts == lapsed || verdict.Lapsed(s.Roster, file) != lapsed {
			t.Errorf("among %s, the dispute convicts: %t", members, convicts)
		}
	}
}

func reported(t testing.TB) *wire.Signed {
	r := base
	r.liars, r.lie = 1, func([]byte) []byte { return []byte("lie\n") }
	p := r.portal(1)
	_, err := p.Vote(&r, numbered(1, 50))
	report, reportErr := p.Report(r.Roster, r.alice, 0, 0)
	if err := errors.Join(err, reportErr); err != nil {
		t.Fatal(err)
	}
	return report
}

func TestTheLedgerCountsARunOnceAndTakesNoUnprovedDisagreement(t *testing.T) {
	var ledger attest.Ledger
	report := reported(t)
	if err := errors.Join(ledger.Add(base.Roster, report), ledger.Add(base.Roster, report)); err != nil {
		t.Fatal(err)
	}
	tally := ledger.Tallies(base.Roster)[0]
	if liars, _ := attest.GraphOf(quorum.First(7), tally).Pinpoint(); tally.Runs != 1 || tally.Records != 50 || !slices.Equal(liars, []int{0}) {
		t.Errorf("%v are pinpointed by %v", liars, tally)
	}
	var forged wire.RunReport
	if err := forged.UnmarshalVT(report.Body); err != nil {
		t.Fatal(err)
	}
	forged.Tally.Pairs = append(forged.Tally.Pairs, &wire.Comparisons{One: 1, Other: 2, Differed: 1})
	body := wire.Encode(&forged)
	if err := ledger.Add(base.Roster, &wire.Signed{Body: body, Signature: base.Roster.Notary().Sign(base.alice, "run report", body)}); err == nil || !strings.Contains(err.Error(), "without proof") {
		t.Errorf("a made-up disagreement: %v", err)
	}
}

func FuzzDecoders(f *testing.F) {
	f.Add(reported(f).Body)
	f.Add(wire.Encode(&wire.Inputs{Records: [][]byte{[]byte("1\n"), nil}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var ledger attest.Ledger
		if ledger.Add(base.Roster, &wire.Signed{Body: data, Signature: base.Roster.Notary().Sign(base.alice, "run report", data)}) == nil {
			if liars, _ := attest.GraphOf(quorum.First(7), ledger.Tallies(base.Roster)[0]).Pinpoint(); slices.ContainsFunc(liars, func(v int) bool { return v != 0 }) {
				t.Errorf("pinpointed %v", liars)
			}
		}
		var inputs wire.Inputs
		if records, err := attest.OpenInputs(data); err == nil && (inputs.UnmarshalVT(data) != nil || !slices.EqualFunc(records, inputs.Records, bytes.Equal)) {
			t.Errorf("got %q, and protobuf gives %q", records, inputs.Records)
		}
	})
}
