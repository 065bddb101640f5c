package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/quorate/quorate/node/backup"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
)

// BackupInfo describes a backup that has passed verification.
type BackupInfo struct {
	Swarm string `json:"swarm"`
	// Digest is what Admin signed, and what the audit log names after a restore.
	Digest string    `json:"digest"`
	Admin  string    `json:"admin"`
	Began  time.Time `json:"began"`
	Epoch  uint64    `json:"epoch"`
	// Objects counts names, deleted ones too. Versions counts those with content, and Bytes is that.
	Objects  uint64 `json:"objects"`
	Versions uint64 `json:"versions"`
	Bytes    uint64 `json:"bytes"`
	Modules  uint64 `json:"modules"`
	// Entries is how many of the audit log's it holds.
	Entries int64 `json:"entries"`
	// Roster is the backup's own. Anyone can found a swarm, so see that it is the right one.
	Roster *roster.Roster `json:"-"`

	summary backup.Summary
}

// whole reads a file from its start, wherever its offset is.
func whole(f *os.File) io.Reader { return io.NewSectionReader(f, 0, math.MaxInt64) }

// until ends a reader with a context.
type until struct {
	ctx  context.Context
	from io.Reader
}

func (u until) Read(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, &fs.PathError{Op: "read", Path: "the backup", Err: err}
	}
	return u.from.Read(p)
}

// VerifyBackup checks every byte of a file from [Client.Backup], with no network, no key and in
// constant memory. It fails with [ErrCorrupt] unless an admin of the swarm that it names wrote just that.
func VerifyBackup(ctx context.Context, path string) (BackupInfo, error) {
	f, info, err := openBackup(ctx, path)
	if err != nil {
		return info, err
	}
	return info, f.Close()
}

func openBackup(ctx context.Context, path string) (*os.File, BackupInfo, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, BackupInfo{}, fault.New(ErrNotFound, "there is no file %s", path)
	} else if err != nil {
		return nil, BackupInfo{}, err
	}
	info, err := verifyBackup(ctx, f)
	if errors.Is(err, ErrCorrupt) {
		err = fmt.Errorf("%s fails verification: %w; use another copy", path, err)
	}
	if err != nil {
		return nil, info, errors.Join(err, f.Close())
	}
	return f, info, nil
}

func verifyBackup(ctx context.Context, f *os.File) (BackupInfo, error) {
	var entries int64
	s, err := backup.Read(until{ctx, whole(f)}, backup.Visitor{Version: backup.CheckPayload, Log: func(archive io.Reader) error {
		e, err := VerifyArchive(archive)
		entries = e.Last - e.First + 1
		return err
	}})
	if err != nil {
		return BackupInfo{}, err
	}
	return BackupInfo{
		Swarm: fmt.Sprintf("%x", s.Roster.Swarm()), Digest: fmt.Sprintf("%x", s.Digest), Admin: s.Roster.NameOf(s.Admin),
		Began: clock.Date(s.Began), Epoch: uint64(s.Roster.Epoch()), Roster: s.Roster, summary: s,
		Objects: s.Objects, Versions: s.Versions, Bytes: s.Bytes, Modules: s.Modules, Entries: entries,
	}, nil
}

// unlockBackup verifies a backup, and that the files give its swarm's recovery key.
func unlockBackup(ctx context.Context, path string, recoveryFiles []string) (*os.File, BackupInfo, home.Recovery, error) {
	key, err := home.ReadRecovery(recoveryFiles...)
	if err != nil {
		return nil, BackupInfo{}, key, err
	}
	f, info, err := openBackup(ctx, path)
	if err == nil && (info.Roster.Swarm() != key.Swarm || !info.Roster.IsRecovery(key.Key().Public())) {
		err = errors.Join(fault.New(ErrCorrupt, "%s is of swarm %s, and that is not its recovery key, but one of swarm %x", path, info.Swarm, key.Swarm), f.Close())
	}
	return f, info, key, err
}

// Recover decrypts a backup into a folder that is new or empty, with no node and no home. It
// verifies all of the backup first. Each object's latest version goes to the path that is its
// name. Earlier ones, and any whose names collide as paths, go under .quorate, with an index.
func Recover(ctx context.Context, options Options, path string, recoveryFiles []string, dir string) (BackupInfo, error) {
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return BackupInfo{}, fault.New(ErrInvalid, "%s is in the way: name a folder that is new or empty", dir)
	}
	f, info, key, err := unlockBackup(ctx, path, recoveryFiles)
	if err != nil {
		return info, err
	}
	defer func() { _ = f.Close() }() // it was only read
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return info, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return info, err
	}
	return info, errors.Join(backup.Recover(until{ctx, whole(f)}, info.Roster, key.Seed, root, options.warn), root.Close())
}
