package client

import (
	"testing"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
)

func TestASlowProviderRestsOnlyIfMoreAreFastThanMayLie(t *testing.T) {
	var p pace
	all, now := quorum.First(4), time.Now()
	p.record(0, time.Millisecond, all, 1, now)
	p.record(1, 3*time.Second, all, 1, now)
	if p.record(2, 3*time.Second, all, 1, now) || p.resting(all, now) != 0 {
		t.Error("one fast liar sent an honest provider to rest")
	}
	if !p.record(3, 25*time.Second, all, 1, now) || p.resting(all, now.Add(time.Minute)) != quorum.Only(3) || p.resting(all, now.Add(time.Hour)) != 0 {
		t.Error("a slow provider must rest, and then be tried again")
	}
	if p.recall(all); p.resting(all, now) != 0 {
		t.Error("a provider that is needed still rests")
	}
}

func TestAProviderThatIsAlwaysALittleLateRestsToo(t *testing.T) {
	var p pace
	all, now := quorum.First(4), time.Now()
	p.record(0, time.Millisecond, all, 1, now)
	p.record(1, time.Millisecond, all, 1, now)
	for range 10 {
		if p.record(2, 400*time.Millisecond, all, 1, now) || p.record(2, time.Millisecond, all, 1, now) {
			t.Fatal("a provider rests for a delay now and then")
		}
	}
	for i, want := range []bool{false, false, true} {
		if got := p.record(3, 400*time.Millisecond, all, 1, now); got != want {
			t.Errorf("after %d late jobs, resting is %v", i+1, got)
		}
	}
}
