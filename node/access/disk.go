package access

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/bulk"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/wire"
)

// The first bytes of this package's keys in the store.
const (
	objectPrefix  = 'o' // then the name
	copyPrefix    = 'v' // then the name, a zero byte, the version and its hash
	overPrefix    = 'x' // then the name, a zero byte and the request's id
	erasedPrefix  = 'p' // then the name, a zero byte and a purged capsule's digest
	journalPrefix = 'j' // then the batch's number
)

var (
	blobsEndKey   = []byte("be")
	checkpointKey = []byte("cp")
	ceilingKey    = []byte("ce")
	lifeKey       = []byte("li")
	shippedKey    = []byte("sh")
)

const cachedObjects = 8192

// disk is the core's objects, in the store and the blob file. What the core sets
// stays in memory until its batch is written. The service's mutex guards it.
type disk struct {
	store *store.Store
	blobs *store.Blobs
	cache *simplelru.LRU[string, *wire.Object] // nil values too: most locks have no object
	// filling takes the core's writes, while writing is on its way to the store.
	filling, writing *writes
	usage            usage
	err              error // the first failure
}

// writes is one batch's changes.
type writes struct {
	objects  map[string]*wire.Object
	copies   map[string]*wire.Copy // by key
	usage    map[receipt.PublicKey]uint64
	counted  bool            // usage has all that was stored before
	large    []store.Op      // that index the copies with a bulk
	flags    map[string]bool // keys that have no value
	erased   []history.Record
	extents  []store.Extent // of the erased
	blobs    [][]byte       // to be appended from offset start on
	start    uint64
	end      uint64
	reserved int // roughly, the bytes of the objects
}

func newWrites(offset uint64) *writes {
	return &writes{objects: map[string]*wire.Object{}, copies: map[string]*wire.Copy{}, flags: map[string]bool{}, usage: map[receipt.PublicKey]uint64{}, start: offset, end: offset}
}

func openDisk(s *store.Store, path string) (*disk, error) {
	end, err := s.Number(blobsEndKey)
	if err != nil {
		return nil, err
	}
	cache, err := simplelru.NewLRU[string, *wire.Object](cachedObjects, nil)
	if err != nil {
		return nil, err
	}
	d := &disk{store: s, cache: cache, filling: newWrites(end), writing: newWrites(end)}
	if err := d.loadUsage(); err != nil {
		return nil, fmt.Errorf("count what each user stores: %w", err)
	}
	d.blobs, err = store.OpenBlobs(path, end)
	return d, err
}

// take starts a new batch. The one before it must be in the store.
func (d *disk) take() *writes {
	d.writing, d.filling = d.filling, newWrites(d.filling.end)
	return d.writing
}

// ops returns what goes to the store, once the blobs are synced.
func (w *writes) ops() []store.Op {
	ops := make([]store.Op, 0, len(w.copies)+len(w.objects)+4)
	if len(w.blobs) > 0 {
		ops = append(ops, store.SetNumber(blobsEndKey, w.end))
	}
	for key, c := range w.copies {
		ops = append(ops, store.Op{Key: []byte(key), Value: wire.Encode(c)})
	}
	ops = append(ops, w.large...)
	for key := range w.flags {
		ops = append(ops, store.Op{Key: []byte(key)})
	}
	for name, o := range w.objects {
		ops = append(ops, ObjectOp(name, o))
	}
	if ops = usageOps(ops, w.usage); w.counted {
		ops = append(ops, store.Op{Key: countedKey})
	}
	return ops
}

// ObjectOp returns what stores a name's state. It lets a benchmark fill a stopped node.
func ObjectOp(name string, o *wire.Object) store.Op {
	return store.Op{Key: objectKey(name), Value: wire.Encode(o)}
}

func number(prefix []byte, n uint64) []byte { return binary.BigEndian.AppendUint64(prefix, n) }

func objectKey(name string) []byte { return append([]byte{objectPrefix}, name...) }

func copiesKey(name string) []byte { return append(append([]byte{copyPrefix}, name...), 0) }

func copyKey(name string, version *wire.Mark) []byte {
	return append(number(copiesKey(name), version.Version), version.Hash...)
}

// load decodes a key's value into m, and reports whether there is one.
func load(s *store.Store, key []byte, m wire.Decodable) (bool, error) {
	value, err := s.Get(key)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err == nil {
		err = m.UnmarshalVTUnsafe(value)
	}
	if err != nil {
		return false, fmt.Errorf("load %.64q: %w", key, err)
	}
	return true, nil
}

func (d *disk) fail(err error) { d.err = cmp.Or(d.err, err) }

func (d *disk) Object(name string) *wire.Object {
	if o, ok := d.cache.Get(name); ok {
		return o
	}
	o := cmp.Or(d.filling.objects[name], d.writing.objects[name])
	if o == nil {
		o = new(wire.Object)
		found, err := load(d.store, objectKey(name), o)
		if d.fail(err); !found {
			o = nil
		}
	}
	d.cache.Add(name, o)
	return o
}

func (d *disk) SetObject(name string, o *wire.Object) {
	d.cache.Add(name, o)
	d.filling.objects[name] = o
	d.filling.reserved += len(name) + len(o.Certificate) + len(o.Endorsement)
}

func (d *disk) Objects(prefix, after string, visit func(string, *wire.Object) bool) {
	d.fail(scanObjects(d.store, prefix, after, visit))
}

func scanObjects(s *store.Store, prefix, after string, visit func(string, *wire.Object) bool) error {
	return s.Scan(objectKey(prefix), objectKey(after+"\x00"), func(key, value []byte) (bool, error) {
		o := new(wire.Object)
		err := o.UnmarshalVT(value)
		return err == nil && visit(string(key[1:]), o), err
	})
}

func (d *disk) Copy(name string, version *wire.Mark) *wire.Copy {
	if o := d.Object(name); o.GetHead().SameVersion(version) {
		return o.GetCopy()
	}
	if len(version.Hash) > 64 {
		return nil // the store would take so long a key for a fault
	}
	key := copyKey(name, version)
	if c := cmp.Or(d.filling.copies[string(key)], d.writing.copies[string(key)]); c != nil {
		return c
	}
	c := new(wire.Copy)
	found, err := load(d.store, key, c)
	if d.fail(err); !found {
		return nil
	}
	return c
}

func (d *disk) AddCopy(name string, version *wire.Mark, record *wire.Signed, capsule, body []byte) *wire.Copy {
	d.account(name, record, added)
	w := d.filling
	c := &wire.Copy{Record: record, Offset: w.end, CapsuleSize: uint32(len(capsule)), BodySize: uint32(len(body))}
	if len(body) > 0 {
		w.blobs, w.end = append(w.blobs, capsule, body), w.end+uint64(len(capsule)+len(body))
	}
	w.copies[string(copyKey(name, version))] = c
	if h := new(wire.Hist); len(body) > 0 && h.UnmarshalVTUnsafe(record.GetBody()) == nil && h.Bulk != nil {
		w.large = append(w.large, bulk.Index(history.Record{Hist: h, Hash: history.HashOf(record)}))
	}
	return c
}

func (d *disk) Copies(name string, first uint64, visit func(uint64, *wire.Copy) bool) {
	prefix, from := string(copiesKey(name)), string(number(copiesKey(name), first))
	unwritten := map[string]*wire.Copy{}
	for _, w := range []*writes{d.writing, d.filling} {
		for key, c := range w.copies {
			if key >= from && strings.HasPrefix(key, prefix) {
				unwritten[key] = c
			}
		}
	}
	keys, more := slices.Sorted(maps.Keys(unwritten)), true
	emit := func(key string, c *wire.Copy) {
		more = more && visit(binary.BigEndian.Uint64([]byte(key[len(prefix):])), c)
	}
	d.fail(d.store.Scan([]byte(prefix), []byte(from), func(key, value []byte) (bool, error) {
		for ; len(keys) > 0 && keys[0] <= string(key); keys = keys[1:] {
			emit(keys[0], unwritten[keys[0]])
		}
		c := new(wire.Copy)
		err := c.UnmarshalVT(value)
		if err == nil && unwritten[string(key)] == nil {
			emit(string(key), c)
		}
		return err == nil && more, err
	}))
	for _, key := range keys {
		emit(key, unwritten[key])
	}
}

func (d *disk) Capsule(c *wire.Copy) []byte { return d.blob(c.Offset, c.CapsuleSize) }

func (d *disk) Body(c *wire.Copy) []byte { return d.blob(c.Offset+uint64(c.CapsuleSize), c.BodySize) }

func (d *disk) blob(offset uint64, size uint32) []byte {
	if size == 0 {
		return nil
	}
	for _, w := range []*writes{d.filling, d.writing} {
		for i, at := 0, w.start; i < len(w.blobs) && at <= offset; i, at = i+1, at+uint64(len(w.blobs[i])) {
			if at == offset {
				return w.blobs[i]
			}
		}
	}
	blob, err := d.blobs.Read(offset, int(size))
	d.fail(err)
	return blob
}

func overKey(name string, id lock.ID) []byte {
	return number(slices.Concat([]byte{overPrefix}, []byte(name), []byte{0}, id.Session[:]), id.Request)
}

func (d *disk) Over(name string, id lock.ID) bool { return d.flag(overKey(name, id)) }

func (d *disk) flag(key []byte) bool {
	if d.filling.flags[string(key)] || d.writing.flags[string(key)] {
		return true
	}
	_, err := d.store.Get(key)
	if !errors.Is(err, store.ErrNotFound) {
		d.fail(err)
	}
	return err == nil
}

func (d *disk) SetOver(name string, id lock.ID) { d.filling.flags[string(overKey(name, id))] = true }
