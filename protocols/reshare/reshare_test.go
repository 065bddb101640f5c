package reshare

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a swarm in a change of members, with every heir's offer made.
type rig struct {
	*rostertest.Swarm
	t      testing.TB
	rand   *rand.ChaCha8
	shares map[quorum.Node]*threshold.KeyShare
	heirs  map[quorum.Node]*Heir
	offers []*wire.Signed
}

func newRig(t testing.TB, nodes int) *rig {
	r := &rig{Swarm: rostertest.New(receipt.Ed25519{}, nodes), t: t, rand: rand.NewChaCha8([32]byte{}), shares: map[quorum.Node]*threshold.KeyShare{}}
	for n, share := range r.Shares {
		r.shares[quorum.Node(n)] = share
	}
	return r
}

func (r *rig) begin(names ...string) {
	r.Regroup(names...)
	r.heirs, r.offers = map[quorum.Node]*Heir{}, nil
	for n := range r.Roster.Quorums().New.Nodes() {
		heir, err := NewHeir(r.Roster, n, r.Nodes[n], r.rand)
		check(r.t, err)
		check(r.t, CheckOffer(r.Roster, n, heir.Offer))
		r.heirs[n], r.offers = heir, append(r.offers, heir.Offer)
	}
}

func (r *rig) deal(n quorum.Node, tamper func(*wire.Dealing)) *wire.Signed {
	signed, err := Dealer{n, r.Nodes[n], r.shares[n], tamper}.Deal(r.Roster, r.offers, r.rand)
	check(r.t, err)
	return signed
}

// finish runs the resharing, in which the first old member may lie, and returns its lies.
func (r *rig) finish(tamper func(*wire.Dealing)) (lies []*Lie) {
	transcript := newTranscript(r.Roster, r.offers)
	for n := range r.Roster.Quorums().Old.Nodes() {
		if lie := transcript.add(n, r.deal(n, tamper)); lie != nil {
			lies = append(lies, lie)
		}
		tamper = nil
	}
	for {
		shares, answers := map[quorum.Node]*threshold.KeyShare{}, map[quorum.Node]*wire.StepAnswer{}
		for n, heir := range r.heirs {
			in, err := heir.Accept(r.Roster, transcript.toPut())
			check(r.t, err)
			if shares[n], answers[n] = in.Share, (&wire.StepAnswer{Complaints: in.Complaints}); in.Share != nil {
				answers[n].Consent = r.Roster.Consent(r.Nodes[n], in.Sharing)
			}
		}
		handover, found, err := transcript.hear(answers)
		if check(r.t, err); len(found) == 0 {
			r.Change(&wire.Change{Kind: &wire.Change_Handover{Handover: handover}})
			r.shares = shares
			return lies
		}
		lies = append(lies, found...)
	}
}

var secret = bytes.Repeat([]byte{7}, threshold.SecretSize)

func (r *rig) capsule() *threshold.Capsule {
	c, err := r.Roster.Key().Encapsulate(r.rand, nil, secret)
	check(r.t, err)
	return c
}

// opens reports whether a random quorum of the present shares opens a capsule.
func (r *rig) opens(c *threshold.Capsule) bool {
	var shares []threshold.Share
	for n := range r.Roster.Sharing().Holders.Nodes() {
		value, err := r.shares[n].Share(c)
		check(r.t, err)
		shares = append(shares, threshold.Share{Index: r.shares[n].Index(), Value: value})
	}
	rand.New(r.rand).Shuffle(len(shares), func(i, j int) { shares[i], shares[j] = shares[j], shares[i] })
	opened, err := r.Roster.Key().Combine(c, shares)
	return err == nil && bytes.Equal(opened, secret)
}

func TestTheKeySurvivesAnyRunOfChanges(t *testing.T) {
	r := newRig(t, 4)
	rng, capsule := rand.New(r.rand), r.capsule()
	for change := range 12 {
		names := slices.DeleteFunc(r.Roster.NodeNames(r.Roster.Quorums().Old), func(string) bool { return rng.IntN(3) == 0 })
		for i := range 1 + rng.IntN(3) {
			names = append(names, fmt.Sprintf("m%d-%d", change, i))
		}
		r.begin(names...)
		if lies := r.finish(nil); len(lies) > 0 || !r.opens(capsule) || r.Roster.Key().Threshold() != quorum.First(len(names)).Q() {
			t.Fatalf("after the change to %v, with the lies %v, the capsule does not open under the right threshold", names, lies)
		}
	}
}

func TestALyingDealerIsNamedAndLeftOut(t *testing.T) {
	for lie, tamper := range map[string]func(*wire.Dealing){
		"false sub-share":           func(d *wire.Dealing) { d.SubShares[2].Sealed[40] ^= 1 },
		"threshold of 4":            func(d *wire.Dealing) { d.Commitments = append(d.Commitments, d.Commitments[:32]...) },
		"threshold of 2":            func(d *wire.Dealing) { d.Commitments = d.Commitments[:64] },
		"not of the dealer's share": func(d *wire.Dealing) { copy(d.Commitments, d.Commitments[32:]) },
		"n2 a false sub-share":      func(d *wire.Dealing) { copy(d.Commitments[32:], d.Commitments[64:]) },
		"not sealed to":             func(d *wire.Dealing) { d.SubShares[1].Key = d.SubShares[0].Key },
		"lacks a sub-share":         func(d *wire.Dealing) { d.SubShares = d.SubShares[1:] },
		"not for the change":        func(d *wire.Dealing) { d.Epoch++ },
	} {
		r := newRig(t, 4)
		capsule := r.capsule()
		r.begin("n2", "n3", "n4", "m1")
		lies := r.finish(tamper)
		if len(lies) == 0 || !strings.Contains(lies[0].Error(), lie) || slices.ContainsFunc(lies, func(l *Lie) bool { return l.Dealer != 0 }) || !r.opens(capsule) {
			t.Errorf("want only n1 named for %q, and the key kept; got %v", lie, lies)
		}
	}
}

func TestAFalseComplaintNamesNoDealer(t *testing.T) {
	r := newRig(t, 4)
	r.begin("n1", "n2", "n3", "n4")
	transcript := newTranscript(r.Roster, r.offers)
	for n := range quorum.Node(4) {
		if lie := transcript.add(n, r.deal(n, nil)); lie != nil {
			t.Fatal(lie)
		}
	}
	for _, key := range [][]byte{r.heirs[3].inboxes[0].Reveal(), r.heirs[3].inboxes[1].Reveal(), nil} {
		_, lies, err := transcript.hear(map[quorum.Node]*wire.StepAnswer{3: {Complaints: []*wire.Complaint{{Dealer: 0, PrivateKey: key}}}})
		if len(lies) > 0 || err == nil || !strings.Contains(err.Error(), "n4 neither consents") {
			t.Errorf("the lies are %v, and the error %v", lies, err)
		}
	}
}

func TestAnHeirRevealsNoKeyOverAStaleOrShortTranscript(t *testing.T) {
	r := newRig(t, 4)
	r.begin("n1", "n2", "n3", "n4")
	dealings := []*wire.Signed{r.deal(0, nil), r.deal(1, nil), r.deal(2, nil)}
	restarted, err := NewHeir(r.Roster, 3, r.Nodes[3], r.rand)
	check(t, err)
	for what, tc := range map[string]struct {
		heir     *Heir
		dealings []*wire.Signed
	}{"a restart": {restarted, dealings}, "too few": {r.heirs[3], dealings[:2]}, "a repeat": {r.heirs[3], append(dealings[:2:2], dealings[0])}} {
		if in, err := tc.heir.Accept(r.Roster, tc.dealings); err == nil || len(in.Complaints) > 0 {
			t.Errorf("%s gives %d complaints and %v", what, len(in.Complaints), err)
		}
	}
	forged, err := NewHeir(r.Roster, 3, r.Admin, r.rand)
	check(t, err)
	if _, err := (Dealer{Self: 0, Key: r.Nodes[0], Share: r.shares[0]}).Deal(r.Roster, append(r.offers[:3:3], forged.Offer), r.rand); err == nil {
		t.Error("a dealer sealed a sub-share to a key of the admin's")
	}
}

// The fuzzer stands in for a dealer, which can sign what it likes.
func FuzzDealing(f *testing.F) {
	r := newRig(f, 4)
	r.begin("n1", "n2", "n3", "m1")
	others := []*wire.Signed{r.deal(1, nil), r.deal(2, nil)}
	f.Add(r.deal(0, nil).Body)
	f.Add(r.offers[0].Body)
	f.Fuzz(func(t *testing.T, body []byte) {
		_ = CheckOffer(r.Roster, 0, &wire.Signed{Body: body, Signature: r.Roster.Notary().Sign(r.Nodes[0], offerPurpose, body)})
		signed := &wire.Signed{Body: body, Signature: r.Roster.Notary().Sign(r.Nodes[0], dealingPurpose, body)}
		in, err := r.heirs[4].Accept(r.Roster, append(others[:2:2], signed))
		if err == nil && in.Share != nil && (!in.Sharing.SameSecret(r.Roster.Key()) || in.Sharing.Threshold() != 3) {
			t.Fatal("an heir accepted another key, or another threshold")
		}
	})
}
