// Package accesstest gives an access core a disk in memory.
package accesstest

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
)

// Disk is an [access.Disk]. The same calls always leave it in the same state.
type Disk struct {
	objects map[string]*wire.Object
	copies  map[string][]version
	blobs   [][]byte // a copy's offset is the index of its capsule
	over    map[request]bool
}

type version struct {
	mark   *wire.Mark
	stored *wire.Copy
}

type request struct {
	name string
	id   lock.ID
}

var _ access.Disk = (*Disk)(nil)

// NewDisk returns an empty disk.
func NewDisk() *Disk {
	return &Disk{objects: map[string]*wire.Object{}, copies: map[string][]version{}, over: map[request]bool{}}
}

func (d *Disk) Object(name string) *wire.Object { return d.objects[name] }

func (d *Disk) SetObject(name string, o *wire.Object) { d.objects[name] = o }

func (d *Disk) Objects(prefix, after string, visit func(string, *wire.Object) bool) {
	for _, name := range slices.Sorted(maps.Keys(d.objects)) {
		if name > after && strings.HasPrefix(name, prefix) && !visit(name, d.objects[name]) {
			return
		}
	}
}

func (d *Disk) Copy(name string, mark *wire.Mark) *wire.Copy {
	if i := slices.IndexFunc(d.copies[name], func(v version) bool { return v.mark.SameVersion(mark) }); i >= 0 {
		return d.copies[name][i].stored
	}
	return nil
}

func (d *Disk) AddCopy(name string, mark *wire.Mark, record *wire.Signed, capsule, body []byte) *wire.Copy {
	stored := &wire.Copy{Record: record, Offset: uint64(len(d.blobs)), CapsuleSize: uint32(len(capsule)), BodySize: uint32(len(body))}
	d.copies[name], d.blobs = append(d.copies[name], version{mark, stored}), append(d.blobs, capsule, body)
	slices.SortStableFunc(d.copies[name], func(a, b version) int { return cmp.Compare(a.mark.Version, b.mark.Version) })
	return stored
}

func (d *Disk) Copies(name string, first uint64, visit func(uint64, *wire.Copy) bool) {
	for _, v := range d.copies[name] {
		if v.mark.Version >= first && !visit(v.mark.Version, v.stored) {
			return
		}
	}
}

func (d *Disk) Capsule(c *wire.Copy) []byte { return d.blobs[c.Offset] }

func (d *Disk) Body(c *wire.Copy) []byte { return d.blobs[c.Offset+1] }

func (d *Disk) Erase(record history.Record, stored *wire.Copy) *wire.Copy {
	if stored != nil {
		d.blobs[stored.Offset], d.blobs[stored.Offset+1] = nil, nil
	}
	d.copies[record.Name] = slices.DeleteFunc(d.copies[record.Name], func(v version) bool { return v.mark.SameVersion(record.Mark()) })
	left := d.AddCopy(record.Name, record.Mark(), record.Signed, nil, nil)
	left.Purged = true
	return left
}

func (d *Disk) Erased(name string, capsule []byte) bool {
	return slices.ContainsFunc(d.copies[name], func(v version) bool {
		record, err := history.Parse(name, v.stored.Record)
		return v.stored.Purged && err == nil && bytes.Equal(record.Capsule, capsule)
	})
}

func (d *Disk) Over(name string, id lock.ID) bool { return d.over[request{name, id}] }

func (d *Disk) SetOver(name string, id lock.ID) { d.over[request{name, id}] = true }
