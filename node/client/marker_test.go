package client_test

import (
	"testing"

	"github.com/quorate/quorate/node/client"
)

func TestMarkDoneUnderAnEndedHoldRecordsNothing(t *testing.T) {
	t.Parallel()
	ctx, name, alice := t.Context(), fresh(t), open(t, shared.options("alice"))
	ended := lock(t, alice, name)
	check(t, ended.Release(ctx))
	next := lock(t, alice, name)
	is(t, "MarkDone", ended.MarkDone(ctx, "monday"), client.ErrLockLost)
	if done, err := next.Done(ctx, "monday"); err != nil || done {
		t.Errorf("after a MarkDone that failed, Done is %v, %v", done, err)
	}
}
