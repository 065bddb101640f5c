package verdict

import (
	"bytes"
	"errors"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// FalseProof returns the verdict on a share whose proof fails.
func FalseProof(given *wire.Given, capsule []byte) *wire.Verdict {
	return &wire.Verdict{Evidence: &wire.Verdict_Shares{Shares: &wire.Shares{Given: []*wire.Given{given}, Capsule: capsule}}}
}

// TwoShares returns the verdict on different shares from one node for one capsule.
func TwoShares(one, other *wire.Given) *wire.Verdict {
	return &wire.Verdict{Evidence: &wire.Verdict_Shares{Shares: &wire.Shares{Given: []*wire.Given{one, other}}}}
}

func checkShares(r *roster.Roster, checker *journal.Checker, s *wire.Shares) (Finding, error) {
	if len(s.GetGiven()) == 0 || len(s.Given) > 2 {
		return Finding{}, errNothing
	}
	var heads [2]*wire.Head
	var replies [2]*wire.Reply
	for i, g := range s.Given {
		head, record, err := checker.Record(g.GetReceipt())
		if err != nil {
			return Finding{}, err
		}
		if digest := access.ShareDigest(&wire.Extra{Share: g.Share, Proof: g.Proof}); !bytes.Equal(record.GetReply().GetShare().GetDigest(), digest[:]) {
			return Finding{}, errors.New("a share is not the one that the node signed")
		}
		heads[i], replies[i] = head, record.GetReply()
	}
	head, reply, given := heads[0], replies[0], s.Given[0]
	if len(s.Given) == 2 {
		if heads[1].Node != head.Node || replies[1].Share.Sharing != reply.Share.Sharing || !bytes.Equal(replies[1].Share.Capsule, reply.Share.Capsule) || bytes.Equal(s.Given[1].Share, given.Share) {
			return Finding{}, errNothing
		}
		return found(head, BadShare, "gave %s two different key shares for one version of %q, and only one can be true", reply.User, reply.Name), nil
	}
	capsule, err := threshold.ParseCapsule(s.Capsule)
	if err != nil || !bytes.Equal(history.CapsuleDigest(s.Capsule), reply.Share.Capsule) {
		return Finding{}, errors.New("the capsule is not the one that the node signed for")
	}
	// A share that came without a proof is no offence.
	sharing, known := r.SharingOf(roster.Epoch(reply.Share.Sharing))
	if !known || len(given.Proof) == 0 || !errors.Is(sharing.Key.CheckShare(capsule, r.ShareIndex(quorum.Node(head.Node)), given.Share, given.Proof), threshold.ErrFalseShare) {
		return Finding{}, errNothing
	}
	finding := found(head, BadShare, "gave %s a false key share for %q: the proof that it signed with the share fails", reply.User, reply.Name)
	// The liar chose the name in its reply, but not the one in the label.
	var label wire.Label
	_ = label.UnmarshalVT(capsule.Label()) // no object has a capsule without one
	finding.Quotes = Capsule{label.Name, string(reply.Share.Capsule)}
	return finding, nil
}
