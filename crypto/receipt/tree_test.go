package receipt

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"golang.org/x/mod/sumdb/tlog"
)

func record(index int) []byte { return fmt.Appendf(nil, "record %d", index) }

func treeOf(count int) Tree {
	leaves := make([]Hash, count)
	for i := range leaves {
		leaves[i] = Leaf(record(i))
	}
	return NewTree(leaves)
}

func TestTreeAgreesWithTlog(t *testing.T) {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for count := 1; count <= 70; count++ {
		added, err := tlog.StoredHashes(int64(count-1), record(count-1), reader)
		if err != nil {
			t.Fatal(err)
		}
		stored = append(stored, added...)

		tree := treeOf(count)
		if root, err := tlog.TreeHash(int64(count), reader); err != nil || Hash(root) != tree.Root() {
			t.Fatalf("%d leaves: root %x, and tlog gives %x, %v", count, tree.Root(), root[:], err)
		}
		for index := range count {
			proof, err := tlog.ProveRecord(int64(count), int64(index), reader)
			var want []byte
			for _, hash := range proof {
				want = append(want, hash[:]...)
			}
			if got := tree.Path(index); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("leaf %d of %d: path %x, and tlog gives %x, %v", index, count, got, want, err)
			}
			if !Includes(tree.Root(), uint32(count), uint32(index), record(index), want) {
				t.Fatalf("leaf %d of %d is not included", index, count)
			}
		}
	}
}

func TestIncludesRefuses(t *testing.T) {
	type claim struct {
		root         Hash
		count, index uint32
		record, path []byte
	}
	tree := treeOf(7)
	for name, spoil := range map[string]func(*claim){
		"another root":      func(c *claim) { c.root = treeOf(8).Root() },
		"another record":    func(c *claim) { c.record = record(4) },
		"another index":     func(c *claim) { c.index = 4 },
		"index at the end":  func(c *claim) { c.index = c.count },
		"smaller count":     func(c *claim) { c.count = 6 },
		"larger count":      func(c *claim) { c.count = 9 },
		"largest count":     func(c *claim) { c.count = math.MaxUint32 },
		"no leaves":         func(c *claim) { c.count, c.index, c.path = 0, 0, nil },
		"flipped path":      func(c *claim) { c.path[40] ^= 1 },
		"short path":        func(c *claim) { c.path = c.path[:64] },
		"ragged path":       func(c *claim) { c.path = append(c.path, 0) },
		"long path":         func(c *claim) { c.path = append(c.path, c.path[:32]...) },
		"overlong path":     func(c *claim) { c.path = make([]byte, 33*32) },
		"a node for a leaf": func(c *claim) { *c = claim{c.root, 1, 0, append(tree.levels[2][0][:], tree.levels[2][1][:]...), nil} },
	} {
		c := claim{tree.Root(), 7, 5, record(5), tree.Path(5)}
		if spoil(&c); Includes(c.root, c.count, c.index, c.record, c.path) {
			t.Errorf("%s: accepted", name)
		}
	}
}

// Whatever the count, only a true record passes; with the true count, only at
// its own index and by its own path.
func FuzzIncludes(f *testing.F) {
	const leaves = 13
	tree := treeOf(leaves)
	records := map[string]int{}
	for i := range leaves {
		records[string(record(i))] = i
		f.Add(uint32(leaves), uint32(i), record(i), tree.Path(i))
	}
	f.Fuzz(func(t *testing.T, count, index uint32, record, path []byte) {
		at, isTrue := records[string(record)]
		isTrue = isTrue && bytes.Equal(path, tree.Path(at))
		got := Includes(tree.Root(), count, index, record, path)
		if got && !isTrue || count == leaves && got != (isTrue && index == uint32(at)) {
			t.Errorf("Includes(%d of %d, %q) = %v", index, count, record, got)
		}
	})
}
