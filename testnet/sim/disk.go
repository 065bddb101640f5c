package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
)

// disk is a node's storage, as the list of its writes. After a crash the node sees a
// prefix of that list.
type disk struct {
	content
	pending []func(*content) // set by the core, and not yet written
	writes  []write
	synced  int
}

type write struct {
	at      time.Duration
	changes []func(*content)
}

type overKey struct {
	name string
	id   lock.ID
}

type storedCopy struct {
	mark *wire.Mark
	*wire.Copy
}

type content struct {
	objects map[string]*wire.Object
	copies  map[string][]storedCopy
	blobs   map[*wire.Copy][2][]byte
	over    map[overKey]bool

	life       *wire.Life
	ceiling    *wire.Ceiling
	checkpoint []byte
	batches    []*wire.Batch // since the checkpoint
}

var _ access.Disk = (*disk)(nil)

func newDisk() *disk {
	d := &disk{}
	d.keep(0)
	return d
}

// keep forgets all but the first writes.
func (d *disk) keep(count int) {
	d.pending, d.writes, d.synced = nil, d.writes[:count], count
	d.content = content{
		objects: map[string]*wire.Object{}, copies: map[string][]storedCopy{},
		blobs: map[*wire.Copy][2][]byte{}, over: map[overKey]bool{},
	}
	for _, w := range d.writes {
		for _, change := range w.changes {
			change(&d.content)
		}
	}
}

func (d *disk) set(change func(*content)) {
	change(&d.content)
	d.pending = append(d.pending, change)
}

func (d *disk) write(now time.Duration) {
	d.writes, d.pending = append(d.writes, write{now, d.pending}), nil
}

// safe returns how many writes a power cut cannot take.
func (d *disk) safe(now time.Duration) int {
	count := d.synced
	for count < len(d.writes) && d.writes[count].at+100*time.Millisecond <= now {
		count++
	}
	return count
}

func (d *disk) stored() access.Stored {
	var checkpoint wire.Checkpoint
	must(checkpoint.UnmarshalVT(d.checkpoint))
	past := lock.NewPast(&checkpoint)
	for _, batch := range d.batches {
		must(past.Read(batch))
	}
	return access.Stored{Past: past, Life: d.life, Ceiling: d.ceiling}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (d *disk) Object(name string) *wire.Object { return d.objects[name] }

func (d *disk) SetObject(name string, o *wire.Object) {
	d.set(func(c *content) { c.objects[name] = o })
}

func (d *disk) Objects(prefix, after string, visit func(string, *wire.Object) bool) {
	for _, name := range slices.Sorted(maps.Keys(d.objects)) {
		if name > after && strings.HasPrefix(name, prefix) && !visit(name, d.objects[name]) {
			return
		}
	}
}

func (d *disk) Copy(name string, version *wire.Mark) *wire.Copy {
	if i := slices.IndexFunc(d.copies[name], func(c storedCopy) bool { return c.mark.SameVersion(version) }); i >= 0 {
		return d.copies[name][i].Copy
	}
	return nil
}

func (d *disk) AddCopy(name string, version *wire.Mark, record *wire.Signed, capsule, body []byte) *wire.Copy {
	stored := &wire.Copy{Record: record, CapsuleSize: uint32(len(capsule)), BodySize: uint32(len(body))}
	d.set(func(c *content) {
		c.copies[name], c.blobs[stored] = append(c.copies[name], storedCopy{version, stored}), [2][]byte{capsule, body}
	})
	return stored
}

func (d *disk) Copies(name string, first uint64, visit func(uint64, *wire.Copy) bool) {
	sorted := slices.SortedStableFunc(slices.Values(d.copies[name]), func(a, b storedCopy) int { return int(a.mark.Version) - int(b.mark.Version) })
	for _, c := range sorted {
		if c.mark.Version >= first && !visit(c.mark.Version, c.Copy) {
			return
		}
	}
}

func (d *disk) Capsule(c *wire.Copy) []byte { return d.blobs[c][0] }

func (d *disk) Body(c *wire.Copy) []byte { return d.blobs[c][1] }

func (d *disk) Over(name string, id lock.ID) bool { return d.over[overKey{name, id}] }

func (d *disk) SetOver(name string, id lock.ID) {
	d.set(func(c *content) { c.over[overKey{name, id}] = true })
}
