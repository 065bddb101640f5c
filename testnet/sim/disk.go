package sim

import (
	"time"

	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/access/accesstest"
	"github.com/quorate/quorate/protocols/history"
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

type content struct {
	*accesstest.Disk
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
	d.content = content{Disk: accesstest.NewDisk()}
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

func (d *disk) SetObject(name string, o *wire.Object) {
	d.set(func(c *content) { c.SetObject(name, o) })
}

func (d *disk) AddCopy(name string, version *wire.Mark, record *wire.Signed, capsule, body []byte) (stored *wire.Copy) {
	d.set(func(c *content) { stored = c.AddCopy(name, version, record, capsule, body) })
	return stored
}

func (d *disk) Erase(record history.Record, stored *wire.Copy) (left *wire.Copy) {
	d.set(func(c *content) { left = c.Erase(record, stored) })
	return left
}

func (d *disk) SetOver(name string, id lock.ID) { d.set(func(c *content) { c.SetOver(name, id) }) }
