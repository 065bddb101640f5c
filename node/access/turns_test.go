package access

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

func TestUserWaitsOneTurnBehindAFlood(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		turns, gate := newTurns(), make(chan struct{})
		var order []string
		var senders sync.WaitGroup
		for _, user := range append(slices.Repeat([]string{"flooder"}, 100), "other") {
			senders.Go(func() {
				turns.lane(user).take(func() {
					<-gate
					order = append(order, user)
				})
			})
			synctest.Wait()
		}
		close(gate)
		senders.Wait()
		if at := slices.Index(order, "other"); at != 1 {
			t.Errorf("the other user was served after %d of the flood", at)
		}
	})
}
