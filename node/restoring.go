package node

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/handover"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	maxRestoreHello = 256 << 10
	restoreTimeout  = time.Minute
	// pendingFile holds a restored roster, until the node's store has been rebuilt under it.
	pendingFile = "restore.pending"
)

// ErrRestored is why a node stops when `quorate restore` has given it a roster. It
// carries on once it is started again, which [Run] does.
var ErrRestored = errors.New("it is being restored, and must be started again")

// serveRestore answers one request of the recovery key's.
func (n *Node) serveRestore(stream *swarm.Stream, admin, connection receipt.PublicKey) {
	var hello wire.RestoreHello
	stream.Within(foundingTimeout)
	if stream.Receive(&hello, maxRestoreHello) != nil {
		return
	}
	founded, roles, err := n.admitRestore(&hello, admin, connection)
	limit := wire.MaxFrame
	if err != nil {
		limit = maxFounding // it is read only so that the refusal arrives
	}
	var request wire.RestoreRequest
	stream.Within(restoreTimeout)
	if stream.Receive(&request, limit) != nil {
		return
	}
	var answer []byte
	switch install := request.GetInstall(); {
	case err != nil:
	case install != nil:
		if err = n.prepare(stream, founded, install); err == nil {
			defer n.stop(ErrRestored)
			defer func() { _, _ = stream.Next(0) }() // until the answer has been read
		}
	case roles != nil:
		answer, err = roles.mover.Restore(n.ctx, &request)
	case !request.GetCopy().GetRoster():
		err = handover.ErrEmpty
	}
	handover.Conclude(stream, answer, err)
}

// admitRestore returns the genesis of the swarm to restore, and the node's roles, if it has any.
func (n *Node) admitRestore(hello *wire.RestoreHello, admin, connection receipt.PublicKey) (*roster.Roster, *roles, error) {
	founded, err := roster.Found(receipt.Ed25519{}, hello.Genesis)
	if err != nil {
		return nil, nil, err
	}
	if key, err := journal.CheckHello(founded.Notary(), hello.Recovery, connection); err != nil || !founded.IsRecovery(key) {
		return nil, nil, errors.New("only the swarm's recovery key can restore it")
	}
	by, err := journal.CheckHello(founded.Notary(), hello.Admin, connection)
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.ctx.Err() != nil:
		return nil, nil, errors.New("it is shutting down")
	case n.roles != nil && n.roles.keeper.Roster().Swarm() != founded.Swarm():
		return nil, nil, errors.New("it belongs to another swarm")
	case n.roles == nil && n.joins != founded.Swarm() && (err != nil || by != admin || admin == receipt.PublicKey{}):
		return nil, nil, errors.New("it was started with another --admin or --join")
	}
	return founded, n.roles, nil
}

// prepare durably stores a restored roster and the node's share under it, for the next start.
func (n *Node) prepare(stream *swarm.Stream, r *roster.Roster, install *wire.Install) (err error) {
	for {
		var page wire.Chain
		if err := stream.Receive(&page, wire.MaxFrame); err != nil {
			return err
		}
		if len(page.Changes) == 0 {
			break
		}
		if r, err = r.Extend(page.Changes...); err != nil {
			return err
		}
	}
	self, seated := r.Serving(n.key.Public())
	share, err := threshold.ParseKeyShare(install.Share)
	if r.Restored().Epoch != r.Epoch() || !seated || err != nil || share.Index() != r.ShareIndex(self) || r.Key().CheckKeyShare(share) != nil {
		return errors.New("that is no restore with a seat and a share for it")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.roles != nil {
		own := n.roles.keeper.Roster()
		hash := own.Hash()
		switch {
		case own.Hash() == r.Hash() && n.roles.mover.Blank(): // it was started with --join, and has found its seat
		case !r.Supersedes(own):
			return errors.New("it has been through that restore, or a later one")
		case !bytes.Equal(hash[:], install.Had) && !r.Continues(own):
			return errors.New("its roster has changed meanwhile")
		}
	}
	if err := n.keyring.Stage(r.Key(), share); err != nil {
		return err
	}
	return home.WriteFile(n.path(pendingFile), wire.Encode(&wire.Chain{Changes: r.Since(0)}))
}

// install carries out a restore that is pending. The node keeps its objects, and sets
// aside its locks, journal, audit log and events. After a crash it does the same again.
func (n *Node) install() error {
	encoded, err := os.ReadFile(n.path(pendingFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var chain wire.Chain
	if err := errors.Join(err, chain.UnmarshalVT(encoded)); err != nil {
		return err
	}
	r, err := roster.Restore(receipt.Ed25519{}, chain.Changes)
	if err != nil {
		return err
	}
	aside := n.path(fmt.Sprint("before-restore-", r.Restored().Time))
	err, n.store = n.store.Close(), nil
	if err := errors.Join(err, n.setAside(aside, "store", "snapshots", "events")); err != nil {
		return err
	}
	if n.store, err = store.Open(n.path("store"), n.config.Log); err != nil {
		return err
	}
	survived, err := n.carryOver(filepath.Join(aside, "store"))
	if err := errors.Join(err, handover.MarkRestoring(n.store)); err != nil {
		return err
	}
	if _, err := keeper.Found(n.store, r); err != nil {
		return err
	}
	if err := errors.Join(os.Remove(n.path(pendingFile)), home.SyncDir(n.dir)); err != nil {
		return err
	}
	if !survived {
		return os.RemoveAll(aside)
	}
	n.config.Log.Info("the swarm is being restored; this node's old audit log and events are set aside", "folder", aside)
	return nil
}

// setAside moves those of the node's folders that have not been moved.
func (n *Node) setAside(aside string, folders ...string) error {
	if err := home.MakeDir(aside); err != nil {
		return err
	}
	for _, folder := range folders {
		// Rename refuses to replace a folder.
		if err := os.Rename(n.path(folder), filepath.Join(aside, folder)); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return errors.Join(home.SyncDir(aside), home.SyncDir(n.dir))
}

// carryOver copies the objects from an old store, and reports whether that was a member's.
func (n *Node) carryOver(dir string) (survived bool, err error) {
	const batchBytes = 256 << 10
	old, err := store.Open(dir, n.config.Log)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, old.Close()) }()
	k, err := keeper.Load(old)
	if k == nil {
		return false, err
	}
	var ops []store.Op
	var size int
	for _, prefix := range access.ObjectKeys() {
		err := old.Scan(prefix, prefix, func(key, value []byte) (_ bool, err error) {
			ops = append(ops, store.Op{Key: slices.Clone(key), Value: slices.Clone(value)})
			if size += len(key) + len(value); size >= batchBytes {
				err, ops, size = n.store.Write(ops...), nil, 0
			}
			return err == nil, err
		})
		if err != nil {
			return true, err
		}
	}
	return true, n.store.Write(ops...)
}
