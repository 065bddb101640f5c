// Package tfstate keeps an OpenTofu state in one object, and its lock in another.
//
// OpenTofu's lock has no lease and may be used through any gateway, while a hold belongs
// to one process. So the lock is a record, and every step reads that record and acts on
// it under a brief exclusive hold on the state's name. The state is written under that
// hold, so the nodes refuse the write of a gateway that stalled while the lock changed hands.
package tfstate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

// CleanName returns the one accepted spelling of a state's name, or says what is wrong with it.
func CleanName(name string) (string, error) {
	name, err := client.CleanName(name)
	if err != nil {
		return "", err
	}
	if strings.HasSuffix(name, lockSuffix) {
		return "", fault.New(client.ErrInvalid, "%q names the lock of another state: drop the %s", name, lockSuffix)
	}
	_, err = client.CleanName(name + lockSuffix)
	return name, err
}

// State is one state, as one user has it. Each of its methods may be repeated after a failure.
type State struct {
	Client *client.Client
	// Name is from [CleanName].
	Name string
	// Wait bounds the wait for others' holds on the name.
	Wait time.Duration
}

// step runs f under the hold, with the lock's record or nil.
func (s State) step(ctx context.Context, f func(*client.Hold, *record) error) error {
	waiting, cancel := context.WithTimeout(ctx, s.Wait)
	defer cancel()
	hold, err := s.Client.Lock(waiting, s.Name)
	if err != nil {
		return err
	}
	lock, err := s.record(ctx)
	if err == nil {
		err = f(hold, lock)
	}
	return cmp.Or(err, hold.Release(ctx))
}

// head returns the state's version, or the zero one if there is no state.
func head(ctx context.Context, hold *client.Hold) (client.Version, error) {
	o, err := hold.Get(ctx, client.Unread())
	if errors.Is(err, client.ErrNotFound) {
		return client.Version{}, nil
	}
	return o.Version, err
}

// Lock takes the lock until it is unlocked, or fails with a [*LockedError].
func (s State) Lock(ctx context.Context, info Info) error {
	err := s.step(ctx, func(hold *client.Hold, lock *record) error {
		switch {
		case lock != nil && lock.ID == info.ID:
			return nil
		case lock != nil:
			return lock.holder()
		}
		current, err := head(ctx, hold)
		if err != nil {
			return err
		}
		info.Path = s.Name
		return s.save(ctx, &record{Info: info, StateVersion: current.Number})
	})
	if errors.Is(err, client.ErrBusy) { // OpenTofu goes on waiting only for a holder that has an ID
		return &LockedError{Info{ID: "quorate-lock", Path: s.Name, Info: err.Error() + "; see `quorate locks`", Created: time.Now().UTC()}}
	}
	return err
}

// Unlock ends the lock with that ID. It fails with a [*LockedError] if another is held.
func (s State) Unlock(ctx context.Context, id string) error {
	return s.unlock(ctx, func(lock *record) bool { return lock.ID == id })
}

// ForceUnlock ends whatever lock is held.
func (s State) ForceUnlock(ctx context.Context) error {
	return s.unlock(ctx, func(*record) bool { return true })
}

func (s State) unlock(ctx context.Context, meant func(*record) bool) error {
	removed := false
	err := s.step(ctx, func(_ *client.Hold, lock *record) error {
		switch {
		case lock == nil:
			return nil
		case !meant(lock):
			return lock.holder()
		}
		_, err := s.Client.Remove(ctx, s.lockName(), client.IfVersion(lock.stored.Number))
		removed = err == nil
		return err
	})
	if removed { // even if the hold was lost: a forced unlock that is repeated frees whoever came next
		return nil
	}
	return err
}

// Write stores a version with that SHA-256 digest. The ID must be that of the lock, and
// empty if there is none. A holder's write also fails with [client.ErrConflict] if it would
// replace a version that was written past the lock, as by `quorate put`.
func (s State) Write(ctx context.Context, id string, content client.Content, digest []byte) error {
	return s.step(ctx, func(hold *client.Hold, lock *record) error {
		switch {
		case lock == nil && id != "":
			return fault.New(client.ErrConflict, "the lock %q was ended, so nothing was written; compare errored.tfstate with the state before you push it", id)
		case lock == nil:
			_, err := hold.Put(ctx, nil, client.Uploaded(content))
			return err
		case lock.ID != id:
			return lock.holder()
		}
		current, err := head(ctx, hold)
		switch {
		case err != nil:
			return err
		case lock.wrote(current) && bytes.Equal(lock.WriteSHA256, digest):
			return nil
		case !lock.wrote(current) && current.Number != lock.StateVersion:
			return fault.New(client.ErrConflict, "%q was changed past its lock, so nothing was written; see `quorate history`, and compare errored.tfstate with the state before you push it", s.Name)
		}
		// The record goes first, so that it accounts for the state wherever this is cut off.
		lock.StateVersion, lock.WriteFence, lock.WriteSHA256 = current.Number, hold.Fence(), digest
		if err := s.save(ctx, lock); err != nil {
			return err
		}
		_, err = hold.Put(ctx, nil, client.Uploaded(content), client.IfVersion(current.Number))
		return err
	})
}

// Delete removes a state that is not locked. Its history stays.
func (s State) Delete(ctx context.Context) error {
	return s.step(ctx, func(hold *client.Hold, lock *record) error {
		if lock != nil {
			return lock.holder()
		}
		if _, err := hold.Remove(ctx); !errors.Is(err, client.ErrNotFound) {
			return err
		}
		return nil
	})
}
