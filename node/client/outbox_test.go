package client

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

func TestHowLongMessagesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, timer, id := &outbox{wake: wake.New()}, time.NewTimer(0), uint64(0)
		waits := func(what string, unhurried bool, want time.Duration) {
			t.Helper()
			id++
			o.add(journal.Outgoing{To: quorum.First(3), Message: &wire.Message{Id: id}, Unhurried: unhurried})
			start := time.Now()
			if o.await(timer); time.Since(start) != want {
				t.Errorf("%s: waited %v, want %v", what, time.Since(start), want)
			}
			o.take(nil, 3)
		}
		answer := func(id uint64, after time.Duration) {
			time.Sleep(after)
			for n := range quorum.First(3).Nodes() {
				o.answered(n, []caller.Event{{Reply: &wire.Reply{Id: id}}})
			}
		}
		waits("alone", false, 0)
		answer(id, 30*time.Millisecond)
		waits("unhurried", true, minDelay)
		waits("behind an envelope to nodes that are far away", false, minDelay)
		answer(id, 0)
		waits("when only a later envelope was answered", false, minDelay)
		answer(id-2, 150*time.Millisecond)
		waits("alone again", false, 0)
		waits("behind an envelope to nodes that have become slow", false, maxDelay)
	})
}

func TestARoomHoldsOnlySoMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRoom()
		enter := func(bytes int) (func(), error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return r.enter(ctx, bytes)
		}
		leave, err := enter(2 * roomBytes)
		if _, full := enter(0); err != nil || !errors.Is(full, ErrBusy) || !errors.Is(full, context.DeadlineExceeded) {
			t.Fatalf("an empty room gave %v, and a full one %v", err, full)
		}
		leave()
		leave()
		count := 0
		for _, err := enter(0); err == nil; _, err = enter(0) {
			count++
		}
		if count != 1024 {
			t.Errorf("%d got in", count)
		}
	})
}
