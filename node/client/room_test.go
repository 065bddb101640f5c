package client_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/node/client"
)

func TestWaitersLeaveRoomForTheHolder(t *testing.T) {
	const writers = 12 // whose data is more than the room takes
	waiting := make(chan struct{}, writers)
	options := shared.options("alice")
	options.OnWait = func(string, string) { waiting <- struct{}{} }
	c, name, data := open(t, options), fresh(t), make([]byte, client.MaxSmall)
	hold := lock(t, c, name)
	var all errgroup.Group
	for range writers {
		all.Go(func() error { return errOf(c.Put(t.Context(), name, data)) })
	}
	for range writers {
		<-waiting
	}
	check(t, errOf(hold.Put(t.Context(), data)))
	check(t, hold.Release(t.Context()))
	check(t, all.Wait())
	if o, err := c.Get(t.Context(), name); err != nil || o.Number != writers+1 {
		t.Errorf("version %d, %v", o.Number, err)
	}
}
