// Package clock reads the machine's clocks for the protocol cores.
package clock

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/protocols/vclock"
)

// anchor ties Go's cheap clock, which may stop in a suspend, to the one that does not.
type anchor struct {
	at   time.Time
	boot time.Duration
}

var last atomic.Pointer[anchor]

// newAnchor reads both clocks at one moment. A pause between the two would set the time back, and so stretch a lease.
func newAnchor() *anchor {
	for {
		var ts unix.Timespec
		before := time.Now()
		if err := unix.ClockGettime(sinceBoot, &ts); err != nil {
			panic(err) // only for a clock that the system lacks
		}
		if now := time.Now(); now.Sub(before) < time.Millisecond {
			return &anchor{now, time.Duration(ts.Nano())}
		}
	}
}

// Now returns the time. Its monotonic part counts from the machine's boot, and on
// through a suspend.
func Now() vclock.Instant {
	now, a := time.Now(), last.Load()
	// After a suspend the wall clock has moved further than Go's monotonic one.
	if a == nil || (now.Round(0).Sub(a.at)-now.Sub(a.at)).Abs() > 5*time.Millisecond {
		a = newAnchor()
		now = a.at
		last.Store(a)
	}
	return vclock.Instant{Mono: a.boot + now.Sub(a.at), Wall: now.UnixMicro()}
}
