// Package keyring keeps a node's share of the swarm key, in files of its own, since the
// store keeps what was deleted.
package keyring

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
)

const (
	shareFile = "share.key"
	// nextDir holds each share that the node has consented to in a resharing. Which of
	// them goes into service, only the handover says.
	nextDir = "share.next"
	maxNext = 256
)

// Keyring is safe for concurrent use.
type Keyring struct {
	// Dir is the node's folder.
	Dir string

	mu    sync.Mutex
	epoch roster.Epoch // of the latest roster that the files were made to fit
}

func (k *Keyring) nextPath(sharing *threshold.PublicKey) string {
	return filepath.Join(k.Dir, nextDir, fmt.Sprintf("%x.key", sha256.Sum256(sharing.Bytes())))
}

func parse(r *roster.Roster, self quorum.Node, encoded []byte) (*threshold.KeyShare, error) {
	share, err := threshold.ParseKeyShare(encoded)
	if err != nil {
		return nil, err
	}
	if share.Index() != r.ShareIndex(self) || r.Key().CheckKeyShare(share) != nil {
		return nil, errors.New("it is not this node's share of the swarm key")
	}
	return share, nil
}

// Found stores the share that a founder was dealt.
func (k *Keyring) Found(r *roster.Roster, self quorum.Node, encoded []byte) error {
	if _, err := parse(r, self, encoded); err != nil {
		return fmt.Errorf("the share was refused: %w", err)
	}
	return home.WriteFile(filepath.Join(k.Dir, shareFile), encoded)
}

// Stage durably stores a share that a handover may put into service.
func (k *Keyring) Stage(sharing *threshold.PublicKey, share *threshold.KeyShare) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := home.MakeDir(filepath.Join(k.Dir, nextDir)); err != nil {
		return err
	}
	if staged, err := os.ReadDir(filepath.Join(k.Dir, nextDir)); err != nil || len(staged) >= maxNext {
		return errors.Join(err, errors.New("it has been through too many attempts: run `quorate member cancel`, and start again"))
	}
	return home.WriteFile(k.nextPath(sharing), share.Bytes())
}

// Share returns the node's share under a roster that is durable, or nil if it has none.
// It puts a staged one into service, and erases those that can be of no more use.
func (k *Keyring) Share(r *roster.Roster, self quorum.Node) (*threshold.KeyShare, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// An earlier roster may not know of the share that is in service, and would have it erased.
	if r.Epoch() < k.epoch {
		return nil, errors.New("the members have changed meanwhile")
	}
	k.epoch = r.Epoch()
	path := filepath.Join(k.Dir, shareFile)
	var err error
	if staged, readErr := os.ReadFile(k.nextPath(r.Key())); readErr == nil {
		if err = erase(path); err == nil {
			err = home.WriteFile(path, staged)
		}
		if err == nil {
			err = erase(k.nextPath(r.Key()))
		}
	} else if !errors.Is(readErr, fs.ErrNotExist) {
		err = readErr
	} else if !r.Sharing().Holders.Has(self) {
		err = erase(path)
	}
	if err == nil && r.Changing() == 0 {
		staged, _ := os.ReadDir(filepath.Join(k.Dir, nextDir)) // most often there is no such folder
		for _, file := range staged {
			err = errors.Join(err, erase(filepath.Join(k.Dir, nextDir, file.Name())))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("change the key share: %w", err)
	}
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the key share: %w", err)
	}
	share, err := parse(r, self, encoded)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", path, err)
	}
	return share, nil
}

// erase unlinks a file and then overwrites it, so that a crash leaves no spoilt one.
func erase(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err = errors.Join(os.Remove(path), home.SyncDir(filepath.Dir(path))); err == nil {
		_, err = f.Write(make([]byte, 64))
	}
	return errors.Join(err, f.Sync(), f.Close())
}
