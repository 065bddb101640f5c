package bulk

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/quorate/quorate/node/bulk/bucket"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// borrowRest is the least time between two attempts to get a bucket's key from the others.
const borrowRest = 10 * time.Second

// keys is the node's keys to buckets. Each lies in a file of its own, by the bucket's URL.
type keys struct {
	mu       sync.Mutex
	open     map[string]*bucket.Bucket
	refused  map[string]bool // by the server, since it was last set
	borrowed map[string]time.Time
}

func (s *Service) keyPath(b *wire.Bucket) string {
	return filepath.Join(s.KeyDir, fmt.Sprintf("%.16x.key", sha256.Sum256([]byte(b.GetUrl()))))
}

func (s *Service) chosen(epoch uint64) (*wire.Bucket, error) {
	b, ok := s.Keeper.Roster().BucketOf(roster.Epoch(epoch))
	if !ok {
		return nil, errors.New("the swarm has no such bucket")
	}
	return b.Bucket, nil
}

func (s *Service) loadKey(b *wire.Bucket) (*wire.BucketKey, error) {
	key := new(wire.BucketKey)
	encoded, err := os.ReadFile(s.keyPath(b))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it has no key to the bucket; an admin can give it one with `quorate bucket key`")
	} else if err == nil {
		err = key.UnmarshalVT(encoded)
	}
	return key, err
}

// withBucket runs f on the bucket that was chosen at an epoch.
func (s *Service) withBucket(epoch uint64, f func(*bucket.Bucket) error) error {
	chosen, err := s.chosen(epoch)
	if err != nil {
		return err
	}
	b, err := s.openBucket(chosen)
	if err != nil {
		return err
	}
	if err = f(b); errors.Is(err, bucket.ErrKey) {
		s.keys.mu.Lock()
		defer s.keys.mu.Unlock()
		s.keys.refused[chosen.Url] = true
	}
	return err
}

func (s *Service) openBucket(chosen *wire.Bucket) (*bucket.Bucket, error) {
	s.keys.mu.Lock()
	defer s.keys.mu.Unlock()
	if b := s.keys.open[chosen.Url]; b != nil {
		return b, nil
	}
	key, err := s.loadKey(chosen)
	if err != nil {
		return nil, err
	}
	b, err := bucket.Open(key)
	if err == nil {
		s.keys.open[chosen.Url] = b
	}
	return b, err
}

// setKey keeps a key, once it has been seen to work. That of a bucket which the admins have
// yet to approve is kept untried.
func (s *Service) setKey(ctx context.Context, key *wire.BucketKey) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	b, err := bucket.Open(key)
	if err != nil {
		return err
	}
	if s.Keeper.Roster().MayContact(key.Bucket) {
		if err := b.Probe(ctx); err != nil {
			return err
		}
	}
	s.keys.mu.Lock()
	defer s.keys.mu.Unlock()
	if err := errors.Join(home.MakeDir(s.KeyDir), home.WriteFile(s.keyPath(key.Bucket), wire.Encode(key))); err != nil {
		return err
	}
	s.keys.open[key.Bucket.Url], s.keys.refused[key.Bucket.Url] = b, false
	return nil
}

func (s *Service) lendKey(epoch uint64) (answer *wire.BulkAnswer, err error) {
	chosen, err := s.chosen(epoch)
	if answer = new(wire.BulkAnswer); err == nil {
		answer.Key, err = s.loadKey(chosen)
	}
	return answer, err
}

// borrowKey asks the other members for a bucket's key, if the node has none that works. A
// failure is only logged: a bucket that is away must not hold up a change of members.
func (s *Service) borrowKey(ctx context.Context, epoch uint64) {
	chosen, err := s.chosen(epoch)
	if err != nil {
		return
	}
	_, err = s.openBucket(chosen)
	s.keys.mu.Lock()
	due := (err != nil || s.keys.refused[chosen.Url]) && time.Since(s.keys.borrowed[chosen.Url]) > borrowRest
	if due {
		s.keys.borrowed[chosen.Url] = time.Now()
	}
	s.keys.mu.Unlock()
	if !due {
		return
	}
	for n := range (s.Keeper.Roster().Quorums().All() &^ quorum.Only(s.Self)).Nodes() {
		var answer *wire.BulkAnswer
		if answer, err = s.peers.Ask(ctx, n, &wire.BulkRequest{Kind: &wire.BulkRequest_Borrow{Borrow: epoch}}); err == nil {
			// The roster says where the bucket is, and not the lender.
			if err = s.setKey(ctx, &wire.BucketKey{Bucket: chosen, Id: answer.Key.GetId(), Secret: answer.Key.GetSecret()}); err == nil {
				return
			}
		}
	}
	s.Log.Warn("no member has a key that opens the bucket; see `quorate bucket key`", "bucket", chosen.Url, "error", err)
}
