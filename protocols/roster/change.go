package roster

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	changePurpose receipt.Purpose = "roster change"
	maxChange                     = 128 << 10
)

// ErrUnlinked reports a change that does not follow the roster's last one.
var ErrUnlinked = errors.New("the change does not extend this roster")

// Sign makes change the next link after r, signed by an admin.
func (r *Roster) Sign(admin receipt.Key, change *wire.Change, wall int64) *wire.SignedChange {
	prev := r.Hash()
	change.Prev, change.Time, change.Epoch = prev[:], wall, uint64(r.epoch+1)
	return approve(r.notary, admin, wire.Encode(change))
}

func approve(notary receipt.Notary, admin receipt.Key, body []byte) *wire.SignedChange {
	key := admin.Public()
	return &wire.SignedChange{Change: body, Approvals: []*wire.Approval{
		{Admin: key[:], Signature: notary.Sign(admin, changePurpose, body)},
	}}
}

// Extend returns the roster after the changes, passing over those that it has
// already. It returns r itself if none is new, and nothing if one is bad.
func (r *Roster) Extend(changes ...*wire.SignedChange) (*Roster, error) {
	return r.extend(changes, true)
}

// Restore rebuilds a roster from a chain that its owner checked before storing
// it. It follows the hashes but spares the signatures.
func Restore(scheme receipt.Scheme, chain []*wire.SignedChange) (*Roster, error) {
	if len(chain) == 0 {
		return nil, fault.New(fault.ErrCorrupt, "the stored roster is empty")
	}
	r, err := Found(scheme, chain[0])
	if err != nil {
		return nil, err
	}
	return r.extend(chain[1:], false)
}

func (r *Roster) extend(changes []*wire.SignedChange, verify bool) (*Roster, error) {
	if len(changes) == 0 {
		return r, nil
	}
	// A known change vouches, by its hash, for all that came before it.
	if at := slices.Index(r.hashes, HashOf(changes[0])); at >= 0 {
		known := min(len(changes), len(r.hashes)-at)
		if HashOf(changes[known-1]) != r.hashes[at+known-1] {
			return nil, ErrUnlinked
		}
		return r.extend(changes[known:], verify)
	}
	d := r.draft()
	for _, signed := range changes {
		change, err := d.parse(signed)
		if err != nil {
			return nil, err
		}
		if !d.Passed(d.epoch, change.Prev) || change.Epoch != 0 && change.Epoch != uint64(d.epoch+1) {
			return nil, ErrUnlinked
		}
		d.epoch++
		d.changes, d.hashes = append(d.changes, signed), append(d.hashes, HashOf(signed))
		if err := d.take(signed, change, verify); err != nil {
			return nil, err
		}
	}
	return new(d.Roster), nil
}

// HashOf returns the hash by which later changes name one.
func HashOf(signed *wire.SignedChange) receipt.Hash {
	return receipt.Digest(changePurpose, signed.GetChange())
}

func (r *Roster) parse(signed *wire.SignedChange) (*wire.Change, error) {
	change := new(wire.Change)
	if signed.SizeVT() > maxChange || change.UnmarshalVT(signed.GetChange()) != nil {
		return nil, fault.New(fault.ErrCorrupt, "roster change %d is malformed", r.epoch+1)
	}
	return change, nil
}

// draft is a roster under construction. It shares users with its parent until
// it changes them.
type draft struct {
	Roster
	own map[*User]bool
}

func (r *Roster) draft() *draft {
	d := &draft{Roster: *r, own: map[*User]bool{}}
	d.changes, d.hashes, d.enacted = slices.Clip(r.changes), slices.Clip(r.hashes), slices.Clip(r.enacted)
	d.users, d.keys, d.names = maps.Clone(r.users), maps.Clone(r.keys), maps.Clone(r.names)
	d.topics = maps.Clone(r.topics)
	return d
}

// apply carries out a change that has the authority which it needs.
func (d *draft) apply(change *wire.Change) error {
	switch kind := change.Kind.(type) {
	case *wire.Change_Approvals:
		return d.setApprovals(kind.Approvals)
	case *wire.Change_ResetAdmins:
		return d.resetAdmins(kind.ResetAdmins)
	case *wire.Change_Regroup:
		return d.regroup(kind.Regroup)
	case *wire.Change_Handover:
		return d.handOver(kind.Handover)
	case *wire.Change_SetQuota:
		return d.setQuota(kind.SetQuota)
	case *wire.Change_Restore:
		return d.restore(kind.Restore, change.Time)
	case *wire.Change_Abandon:
		return d.abandon()
	case *wire.Change_Retain:
		return d.retain(kind.Retain)
	case *wire.Change_Archive:
		return d.allowArchive(kind.Archive)
	case *wire.Change_AddTopic:
		return d.addTopic(kind.AddTopic)
	case *wire.Change_SetBucket:
		return d.setBucket(kind.SetBucket)
	case *wire.Change_SetPolicy:
		return d.setPolicy(kind.SetPolicy)

	case *wire.Change_AddUser:
		if kind.AddUser.GetAdmin() {
			return d.addAdmin(kind.AddUser)
		}
		_, err := d.addUser(kind.AddUser)
		return err

	case *wire.Change_RemoveUser:
		u, err := d.edit(kind.RemoveUser, names.Everything)
		if err != nil {
			return err
		}
		if u.Admin && len(d.Admins()) == 1 {
			return fault.New(fault.ErrInvalid, "%s is the swarm's only admin and cannot be removed", u.Name)
		}
		d.remove(u)
		return nil

	case *wire.Change_AddFunction:
		return d.addFunction(kind.AddFunction)

	case *wire.Change_RemoveFunction:
		return d.removeFunction(kind.RemoveFunction)

	case *wire.Change_Grant:
		t := kind.Grant
		u, err := d.edit(t.User, t.Scope)
		if err != nil {
			return err
		}
		if rights := Rights(t.Rights); rights == 0 || rights&^AllRights != 0 {
			return fault.New(fault.ErrInvalid, "a ticket needs one or more of the rights %s", AllRights)
		}
		u.grant(Rights(t.Rights), t.Scope, cmp.Or(t.Until, Forever))
		return nil

	case *wire.Change_Revoke:
		u, err := d.edit(kind.Revoke.User, kind.Revoke.Scope)
		if err != nil {
			return err
		}
		maps.DeleteFunc(u.tickets, func(scope string, _ periods) bool { return names.Covers(kind.Revoke.Scope, scope) })
		return nil
	}
	return fault.Newer("roster change %d is of a kind that this release does not know", d.epoch)
}

func noSuchUser(name string) error {
	return fault.New(fault.ErrNotFound, "the swarm has no user %q; see `quorate user ls`", name)
}

func checkScope(scope string) error {
	if clean, err := names.CleanScope(scope); err != nil || clean != scope {
		return cmp.Or(err, fault.New(fault.ErrInvalid, "the scope %q is not in normal form", scope))
	}
	return nil
}

// edit returns the draft's own copy of a user whose tickets on scope will change.
func (d *draft) edit(name, scope string) (*User, error) {
	if err := checkScope(scope); err != nil {
		return nil, err
	}
	u := d.Named(name)
	if u == nil {
		return nil, noSuchUser(name)
	}
	if !d.own[u] {
		u = &User{Name: u.Name, Key: u.Key, Admin: u.Admin, tickets: maps.Clone(u.tickets)}
		d.users[u.Key], d.own[u] = u, true
	}
	return u, nil
}

func (r *Roster) addUser(user *wire.User) (*User, error) {
	if err := names.CheckWord("user", user.GetName()); err != nil {
		return nil, err
	}
	key, ok := receipt.ParsePublicKey(user.Key)
	if !ok {
		return nil, fault.New(fault.ErrCorrupt, "user %s has a malformed key", user.Name)
	}
	if other := cmp.Or(r.Named(user.Name), r.users[key]); other != nil {
		return nil, fault.New(fault.ErrInvalid, "the user %s already has that name or id; see `quorate user ls`", other.Name)
	}
	if n, ok := r.Member(key); ok {
		return nil, fault.New(fault.ErrInvalid, "that id belongs to node %s, and a node must not hold tickets: use a home of its own for each person", r.members[n].Name)
	}
	u := &User{Name: user.Name, Key: key, tickets: map[string]periods{}}
	r.users[key], r.keys[u.Name], r.names[key] = u, key, u.Name
	return u, nil
}

// grant sets the end of each right on the scope, be it sooner or later than before.
func (u *User) grant(rights Rights, scope string, until int64) {
	ends := u.tickets[scope]
	for i := range ends {
		if rights&(1<<i) != 0 {
			ends[i] = until
		}
	}
	u.tickets[scope] = ends
}
