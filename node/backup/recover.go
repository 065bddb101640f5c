package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// RestDir is the folder, within a recovery's, for all but the objects' latest versions.
	RestDir = ".quorate"
	// IndexFile lists every version, with where it went.
	IndexFile = RestDir + "/index.jsonl"
)

// indexed is a line of the index.
type indexed struct {
	Name    string    `json:"name"`
	Version uint64    `json:"version"`
	User    string    `json:"user"`
	Time    time.Time `json:"time"`
	Path    string    `json:"path,omitempty"`
	Deleted bool      `json:"deleted,omitempty"`
	Purged  bool      `json:"purged,omitempty"`
	Problem string    `json:"problem,omitempty"`
}

type recovery struct {
	root   *os.Root
	roster *roster.Roster
	open   func(*threshold.Capsule) ([]byte, error)
	warn   func(format string, args ...any)
	index  *json.Encoder
	head   uint64
	failed int
}

// Recover decrypts a verified backup, whose roster that is, into an empty folder. An object's
// latest version goes to the path that is its name, if that can be had. A version that
// its author sealed wrongly fails it only after all the others were written.
func Recover(from io.Reader, r *roster.Roster, seed threshold.Seed, root *os.Root, warn func(format string, args ...any)) error {
	c := &recovery{root: root, roster: r, open: seed.Opener(), warn: warn}
	index, err := c.create(IndexFile)
	if err != nil {
		return err
	}
	lines := bufio.NewWriter(index)
	c.index = json.NewEncoder(lines)
	_, err = Read(from, Visitor{
		Object: func(_ string, head *wire.Mark) error {
			c.head = head.Version
			return nil
		},
		Version: c.version,
		Module: func(hash receipt.Hash, module []byte) error {
			return c.write(fmt.Sprintf("%s/modules/%x.wasm", RestDir, hash), bytes.NewReader(module))
		},
		Log: func(archive io.Reader) error { return c.write(RestDir+"/audit.archive", archive) },
	})
	if err = errors.Join(err, lines.Flush(), index.Close()); err == nil && c.failed > 0 {
		return corrupt("%d versions were sealed wrongly by their authors, and no key opens them; all others were recovered: see %s", c.failed, IndexFile)
	}
	syscall.Sync()
	return err
}

func (c *recovery) create(name string) (*os.File, error) {
	if err := c.root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return nil, err
	}
	return c.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (c *recovery) write(name string, content io.Reader) error {
	f, err := c.create(name)
	if err != nil {
		return err
	}
	return c.fill(f, name, content)
}

// fill leaves no file if it fails.
func (c *recovery) fill(f *os.File, name string, content io.Reader) error {
	_, err := io.Copy(f, content)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, c.root.Remove(name))
	}
	return nil
}

func (c *recovery) version(v Version) error {
	line := indexed{Name: v.Name, Version: v.Version, User: c.roster.NameOf(v.AuthorKey()), Time: clock.Date(v.Time), Deleted: v.Deleted(), Purged: v.Gone()}
	if len(v.Body) > 0 {
		plaintext, err := seal.OpenWith(c.open, v.Body, v.Payload)
		if err == nil {
			line.Path, err = c.place(v, plaintext)
		}
		if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
			return err
		} else if err != nil {
			c.warn("version %d of %q cannot be opened: %v", v.Version, v.Name, err)
			line.Path, line.Problem = "", err.Error()
			c.failed++
		}
	}
	return c.index.Encode(line)
}

// place lets the file system say which names collide, since it may fold case or accents.
func (c *recovery) place(v Version, plaintext io.Reader) (string, error) {
	spare := fmt.Sprintf("%s/versions/%x.%d", RestDir, sha256.Sum256([]byte(v.Name)), v.Version)
	if _, once := names.SplitMarker(v.Name); v.Version == c.head && once == "" {
		if top, _, _ := strings.Cut(v.Name, "/"); !strings.EqualFold(top, RestDir) {
			if f, err := c.create(v.Name); err == nil {
				return v.Name, c.fill(f, v.Name, plaintext)
			}
		}
		c.warn("%q cannot have its name as a path, and is in %s", v.Name, spare)
	}
	return spare, c.write(spare, plaintext)
}
