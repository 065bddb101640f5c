package roster

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// Restoration describes a restore from a backup. The zero value stands for none.
type Restoration struct {
	Epoch Epoch
	// Time orders restores, also those on chains that have parted. BackupTime is when
	// the backup began. Both are in Unix microseconds.
	Time, BackupTime int64
}

// Restored returns the last restore.
func (r *Roster) Restored() Restoration { return r.restored }

// Supersedes reports whether the roster takes the place of another of the swarm, even
// if that is longer. Only the recovery key can make one that does.
func (r *Roster) Supersedes(other *Roster) bool {
	return r.Swarm() == other.Swarm() && r.restored.Time > other.restored.Time
}

// Continues reports whether the roster's chain starts with all of another's.
func (r *Roster) Continues(other *Roster) bool {
	hash := other.Hash()
	return r.Passed(other.epoch, hash[:])
}

// At returns the roster as it was at an epoch.
func (r *Roster) At(epoch Epoch) (*Roster, error) {
	return Restore(r.notary.Scheme, r.changes[:min(epoch, Epoch(len(r.changes)))])
}

// LogStart returns the epoch at which the present audit log began.
func (r *Roster) LogStart() Epoch { return max(r.restored.Epoch, 1) }

// restore starts a term with no word from the old members, which may all be gone.
// Whatever they signed before proves nothing from here on.
func (d *draft) restore(g *wire.Restore, time int64) error {
	if time <= d.restored.Time {
		return fault.New(fault.ErrCorrupt, "the restore is not later than the one before it")
	}
	list, err := ParseMembers(g.GetMembers())
	if err != nil {
		return err
	}
	d.members = slices.Clone(d.members)
	var target quorum.Set
	for _, m := range list {
		n, known := d.Member(m.Key)
		if !known {
			n = quorum.Node(len(d.members))
		}
		// The audit log starts afresh, so the name of a node that is gone is free again.
		for i, other := range d.members {
			if other.Name == m.Name && other.Key != m.Key {
				d.members[i].Name = fmt.Sprintf("%s~%d", other.Name, i+1)
			}
		}
		if known {
			d.members[n] = m
		} else if _, err := d.seat(m); err != nil {
			return err
		}
		target |= quorum.Only(n)
	}
	if d.OwnersAmong(target) == 0 {
		return errNoOwner
	}
	key, err := threshold.ParsePublicKey(g.Commitments)
	if err != nil || key.Threshold() != target.Q() || !key.SameSecret(d.Key()) {
		return fault.New(fault.ErrCorrupt, "the restore has no sharing of the swarm key with a threshold of %d", target.Q())
	}
	d.begin(Term{Quorums: quorum.Of(target), OldSince: d.epoch, NewSince: d.epoch})
	d.forgetArchives()
	d.sharings = append(slices.Clip(d.sharings), Sharing{d.epoch, key, target})
	d.served, d.changing, d.restored = d.served|target, 0, Restoration{d.epoch, time, g.BackupTime}
	return nil
}
