package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/clock"
	nodes "github.com/quorate/quorate/node/handover"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// restorePatience is how long a node gets for one step, and restartPatience to start again.
	restorePatience, restartPatience = time.Minute, 5 * time.Minute
	// strayPatience is how long the old nodes that were not named get to show that they live.
	strayPatience = 2 * time.Second
)

// Restoration describes a restore.
type Restoration struct {
	Backup        string
	RecoveryFiles []string
	// Nodes are all the members from then on: empty ones, and survivors.
	Nodes []NewNode
	// Owners names those that keep the audit log. The default is the first three.
	Owners []string
	// DownFor is how long the swarm is known to have had no quorum. It shortens the wait of a
	// minute, in which the last leases run out. If it is overstated, holders may overlap.
	DownFor time.Duration
}

// Restored says what a restore has done.
type Restored struct {
	Backup BackupInfo `json:"backup"`
	// Survivors are the nodes that had data, and Newer is how many objects they had past the backup.
	Survivors []string `json:"survivors"`
	Newer     uint64   `json:"newer"`
	// Archive is the file with the backup's audit log, if it had one.
	Archive string `json:"archive,omitempty"`
	// Token is the new invite.
	Token string `json:"token"`
}

// restorer is the state of one [Restore].
type restorer struct {
	options Options
	home    home.Home
	dialer  *swarm.Dialer
	hello   *wire.RestoreHello
	// had holds the roster of each node that showed one. Old is the latest, and next ends with the restore.
	had       map[receipt.PublicKey]*roster.Roster
	old, next *roster.Roster
	result    Restored
}

// Restore brings a swarm back from a backup and the recovery key, and has the home join it.
// Nothing changes until the backup, the key and every node have been checked. The survivors'
// newer versions, purges and changes of the roster are kept. If it is interrupted, the nodes
// answer nobody until it has been run again.
func Restore(ctx context.Context, options Options, plan Restoration) (Restored, error) {
	list, err := Founding{Nodes: plan.Nodes, Owners: plan.Owners}.members()
	if err != nil {
		return Restored{}, err
	}
	h, admin, joined, err := settleIn(options)
	if err != nil {
		return Restored{}, err
	}
	file, info, key, err := unlockBackup(ctx, plan.Backup, plan.RecoveryFiles)
	if err != nil {
		return Restored{}, err
	}
	defer func() { _ = file.Close() }() // it was only read
	if joined != nil && joined.Swarm() != key.Swarm {
		return Restored{}, taken(h)
	}
	connection, notary := home.NewKey(), info.Roster.Notary()
	s := &restorer{options: options, home: h, had: map[receipt.PublicKey]*roster.Roster{}, old: info.Roster, result: Restored{Backup: info}}
	if s.dialer, err = newDialer(options, connection); err != nil {
		return Restored{}, err
	}
	defer func() { _ = s.dialer.Close() }()
	s.dialer.ActFor(notary, admin)
	s.dialer.Recall(notary, h.Locations())
	s.hello = &wire.RestoreHello{
		Genesis:  info.Roster.Genesis(),
		Recovery: journal.NewSender(notary, key.Key(), connection.Public()).Hello(0),
		Admin:    journal.NewSender(notary, admin, connection.Public()).Hello(0),
	}

	working, err := s.survey(ctx, list, joined)
	var shares map[quorum.Node][]byte
	if err == nil {
		shares, err = s.sign(key, list)
	}
	if err != nil {
		return Restored{}, fmt.Errorf("%w\nnothing was changed", err)
	}
	if working {
		plan.DownFor = 0
	}
	err = s.install(ctx, shares)
	leasesOver := time.Now().Add(lock.MaxLease - max(plan.DownFor, 0))
	var highest uint64
	if err == nil {
		highest, err = s.load(ctx, file)
	}
	if err == nil {
		err = s.open(ctx, leasesOver, highest)
	}
	if err != nil {
		return Restored{}, fmt.Errorf("%w\nthe restore is not over, and the nodes may answer nobody: run the same command again", err)
	}
	s.advise(admin.Public())
	s.result.Token = home.Token(s.next, s.dialer.Moved(s.next)...)
	return s.result, nil
}

// ask puts a request, with any messages that follow it, to a node.
func (s *restorer) ask(ctx context.Context, m roster.Member, patience time.Duration, request *wire.RestoreRequest, more ...wire.Encodable) ([]byte, error) {
	stamped := &wire.RestoreRequest{Kind: request.Kind}
	if s.next != nil {
		stamped.Restore = s.next.Restored().Time
	}
	var refused bool
	answer, err := nodes.Gather(func(part func(*wire.Outcome) bool) (*wire.Outcome, error) {
		last, err := s.dialer.AskInParts(ctx, m, swarm.RestoreProtocol, append([]wire.Encodable{s.hello, stamped}, more...), patience, part)
		refused = err == nil
		return last, err
	})
	switch {
	case err == nil:
		return answer, nil
	case refused:
		return nil, fmt.Errorf("node %s refused: %s", m.Name, printable(err.Error()))
	}
	return nil, fault.Because(ErrNoQuorum, fmt.Sprintf("node %s at %s cannot be reached (%s), and a restore needs every node that it names", m.Name, m.Address, describe(err)), ctx.Err())
}

// everyNode runs f for each of the new members at once.
func (s *restorer) everyNode(f func(quorum.Node, roster.Member) error) error {
	errs := make([]error, quorum.MaxNodes)
	var askers sync.WaitGroup
	for n := range s.next.Quorums().All().Nodes() {
		askers.Go(func() { errs[n] = f(n, s.next.Members()[n]) })
	}
	askers.Wait()
	return errors.Join(errs...)
}

// rosters asks nodes what they have. It is nil for one that is empty, or has an error.
func (s *restorer) rosters(ctx context.Context, members []roster.Member, patience time.Duration) ([]*roster.Roster, error) {
	found, errs := make([]*roster.Roster, len(members)), make([]error, len(members))
	var askers sync.WaitGroup
	for i, m := range members {
		askers.Go(func() {
			var askErr error
			r, err := nodes.ReadRoster(s.old.Swarm(), func(request *wire.CopyRequest) (answer []byte, _ error) {
				answer, askErr = s.ask(ctx, m, patience, &wire.RestoreRequest{Kind: &wire.RestoreRequest_Copy{Copy: request}})
				return answer, askErr
			})
			if err == nil {
				found[i] = r
			} else if !errors.Is(err, nodes.ErrEmpty) {
				errs[i] = cmp.Or(askErr, fault.New(ErrCorrupt, "node %s shows a false roster (%v): leave it out", m.Name, err))
			}
		})
	}
	askers.Wait()
	return found, errors.Join(errs...)
}

// survey finds the latest roster, and reports whether a quorum of its members still runs.
func (s *restorer) survey(ctx context.Context, list []*wire.Member, joined *roster.Roster) (working bool, err error) {
	named, err := roster.ParseMembers(list)
	if err != nil {
		return false, err
	}
	found, err := s.rosters(ctx, named, s.options.patience())
	if err = cmp.Or(err, s.consider("this home", joined)); err != nil {
		return false, err
	}
	for i, m := range named {
		if s.had[m.Key] = found[i]; found[i] != nil {
			s.result.Survivors = append(s.result.Survivors, m.Name)
		}
		if err := s.consider("node "+m.Name, found[i]); err != nil {
			return false, err
		}
	}
	var strays []roster.Member
	for n := range s.old.Quorums().All().Nodes() {
		if m := s.old.Members()[n]; !slices.ContainsFunc(named, func(o roster.Member) bool { return o.Key == m.Key }) {
			strays = append(strays, m)
		}
	}
	found, _ = s.rosters(ctx, strays, strayPatience) // they are expected to be gone
	var living, left quorum.Set
	for n := range s.old.Quorums().All().Nodes() {
		m := s.old.Members()[n]
		if i := slices.Index(strays, m); i >= 0 && found[i] != nil {
			left |= quorum.Only(n)
		} else if s.had[m.Key] != nil {
			living |= quorum.Only(n)
		}
	}
	old, names := s.old.Quorums(), strings.Join(s.old.NodeNames(left), ", ")
	if old.Old.HasQuorum(left) || old.New.HasQuorum(left) {
		return false, fault.New(ErrInvalid, "the old nodes %s still run, and would go on as a second swarm: name them too, or stop them", names)
	}
	if left != 0 {
		s.options.warn("%s of the old nodes still runs and was not named, so newer versions there are not kept; stop it, and wipe its disk, which has a key share", names)
	}
	if backup := s.result.Backup.Roster; s.old.Epoch() < backup.Epoch() {
		return false, fault.New(ErrInvalid, "the swarm was restored from an older backup since this one was made, and has lost changes of the roster that this one needs: restore it onto empty nodes, from a new home")
	}
	return old.IsQuorum(living | left), ctx.Err()
}

// consider takes a roster, which may be nil, if it is later than all so far.
func (s *restorer) consider(whose string, r *roster.Roster) error {
	switch {
	case r == nil, s.old.Continues(r), s.old.Supersedes(r):
	case r.Continues(s.old), r.Supersedes(s.old):
		s.old = r
	default:
		return fault.New(ErrCorrupt, "the roster of %s contradicts that of the backup, this home or another node, so an admin's key has signed two histories: leave out whichever is false", whose)
	}
	return nil
}

// sign makes the restored roster, and returns each member's share under it.
func (s *restorer) sign(key home.Recovery, list []*wire.Member) (map[quorum.Node][]byte, error) {
	seats, indexes, free := make([]quorum.Node, len(list)), make([]threshold.Index, len(list)), len(s.old.Members())
	for i, m := range list {
		var known bool
		if seats[i], known = s.old.Member(receipt.PublicKey(m.Key)); !known {
			seats[i], free = quorum.Node(free), free+1
		}
		indexes[i] = s.old.ShareIndex(seats[i])
	}
	if free > quorum.MaxNodes {
		return nil, fault.New(ErrInvalid, "a swarm can have %d nodes in its whole life, and this one has room for %d more: `quorate recover` the data, and found another", quorum.MaxNodes, quorum.MaxNodes-len(s.old.Members()))
	}
	public, dealt, err := threshold.Redeal(rand.Reader, key.Seed, quorum.First(len(list)).Q(), indexes)
	if err != nil {
		return nil, err
	}
	shares, backup := map[quorum.Node][]byte{}, s.result.Backup.summary
	for i, n := range seats {
		shares[n] = dealt[i].Bytes()
	}
	change := &wire.Restore{Members: list, Commitments: public.Bytes(), Backup: backup.Digest[:], BackupTime: backup.Began}
	s.next, err = s.old.Extend(s.old.Sign(key.Key(), &wire.Change{Kind: &wire.Change_Restore{Restore: change}}, max(clock.Now().Wall, s.old.Restored().Time+1)))
	return shares, err
}

// install returns once every node has started again under the new roster. From then on
// the survivors renew no lease and take no write.
func (s *restorer) install(ctx context.Context, shares map[quorum.Node][]byte) error {
	var pages []wire.Encodable
	for have := roster.Epoch(0); have < s.next.Epoch(); {
		page := s.next.Page(have)
		pages, have = append(pages, &wire.Chain{Changes: page}), have+roster.Epoch(len(page))
	}
	pages = append(pages, new(wire.Chain))
	err := s.everyNode(func(n quorum.Node, m roster.Member) error {
		install := &wire.Install{Share: shares[n]}
		if had := s.had[m.Key]; had != nil {
			hash := had.Hash()
			install.Had = hash[:]
		}
		if _, err := s.ask(ctx, m, restorePatience, &wire.RestoreRequest{Kind: &wire.RestoreRequest_Install{Install: install}}, pages...); err != nil {
			return err
		}
		for start := time.Now(); ; {
			_, err := s.sync(ctx, m)
			if err == nil || time.Since(start) > restartPatience || pause(ctx, retryEvery) != nil {
				return err
			}
			s.options.progress("waiting for node %s to start again", m.Name)
		}
	})
	if err != nil {
		return err
	}
	return errors.Join(s.home.SaveRoster(s.next), s.home.SaveInvite(""))
}

// sync returns a node's wall clock, once it has synced all that it was given.
func (s *restorer) sync(ctx context.Context, m roster.Member) (wall int64, err error) {
	var restored wire.Restored
	answer, err := s.ask(ctx, m, restorePatience, &wire.RestoreRequest{Kind: &wire.RestoreRequest_Sync{Sync: true}})
	if err == nil {
		err = restored.UnmarshalVT(answer)
	}
	return restored.Wall, err
}

// open lets the nodes serve, once no old lease runs. No fence was ever above the clock
// of the honest nodes that granted it, so the present is above them all.
func (s *restorer) open(ctx context.Context, leasesOver time.Time, highest uint64) error {
	if wait := time.Until(leasesOver); wait > time.Second {
		s.options.warn("the nodes have the data, and stay closed for %s more, until the last leases from before have run out", wait.Round(time.Second))
	}
	if err := pause(ctx, time.Until(leasesOver)); err != nil {
		return err
	}
	walls := make([]int64, quorum.MaxNodes)
	err := s.everyNode(func(n quorum.Node, m roster.Member) (err error) {
		walls[n], err = s.sync(ctx, m)
		return err
	})
	if err != nil {
		return err
	}
	floor := max(highest, uint64(max(clock.Now().Wall, quorum.Vouched(s.next.Quorums(), walls))))
	return s.everyNode(func(_ quorum.Node, m roster.Member) error {
		_, err := s.ask(ctx, m, restorePatience, &wire.RestoreRequest{Kind: &wire.RestoreRequest_Open{Open: floor}})
		return err
	})
}

// advise says what is left for people to do.
func (s *restorer) advise(admin receipt.PublicKey) {
	if by := s.result.Backup.summary.Admin; !s.next.IsAdmin(by) {
		s.options.warn("the backup was signed by %s, who is no longer an admin", s.next.NameOf(by))
	}
	if !s.next.IsAdmin(admin) {
		s.options.warn("this home is not an admin's; if their keys are lost, run `quorate admin reset`")
	}
	for _, f := range s.next.Functions() {
		if f.Providers&^s.next.Quorums().All() != 0 {
			s.options.warn("the function %q has lost providers: remove it, and add it with new ones; `quorate recover` gives its module, if it has one", f.Name)
		}
	}
}
