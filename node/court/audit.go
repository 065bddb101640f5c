package court

import (
	"context"
	"errors"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// saveEvery is how much of the log, in time, an auditor may have to read again after a crash.
const saveEvery = 5 * time.Second

var progressKey = []byte("ap")

// Log is the audit log of an owner.
type Log interface {
	Roster() *roster.Roster
	Applied() (index uint64, moved <-chan struct{})
	Scan(first, last uint64, visit func(index uint64, s *wire.Shipment) error) error
}

// audit is the state of the one goroutine that reads the log.
type audit struct {
	*Court
	log          Log
	auditors     []*verdict.Auditor
	assigned     quorum.Set // their nodes
	index, saved uint64
}

// Audit replays the journals that this owner is to audit, as they reach the log,
// until ctx ends.
func (c *Court) Audit(ctx context.Context, log Log) {
	a := &audit{Court: c, log: log}
	var progress wire.Progress
	encoded, err := c.Store.Get(progressKey)
	if err == nil {
		err = progress.UnmarshalVT(encoded)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		c.Log.Warn("the audit starts over, because its progress cannot be read", "error", err)
		progress.Reset()
	}
	a.index, a.saved = progress.Index, progress.Index
	a.assign(progress.Runs)
	defer a.save()
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	for {
		// One entry at a time, so that a long backlog holds up nothing else.
		last, moved := log.Applied()
		for _, auditor := range a.assign(nil) {
			auditor.TakeOver(clock.Now().Mono)
		}
		if len(a.auditors) == 0 {
			a.index = last
		} else if a.index < last {
			a.readNext()
			moved = atOnce
		}
		a.publish(last)
		select {
		case <-ctx.Done():
			return
		case <-moved:
		case <-ticker.C:
			a.save()
		case r := <-c.reports:
			a.compare(r)
		}
	}
}

// assign adds, and returns, an auditor for each node that has become this owner's to audit.
// None is dropped while the owner runs, so no part of a journal falls between two.
func (a *audit) assign(runs []*wire.Run) []*verdict.Auditor {
	r, had := a.log.Roster(), len(a.auditors)
	for n := range (r.Quorums().All() &^ a.assigned).Nodes() {
		if verdict.Auditors(r, n).Has(a.Self) {
			a.auditors, a.assigned = append(a.auditors, verdict.NewAuditor(r, a.Checker, n, runs, a.recall)), a.assigned|quorum.Only(n)
		}
	}
	return a.auditors[had:]
}

// atOnce is always ready.
var atOnce = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (a *audit) readNext() {
	a.index++
	err := a.log.Scan(a.index, a.index, func(index uint64, s *wire.Shipment) error {
		for _, auditor := range a.auditors {
			auditor.SetRoster(a.log.Roster())
			a.convict(auditor.Read(clock.Now().Mono, index, s))
		}
		return nil
	})
	if err != nil {
		a.Log.Error("the audit passes over an entry", "error", err)
	}
}

func (a *audit) compare(r report) {
	now := clock.Now().Mono
	for _, head := range r.heads {
		for _, auditor := range a.auditors {
			a.convict(auditor.Report(now, r.by, head))
		}
	}
}

func (a *audit) convict(verdicts []*wire.Verdict) {
	for _, v := range verdicts {
		if err := a.admit(verdict.File(a.Keeper.Roster(), v)); err != nil {
			a.Log.Error("the auditor found a lie, and could not keep the proof", "error", err)
		}
	}
}

func (a *audit) recall(index uint64, at *wire.Position) (found *wire.Batch) {
	_ = a.log.Scan(index, index, func(_ uint64, s *wire.Shipment) error { // if it is gone, there is no verdict
		for _, batch := range s.Batches {
			var head wire.Head
			if head.UnmarshalVTUnsafe(batch.GetHead().GetBody()) == nil && head.Seq == at.Seq {
				found = batch
			}
		}
		return nil
	})
	return found
}

func (a *audit) publish(last uint64) {
	var doubts []*wire.Suspicion
	for _, auditor := range a.auditors {
		doubts = append(doubts, auditor.Suspicions(clock.Now().Mono)...)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.doubts, a.unaudited = doubts, last-min(last, a.index)
}

func (a *audit) save() {
	if a.index == a.saved {
		return
	}
	progress := &wire.Progress{Index: a.index}
	for _, auditor := range a.auditors {
		progress.Runs = append(progress.Runs, auditor.Runs()...)
	}
	if err := a.Store.Write(store.Op{Key: progressKey, Value: wire.Encode(progress)}); err != nil {
		a.Log.Warn("the audit's progress was not saved", "error", err)
		return
	}
	a.saved = a.index
}
