// Package verdict finds and checks proof that a node lied. A verdict rests only on
// that node's own signatures, so nobody can make one against an honest node, and
// anybody can check one with no network.
package verdict

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Kind is a way of lying.
type Kind string

// The kinds. The first six are CloudLock's five attacks, of which the first has two forms.
const (
	WrongNumber Kind = "wrong-number"
	StaleData   Kind = "stale-data"
	DoubleGrant Kind = "double-grant"
	FalseBusy   Kind = "false-busy"
	DenyGrant   Kind = "deny-grant"
	Reorder     Kind = "reorder"
	BadShare    Kind = "bad-share"
	BadResult   Kind = "bad-result"
	// FalseRecord is any other record that the rules do not lead to.
	FalseRecord Kind = "false-record"
)

// Kinds lists them all.
var Kinds = []Kind{WrongNumber, StaleData, DoubleGrant, FalseBusy, DenyGrant, Reorder, BadShare, BadResult, FalseRecord}

// Finding is what a verdict proves.
type Finding struct {
	Node quorum.Node
	Kind Kind
	// Wall is when, by the node's own clock.
	Wall int64
	// Lie says what the node did, in plain words that follow its name.
	Lie string
	// Quotes is the capsule that the evidence holds, if any, which a purge must erase.
	Quotes Capsule
	// Witnesses are the other nodes on whose word it rests. Only a bad result has any.
	Witnesses quorum.Set
}

// Capsule names one by its object and its digest.
type Capsule struct{ Name, Digest string }

func found(head *wire.Head, kind Kind, format string, args ...any) Finding {
	return Finding{Node: quorum.Node(head.Node), Kind: kind, Wall: head.Wall, Lie: fmt.Sprintf(format, args...)}
}

var errNothing = errors.New("it shows nothing that an honest node could not have done")

// Check returns what a verdict proves about a node of the roster's swarm.
func Check(r *roster.Roster, checker *journal.Checker, v *wire.Verdict) (Finding, error) {
	switch evidence := v.GetEvidence().(type) {
	case *wire.Verdict_Fork:
		return checkFork(checker, evidence.Fork)
	case *wire.Verdict_Pair:
		return checkPair(checker, evidence.Pair)
	case *wire.Verdict_Run:
		return checkRun(r, checker, evidence.Run)
	case *wire.Verdict_Shares:
		return checkShares(r, checker, evidence.Shares)
	case *wire.Verdict_Outvoted:
		return checkOutvoted(r, evidence.Outvoted)
	}
	return Finding{}, errors.New("it holds no evidence")
}

const (
	// Header is the first line of a verdict file. A [wire.Verdict] follows it.
	Header = "quorate verdict 1\n"
	// MaxFile is the size of the largest verdict file.
	MaxFile = 64 << 20
)

// File returns a verdict as a file, with the genesis and the charter that give the nodes' keys.
func File(r *roster.Roster, v *wire.Verdict) []byte {
	return append([]byte(Header), wire.Encode(&wire.Verdict{Genesis: r.Genesis(), Charter: r.Charter(), Evidence: v.Evidence})...)
}

// Open checks a verdict file by itself. The caller must still decide whether the
// swarm is the one that it has in mind, since anybody can found one.
func Open(scheme receipt.Scheme, file []byte) (*roster.Roster, Finding, error) {
	if err := fault.CheckHeader("the verdict", string(file[:min(len(file), 2*len(Header))]), strings.TrimSpace(Header)); err != nil {
		return nil, Finding{}, err
	}
	body, ok := bytes.CutPrefix(file, []byte(Header))
	var v wire.Verdict
	if !ok || len(file) > MaxFile || v.UnmarshalVT(body) != nil || !bytes.Equal(wire.Encode(&v), body) {
		return nil, Finding{}, fault.New(fault.ErrCorrupt, "the verdict is malformed: it was changed, cut short, or copied as text")
	}
	r, err := roster.Chartered(scheme, v.Genesis, v.Charter)
	if errors.Is(err, fault.ErrNewer) {
		return nil, Finding{}, err
	} else if err != nil {
		return nil, Finding{}, fault.New(fault.ErrCorrupt, "the verdict does not hold: its swarm's genesis or charter does not verify")
	}
	finding, err := Check(r, journal.NewChecker(r), &v)
	if errors.Is(err, fault.ErrNewer) {
		return nil, Finding{}, err
	} else if err != nil {
		return nil, Finding{}, fault.New(fault.ErrCorrupt, "the verdict does not hold: %v", err)
	}
	return r, finding, nil
}

// Auditors returns the owners that replay a node's journal: the next f after it, and
// at least one. If that node lies, one of them is honest. Only a sole owner audits itself.
func Auditors(r *roster.Roster, of quorum.Node) (auditors quorum.Set) {
	for n := range r.Owners().From((of + 1) % quorum.MaxNodes) {
		if auditors.Len() < max(1, r.Quorums().F()) && (n != of || auditors == 0) {
			auditors |= quorum.Only(n)
		}
	}
	return auditors
}
