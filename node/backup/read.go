package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"io/fs"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Summary describes a backup that was read to its end.
type Summary struct {
	// Roster is that of the swarm which the backup names. Anyone can found a swarm, so
	// the caller must still see that it is the right one.
	Roster *roster.Roster
	// Digest is the hash that Admin signed.
	Digest receipt.Hash
	Admin  receipt.PublicKey
	// Began is in Unix microseconds.
	Began int64
	// Versions counts those with content, and Bytes is their plaintext.
	Objects, Versions, Bytes, Modules uint64
}

// Visitor is told what a backup holds. Each of its functions may be nil. Nothing that they
// are given is known to be an admin's until [Read] has returned.
type Visitor struct {
	// Object comes before the name's versions, which go from the head down to the first.
	Object  func(name string, head *wire.Mark) error
	Version func(Version) error
	Module  func(hash receipt.Hash, module []byte) error
	Log     func(archive io.Reader) error
}

func corrupt(format string, args ...any) error { return fault.New(fault.ErrCorrupt, format, args...) }

// CheckPayload is the [Visitor.Version] that holds a large version against its record.
func CheckPayload(v Version) error {
	if v.Payload == nil {
		return nil
	}
	size, root, err := bulk.Cut(v.Payload, func(bulk.Part, []byte) error { return nil })
	if err == nil && (size != v.Size || !bytes.Equal(root, v.Bulk.Root)) {
		return corrupt("version %d of %q is not what its author signed", v.Version, v.Name)
	}
	return err
}

// frames reads a backup's parts, and hashes those before the seal.
type frames struct {
	from  *bufio.Reader
	sum   hash.Hash
	ahead *wire.BackupPart // read, and not yet taken
	data  []byte           // the rest of a data part
	err   error
}

func (f *frames) peek() (*wire.BackupPart, error) {
	if f.ahead == nil && f.err == nil {
		f.ahead, f.err = f.next()
	}
	return f.ahead, f.err
}

func (f *frames) next() (*wire.BackupPart, error) {
	start, err := f.from.Peek(binary.MaxVarintLen32)
	if err != nil {
		return nil, cutShort(err)
	}
	size, n := binary.Uvarint(start)
	if n <= 0 || size > wire.MaxFrame {
		return nil, corrupt("it is damaged: a part has an impossible length")
	}
	frame, p := make([]byte, n+int(size)), new(wire.BackupPart)
	if _, err := io.ReadFull(f.from, frame); err != nil {
		return nil, cutShort(err)
	}
	if p.UnmarshalVTUnsafe(frame[n:]) != nil {
		return nil, corrupt("it is damaged: a part is malformed")
	}
	if seal := p.GetSeal(); seal == nil {
		f.sum.Write(frame)
	} else if !bytes.Equal(frame, swarm.Frame(sealPart(seal.Body, seal.Signature))) { // no hash covers its framing
		return nil, corrupt("it is damaged: its seal is malformed")
	}
	return p, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return corrupt("it was cut short")
	}
	return err
}

// Read yields the data parts that come next.
func (f *frames) Read(to []byte) (int, error) {
	for len(f.data) == 0 {
		p, err := f.peek()
		if err != nil {
			return 0, err
		}
		if f.data = p.GetData(); len(f.data) == 0 {
			return 0, io.EOF
		}
		f.ahead = nil
	}
	n := copy(to, f.data)
	f.data = f.data[n:]
	return n, nil
}

// reading is the state of one [Read].
type reading struct {
	frames
	Visitor
	Summary
	name   string
	wanted *wire.Mark // the version of name that must come next
	purged bool       // a later version was, so the rest must be
}

// Read goes through a backup. It fails with [fault.ErrCorrupt] unless every byte is as an
// admin of its roster wrote it, and with a visitor's error if that returns one.
func Read(from io.Reader, visitor Visitor) (Summary, error) {
	r := &reading{from: bufio.NewReader(from), sum: sha256.New(), Visitor: visitor}
	line, err := r.from.ReadSlice('\n')
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return Summary{}, err
	} else if string(line) != firstLine+"\n" {
		return Summary{}, cmp.Or(fault.CheckHeader("it", string(line), firstLine), corrupt("it is not a whole file from `quorate backup`"))
	}
	for r.sum.Write(line); ; {
		p, err := r.peek()
		if r.ahead = nil; err == nil {
			err = r.take(p)
		}
		if err != nil {
			return Summary{}, cmp.Or(r.err, err) // damage explains whatever a visitor made of it
		}
		if p.GetSeal() != nil {
			return r.Summary, nil
		}
	}
}

func (r *reading) take(p *wire.BackupPart) error {
	if r.Roster == nil && p.GetRoster() == nil || (r.wanted.GetVersion() > 0) != (p.GetVersion() != nil) {
		return corrupt("it is damaged: its parts are out of order")
	}
	switch kind := p.Kind.(type) {
	case *wire.BackupPart_Roster:
		return r.extend(kind.Roster.GetChanges())
	case *wire.BackupPart_Object:
		return r.object(kind.Object)
	case *wire.BackupPart_Version:
		return r.version(kind.Version)
	case *wire.BackupPart_Module:
		return r.module(kind.Module)
	case *wire.BackupPart_Log:
		if r.Log != nil {
			if err := r.Log(&r.frames); err != nil {
				return err
			}
		}
		return r.skip()
	case *wire.BackupPart_Seal:
		return r.seal(kind.Seal)
	}
	return corrupt("it is damaged: a part is out of place")
}

func (r *reading) skip() error {
	_, err := io.Copy(io.Discard, &r.frames)
	return err
}

func (r *reading) extend(changes []*wire.SignedChange) (err error) {
	if r.Roster == nil && len(changes) > 0 {
		r.Roster, err = roster.Found(receipt.Ed25519{}, changes[0])
	}
	if err == nil && r.Roster != nil {
		r.Roster, err = r.Roster.Extend(changes...)
	}
	if err != nil && !errors.Is(err, fault.ErrNewer) {
		return corrupt("its roster is damaged: %v", err)
	}
	return err
}

func (r *reading) object(h *wire.NamedHead) error {
	if !names.Valid(h.GetName()) || h.Name <= r.name || h.Head.GetVersion() == 0 {
		return corrupt("it is damaged after %q", r.name)
	}
	r.name, r.wanted, r.purged = h.Name, h.Head.Bare(), false
	if r.Objects++; r.Object != nil {
		return r.Object(r.name, r.wanted)
	}
	return nil
}

func (r *reading) version(c *wire.VersionCopy) error {
	record, err := history.ParseAt(r.name, r.wanted, c.Record)
	if errors.Is(err, fault.ErrNewer) {
		return err
	}
	v := Version{Record: record, Body: c.Body}
	if err == nil && !v.Gone() {
		_, err = record.Match(c.Body)
	}
	if err != nil || r.purged && len(c.Body) > 0 {
		return corrupt("version %d of %q is damaged", r.wanted.Version, r.name)
	}
	if r.wanted, r.purged = record.Before(), r.purged || v.Gone(); len(c.Body) > 0 {
		r.Versions, r.Bytes = r.Versions+1, r.Bytes+record.Size
		if record.Bulk != nil {
			v.Payload = &r.frames
		}
	}
	if r.Version != nil {
		err = r.Version(v)
	}
	if err == nil && v.Payload != nil {
		return r.skip()
	}
	return err
}

func (r *reading) module(hash []byte) error {
	module, err := io.ReadAll(io.LimitReader(&r.frames, attest.MaxModule+1))
	sum := sha256.Sum256(module)
	if err != nil || !bytes.Equal(sum[:], hash) {
		return cmp.Or(err, corrupt("the module %.8x is damaged", hash))
	}
	if r.Modules++; r.Module != nil {
		return r.Module(sum, module)
	}
	return nil
}

func (r *reading) seal(signed *wire.Signed) error {
	var seal wire.BackupSeal
	r.sum.Sum(r.Digest[:0])
	if seal.UnmarshalVT(signed.GetBody()) != nil || !bytes.Equal(seal.Digest, r.Digest[:]) {
		return corrupt("it was altered: its content does not match its seal")
	}
	r.Admin, _ = receipt.ParsePublicKey(seal.Admin)
	if !r.Roster.IsAdmin(r.Admin) || !r.Roster.Notary().Verify(r.Admin, sealPurpose, signed.Body, signed.Signature) {
		return corrupt("no admin of the swarm has signed it")
	}
	r.Began = seal.Began
	_, err := r.from.ReadByte()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, corrupt("it goes on after its seal"))
}
