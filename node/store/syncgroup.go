package store

import (
	"sync"
	"sync/atomic"
)

// A syncGroup lets concurrent callers share flushes, and runs one at a time.
type syncGroup struct {
	flush   func() error
	written atomic.Uint64 // writes finished

	mu      sync.Mutex
	idle    sync.Cond // signalled when busy falls
	busy    bool
	flushed uint64 // writes that had finished before the last good flush began
	// err is the first failure. A later flush could succeed without writing
	// the pages that this one lost, so none is tried.
	err error
}

func newSyncGroup(flush func() error) *syncGroup {
	g := &syncGroup{flush: flush}
	g.idle.L = &g.mu
	return g
}

// wrote records a finished write, which the next sync will cover.
func (g *syncGroup) wrote() { g.written.Add(1) }

// sync returns once every write recorded before the call has been flushed.
func (g *syncGroup) sync() error {
	target := g.written.Load()
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.err == nil && g.flushed < target {
		if g.busy {
			g.idle.Wait()
		} else {
			g.lead(func() {})
		}
	}
	return g.err
}

// syncAfter runs work while no flush is under way, and then flushes.
func (g *syncGroup) syncAfter(work func()) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.busy {
		g.idle.Wait()
	}
	if g.err == nil {
		g.lead(work)
	}
	return g.err
}

// lead runs work and a flush. It is called with mu held, and releases it meanwhile.
func (g *syncGroup) lead(work func()) {
	g.busy = true
	g.mu.Unlock()
	work()
	covered := g.written.Load()
	err := g.flush()
	g.mu.Lock()
	g.busy, g.flushed, g.err = false, covered, err
	g.idle.Broadcast()
}
