// Package backup is the file that holds a swarm's roster, ciphertext, modules and audit
// log. It is written and read as a stream, in constant memory.
//
// The file is a line, and then [wire.BackupPart] messages, each after its length as a
// varint. The last is an admin's signature on the hash of all that comes before it.
package backup

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"hash"
	"io"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// firstLine is the first line of a backup.
	firstLine = "quorate/backup@v1"

	sealPurpose receipt.Purpose = "backup"
	dataSize                    = 1 << 20
)

// Version is one version of an object, as ciphertext.
type Version struct {
	history.Record
	// Body is empty for a deletion, and for a version that was purged.
	Body []byte
	// Payload follows the body of a large version, and is nil for any other.
	Payload io.Reader
}

// Gone reports whether the version had content, which was purged.
func (v Version) Gone() bool { return len(v.Body) == 0 && !v.Deleted() }

// Writer writes one backup. After an error, what it wrote is of no use.
type Writer struct {
	to     *bufio.Writer
	sum    hash.Hash
	roster *roster.Roster
	buffer []byte
}

// NewWriter starts a backup of the roster's swarm.
func NewWriter(to io.Writer, r *roster.Roster) (*Writer, error) {
	w := &Writer{to: bufio.NewWriterSize(to, dataSize), sum: sha256.New(), buffer: make([]byte, dataSize)}
	if err := w.write([]byte(firstLine + "\n")); err != nil {
		return nil, err
	}
	return w, w.extend(0, r)
}

func (w *Writer) write(data []byte) error {
	w.sum.Write(data)
	_, err := w.to.Write(data)
	return err
}

func (w *Writer) part(p *wire.BackupPart) error { return w.write(swarm.Frame(p)) }

func (w *Writer) extend(have roster.Epoch, r *roster.Roster) error {
	for w.roster = r; have < r.Epoch(); {
		page := r.Page(have)
		if err := w.part(&wire.BackupPart{Kind: &wire.BackupPart_Roster{Roster: &wire.Chain{Changes: page}}}); err != nil {
			return err
		}
		have += roster.Epoch(len(page))
	}
	return nil
}

// with writes a part, and then its data, unless that is nil.
func (w *Writer) with(p *wire.BackupPart, data io.Reader) error {
	if err := w.part(p); err != nil || data == nil {
		return err
	}
	for {
		n, err := data.Read(w.buffer)
		if n > 0 {
			if err := w.part(&wire.BackupPart{Kind: &wire.BackupPart_Data{Data: w.buffer[:n]}}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Object starts the next name, in byte order. All its versions must follow, from the head down.
func (w *Writer) Object(name string, head *wire.Mark) error {
	return w.part(&wire.BackupPart{Kind: &wire.BackupPart_Object{Object: &wire.NamedHead{Name: name, Head: head}}})
}

// Version adds the next version of the object.
func (w *Writer) Version(v Version) error {
	return w.with(&wire.BackupPart{Kind: &wire.BackupPart_Version{Version: &wire.VersionCopy{Record: v.Signed, Body: v.Body}}}, v.Payload)
}

// Module adds the WASI module that has a hash.
func (w *Writer) Module(hash receipt.Hash, module io.Reader) error {
	return w.with(&wire.BackupPart{Kind: &wire.BackupPart_Module{Module: hash[:]}}, module)
}

// Log adds an archive of the audit log.
func (w *Writer) Log(archive io.Reader) error {
	return w.with(&wire.BackupPart{Kind: &wire.BackupPart_Log{Log: true}}, archive)
}

// Seal adds what the roster has gained meanwhile, and ends the backup.
func (w *Writer) Seal(r *roster.Roster, admin receipt.Key, began int64) error {
	if !r.Continues(w.roster) || r.Supersedes(w.roster) {
		return errors.New("the swarm was restored meanwhile")
	}
	if err := w.extend(w.roster.Epoch(), r); err != nil {
		return err
	}
	key := admin.Public()
	body := wire.Encode(&wire.BackupSeal{Digest: w.sum.Sum(nil), Admin: key[:], Began: began})
	return errors.Join(w.part(sealPart(body, r.Notary().Sign(admin, sealPurpose, body))), w.to.Flush())
}

func sealPart(body, signature []byte) *wire.BackupPart {
	return &wire.BackupPart{Kind: &wire.BackupPart_Seal{Seal: &wire.Signed{Body: body, Signature: signature}}}
}
