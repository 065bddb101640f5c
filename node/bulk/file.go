package bulk

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/node/bulk/remote"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// reserve is the room that fragments leave on the disk. It is more than the store's, so
// that a large object is refused while locks and small ones go on.
const reserve = 256 << 20

type buffer [256 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// openFolder removes the temporary files of uploads that a crash cut short.
func (s *Service) openFolder() error {
	if err := home.MakeDir(s.Dir); err != nil {
		return err
	}
	return s.eachFile(func(name string) error {
		if strings.HasPrefix(name, ".") {
			return os.Remove(filepath.Join(s.Dir, name))
		}
		return nil
	})
}

func (s *Service) eachFile(visit func(name string) error) error {
	dir, err := os.Open(s.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	for {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for _, name := range names {
			err = cmp.Or(err, visit(name))
		}
		if err != nil {
			return err
		}
	}
}

func (s *Service) path(id bulk.ID, code bulk.Code) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%s.%d", id, code))
}

// parseName undoes [Service.path] and [Service.markerPath]. The number is a code or an epoch.
func parseName(name string) (id bulk.ID, number uint64, marker, ok bool) {
	stem, suffix, _ := strings.Cut(name, ".")
	suffix, marker = strings.CutPrefix(suffix, markerTag)
	raw, hexErr := hex.DecodeString(stem)
	number, err := strconv.ParseUint(suffix, 10, 64)
	if hexErr != nil || err != nil || len(raw) != len(id) {
		return id, 0, false, false
	}
	return bulk.ID(raw), number, marker, true
}

func touch(path string) error { return os.Chtimes(path, time.Time{}, time.Now()) }

// fragment is an open file.
type fragment struct {
	bulk.Fragment
	file *os.File
	// touched is when it was written, vouched for or scrubbed.
	touched time.Time
}

func (f fragment) close() { _ = f.file.Close() }

func (s *Service) open(ref bulk.Ref, code bulk.Code) (f fragment, err error) {
	if f.file, err = os.Open(s.path(ref.ID(), code)); errors.Is(err, fs.ErrNotExist) {
		return f, remote.ErrLacking
	} else if err != nil {
		return f, err
	}
	info, err := f.file.Stat()
	if err == nil {
		f.touched = info.ModTime()
		if f.Fragment, err = bulk.OpenFragment(ref, f.file, info.Size()); errors.Is(err, fault.ErrNewer) {
			err = fault.New(remote.ErrLacking, "%s: %w", filepath.Base(f.file.Name()), err)
		} else if err != nil || f.Code != code {
			err = fault.Because(remote.ErrLacking, "its fragment is damaged, or of another object", nil)
		}
	}
	if err != nil {
		f.close()
	}
	return f, err
}

func (s *Service) has(ref bulk.Ref, code bulk.Code) bool {
	f, err := s.open(ref, code)
	if err == nil {
		f.close()
	}
	return err == nil
}

// openFor opens a fragment that has a part. Only for a chunk does the code matter.
func (s *Service) openFor(ref bulk.Ref, part bulk.Part, code bulk.Code) (f fragment, err error) {
	if part.Kind == wire.BulkPart_CHUNK {
		return s.open(ref, code)
	}
	for _, code := range bulk.Codes(s.Keeper.Roster()) {
		if f, err = s.open(ref, code); !errors.Is(err, remote.ErrLacking) {
			break
		}
	}
	return f, err
}

func (s *Service) removeFragments(id bulk.ID) error {
	for _, code := range bulk.Codes(s.Keeper.Roster()) {
		if err := os.Remove(s.path(id, code)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return home.SyncDir(s.Dir)
}

// filling is a fragment's file while it is written.
type filling struct {
	file io.Writer
	free func() (uint64, error)
}

func (s *Service) filling(write func(io.Writer) error) func(*os.File) error {
	return home.Streaming(func(file io.Writer) error { return write(&filling{file, s.Store.Free}) })
}

func (f *filling) Write(p []byte) (int, error) {
	if free, err := f.free(); err != nil || free < reserve+uint64(len(p)) {
		return 0, cmp.Or(err, fmt.Errorf("its disk is full: %d MiB are free, and large objects leave %d MiB", free>>20, reserve>>20))
	}
	return f.file.Write(p)
}

// receive stores an upload. It leaves nothing if that is cut short, and never replaces a
// fragment. Admit is asked before each frame, with how much of the bulk that stands for, and
// the id to count it under.
func (s *Service) receive(stream *swarm.Stream, ref bulk.Ref, code bulk.Code, admit func(id bulk.ID, more uint64) error) error {
	if ref.Bucket != 0 || !slices.Contains(bulk.Codes(s.Keeper.Roster()), code) {
		return errors.New("the swarm does not store objects that way")
	}
	// It counts apart while it arrives, or discarding the bulk would wipe the debt and leave the file.
	var arriving bulk.ID
	rand.Read(arriving[:])
	defer s.ledger.settle(arriving)
	if err := admit(arriving, fileCharge); err != nil {
		return err
	}
	if err := stream.Send(new(wire.BulkAnswer)); err != nil {
		return err
	}
	stream.Within(0) // the input may be a slow pipe, and a connection that dies is noticed
	longest := bulk.Layout{Code: code, Cover: ^quorum.Set(0)}.Length(bulk.Largest())
	shares := uint64(max(len(s.layouts(s.Keeper.Roster())), 1))
	err := home.CreateFileWith(s.path(ref.ID(), code), s.filling(func(w io.Writer) error {
		buffer := buffers.Get().(*buffer)
		defer buffers.Put(buffer)
		for left := uint64(longest); ; {
			size, err := binary.ReadUvarint(stream)
			if err != nil || size == 0 {
				return err
			} else if size > min(left, wire.MaxFrame) {
				return errMalformed
			} else if err := admit(arriving, size*uint64(code)/shares); err != nil {
				return err
			}
			for left -= size; size > 0; {
				run := buffer[:min(size, uint64(len(buffer)))]
				if _, err := io.ReadFull(stream, run); err != nil {
					return err
				}
				if _, err := w.Write(run); err != nil {
					return err
				}
				size -= uint64(len(run))
			}
		}
	}))
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	s.removing.Lock()
	defer s.removing.Unlock()
	if _, err := os.Stat(s.path(ref.ID(), code)); err == nil {
		s.ledger.move(arriving, ref.ID())
	}
	return nil
}
