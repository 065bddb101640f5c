package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/node/backup"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/listing"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

// salvage finds what the survivors of a restore have that the backup lacks. They may be
// fewer than a quorum, and it takes nothing on the word of one.
type salvage struct {
	*restorer
	ctx       context.Context
	survivors []*survivor
	// judges has one for the members from before the restore, and one more for each
	// earlier attempt, whose survivors' evidence is still that of the members before it.
	judges []history.Judge
}

type survivor struct {
	roster.Member
	seat  quorum.Node
	page  []*wire.NamedHead // that is yet to be gone through
	after string            // where the next starts, or [listing.End]
}

func newSalvage(ctx context.Context, s *restorer) (_ *salvage, err error) {
	v := &salvage{restorer: s, ctx: ctx}
	for n := range s.next.Quorums().All().Nodes() {
		if m := s.next.Members()[n]; s.had[m.Key] != nil {
			v.survivors = append(v.survivors, &survivor{Member: m, seat: n})
		}
	}
	for r := s.old; err == nil; r, err = r.At(r.Epoch() - 1) {
		v.judges = append(v.judges, history.Judge{Roster: s.old, Quorums: r.Quorums(), Checker: journal.NewChecker(r), Wall: clock.Now().Wall})
		if r.Restored().Epoch != r.Epoch() {
			break
		}
	}
	return v, err
}

func (v *salvage) copy(from *survivor, request *wire.CopyRequest, into frugal.Message) error {
	answer, err := v.ask(v.ctx, from.Member, restorePatience, &wire.RestoreRequest{Kind: &wire.RestoreRequest_Copy{Copy: request}})
	if err == nil && frugal.Decode(into, answer) != nil {
		return fault.New(ErrCorrupt, "node %s gives a malformed answer: leave it out", from.Name)
	}
	return err
}

// peek returns the next name that any survivor has, or [listing.End].
func (v *salvage) peek() (string, error) {
	next := listing.End
	for _, s := range v.survivors {
		if len(s.page) == 0 && s.after != listing.End {
			var heads wire.Heads
			if err := v.copy(s, &wire.CopyRequest{Kind: &wire.CopyRequest_HeadsAfter{HeadsAfter: []byte(s.after)}}, &heads); err != nil {
				return "", err
			}
			for _, h := range heads.Heads {
				if !names.Valid(h.GetName()) || h.Name <= s.after {
					return "", fault.New(ErrCorrupt, "node %s lists names that cannot be: leave it out", s.Name)
				}
				s.after = h.Name
			}
			if s.page = heads.Heads; len(s.page) == 0 {
				s.after = listing.End
			}
		}
		if len(s.page) > 0 {
			next = min(next, s.page[0].Name)
		}
	}
	return next, nil
}

// claim is a version that a survivor has as its head, or knows to be committed.
type claim struct {
	by   *survivor
	mark *wire.Mark
}

// choose returns a name's head, which is base unless a survivor shows a later one, and
// the first version that is not purged. It must be called for each name that peek returns.
func (v *salvage) choose(name string, base *wire.Mark) (head *wire.Mark, floor uint64, err error) {
	var claims []claim
	var claimedFloor uint64
	purges := make([]*wire.Purge, len(v.next.Members()))
	for _, s := range v.survivors {
		if len(s.page) == 0 || s.page[0].Name != name {
			continue
		}
		h := s.page[0]
		s.page, purges[s.seat], claimedFloor = s.page[1:], h.Purge, max(claimedFloor, h.Purge.GetBefore())
		for _, mark := range []*wire.Mark{h.Head.Bare(), h.Committed.Bare()} {
			if mark.GetVersion() > 0 && mark.Compare(base) > 0 && !mark.SameVersion(base) {
				claims = append(claims, claim{s, mark})
			}
		}
	}
	for _, j := range v.judges {
		floor = max(floor, history.Floor(j.Checker, j.Quorums, name, purges).GetBefore())
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return b.mark.Compare(a.mark) })
	head = base
	for _, c := range claims {
		if sound, err := v.sound(name, c, claims, base, floor); err != nil {
			return nil, 0, err
		} else if sound {
			head = c.mark
			break
		}
	}
	if len(claims) > 0 && !claims[0].mark.SameVersion(head) {
		v.options.warn("node %s has a version %d of %q that it cannot prove, or lacks parts of; version %d is restored", claims[0].by.Name, claims[0].mark.Version, name, head.GetVersion())
	}
	if floor = max(floor, v.old.Expired(name, head.GetVersion())); claimedFloor > max(floor, 1) {
		v.options.warn("a node says, without proof, that %q was purged before version %d; if that is so, purge it again", name, claimedFloor)
	}
	return head, floor, nil
}

// sound reports whether a claim is backed as a reader would demand, and has a whole chain.
// Only the word of a quorum, or of an honest node, may lead away from the backup's chain.
func (v *salvage) sound(name string, c claim, claims []claim, base *wire.Mark, floor uint64) (bool, error) {
	var h wire.NamedHead
	if err := v.copy(c.by, &wire.CopyRequest{Kind: &wire.CopyRequest_Head{Head: name}}, &h); err != nil {
		return false, err
	}
	var reporters quorum.Set
	for _, other := range claims {
		if other.mark.Same(c.mark) {
			reporters |= quorum.Only(other.by.seat)
		}
	}
	backs := func(e *wire.Evidence) bool {
		return slices.ContainsFunc(v.judges, func(j history.Judge) bool {
			j.Name = name
			return j.Backs(c.mark, e, reporters)
		})
	}
	proven := backs(&wire.Evidence{Committed: h.Evidence.GetCommitted()})
	// All fences go on from the highest head's, so one that only its author signed must be possible.
	if !proven && (!backs(h.Evidence) || unreached(c.mark)) {
		return false, nil
	}
	extends, err := v.walk(name, c.mark, base, max(floor, v.old.Expired(name, c.mark.Version)), func(backup.Version) error { return nil })
	if errors.Is(err, errBrokenChain) {
		return false, nil
	}
	return err == nil && (extends || proven), err
}

// unreached reports whether a fence is above the clock, which caps all that honest nodes grant.
func unreached(mark *wire.Mark) bool { return mark.GetFence() > uint64(max(clock.Now().Wall, 0)) }

var errBrokenChain = errors.New("no survivor has an intact copy")

// walk visits the survivors' versions from head downwards, and reports whether it met base.
func (v *salvage) walk(name string, head, base *wire.Mark, floor uint64, visit func(backup.Version) error) (extends bool, _ error) {
	next := head
	for next.Version > 0 && !next.SameVersion(base) {
		wanted := next.Version
		for _, s := range v.survivors {
			var copies wire.VersionCopies
			if err := v.copy(s, &wire.CopyRequest{Kind: &wire.CopyRequest_Versions{Versions: &wire.Versions{Name: name, From: next}}}, &copies); err != nil {
				return false, err
			}
			for _, c := range copies.Copies {
				version, ok := v.intact(name, next, floor, c)
				if !ok || next.SameVersion(base) {
					break
				}
				if err := visit(version); err != nil {
					return false, err
				}
				next = version.Before()
			}
			if next.Version < wanted {
				break
			}
		}
		if next.Version == wanted {
			return false, fmt.Errorf("version %d of %q: %w", wanted, name, errBrokenChain)
		}
	}
	return next.SameVersion(base), nil
}

// intact makes the checks that the nodes will, so that no survivor can make them fail the restore.
func (v *salvage) intact(name string, mark *wire.Mark, floor uint64, c *wire.VersionCopy) (backup.Version, bool) {
	record, err := history.ParseAt(name, mark, c.GetRecord())
	if err != nil || !record.Authentic(v.old.Notary()) || v.old.NameOf(record.AuthorKey()) == roster.Stranger {
		return backup.Version{}, false
	}
	if record.Version < floor {
		return backup.Version{Record: record}, true
	}
	sealed, err := record.Match(c.Body)
	if err == nil && sealed.Capsule != nil {
		err = history.CheckCapsule(v.next, name, sealed.Capsule)
	}
	return backup.Version{Record: record, Body: c.Body}, err == nil
}
