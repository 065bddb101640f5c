package query

import (
	"bufio"
	"bytes"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// sortMemory is what the sorters of one query hold together, before they spill.
	sortMemory = 16 << 20
	runBuffer  = 8 << 10
	// itemOverhead is an item's slice header and the allocator's rounding.
	itemOverhead = 40
)

// scratch is the disk and memory that the sorters of one query share. Its file has no
// name, so nothing is left of it after a crash.
type scratch struct {
	dir    string
	memory int
	// admit is asked before each spill, and tick called now and then while sorting.
	admit, tick func() error

	sorters []*sorter
	held    int
	steps   int
	file    *os.File
	size    int64
}

func (s *scratch) sorter() audit.Sorter {
	s.sorters = append(s.sorters, &sorter{scratch: s})
	return s.sorters[len(s.sorters)-1]
}

func (s *scratch) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed again
	}
}

func (s *scratch) step() error {
	if s.steps++; s.steps%1024 != 0 {
		return nil
	}
	return s.tick()
}

// spill writes what each sorter holds as a sorted run.
func (s *scratch) spill() (err error) {
	if err := s.admit(); err != nil {
		return err
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, "query"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	out := bufio.NewWriterSize(s.file, 64<<10)
	for _, t := range s.sorters {
		if len(t.items) == 0 {
			continue
		}
		slices.SortFunc(t.items, bytes.Compare)
		start := s.size
		for _, item := range t.items {
			length := binary.AppendUvarint(out.AvailableBuffer(), uint64(len(item)))
			s.size += int64(len(length) + len(item))
			_, _ = out.Write(length) // Flush reports a failure
			_, _ = out.Write(item)
		}
		t.unread, t.items = append(t.unread, io.NewSectionReader(s.file, start, s.size-start)), nil
	}
	s.held = 0
	return out.Flush()
}

// sorter is an external merge sort.
type sorter struct {
	*scratch
	items   [][]byte
	reading bool // and so the items are in order
	unread  []*io.SectionReader
	runs    runs
}

// Add implements [audit.Sorter].
func (t *sorter) Add(item []byte) error {
	t.items = append(t.items, item)
	if t.held += len(item) + itemOverhead; t.held > t.memory {
		if err := t.spill(); err != nil {
			return fmt.Errorf("sort the answer on disk: %w", err)
		}
	}
	return t.step()
}

// Next implements [audit.Sorter].
func (t *sorter) Next() (item []byte, err error) {
	if !t.reading {
		t.reading = true
		slices.SortFunc(t.items, bytes.Compare)
	}
	for _, section := range t.unread {
		r := &run{reader: bufio.NewReaderSize(section, runBuffer)}
		if err := r.advance(); err != nil {
			return nil, err
		}
		heap.Push(&t.runs, r)
	}
	t.unread = nil
	switch {
	case len(t.items) > 0 && (len(t.runs) == 0 || bytes.Compare(t.items[0], t.runs[0].head) <= 0):
		item, t.items[0] = t.items[0], nil
		t.items, t.held = t.items[1:], t.held-len(item)-itemOverhead
	case len(t.runs) > 0:
		item = t.runs[0].head
		if err := t.runs[0].advance(); errors.Is(err, io.EOF) {
			heap.Pop(&t.runs)
		} else if err != nil {
			return nil, err
		} else {
			heap.Fix(&t.runs, 0)
		}
	}
	return item, t.step()
}

type run struct {
	reader *bufio.Reader
	head   []byte
}

func (r *run) advance() (err error) {
	r.head, err = swarm.ReadFrame(r.reader, wire.MaxFrame)
	return err
}

// runs is a [heap.Interface], by their heads.
type runs []*run

func (h runs) Len() int           { return len(h) }
func (h runs) Less(i, j int) bool { return bytes.Compare(h[i].head, h[j].head) < 0 }
func (h runs) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)        { *h = append(*h, r.(*run)) }

func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
