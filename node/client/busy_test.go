package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

// Operations that follow each other at once leave the hold's keeper no turn.
func TestBusyHoldIsToldOfItsLoss(t *testing.T) {
	t.Parallel()
	name, alice, bob := fresh(t), open(t, shared.options("alice")), open(t, shared.options("bob"))
	ctx, cancel := context.WithTimeout(t.Context(), hung)
	defer cancel()
	hold := lock(t, alice, name, client.Lease(2*time.Second))
	forced := make(chan error, 1)
	go func() { forced <- errOf(bob.ForceUnlock(ctx, name)) }()
	var err error
	for err == nil || errors.Is(err, client.ErrNotFound) {
		_, err = hold.Get(ctx)
	}
	is(t, "the cause of the hold's end", context.Cause(hold.Context()), client.ErrLockLost)
	is(t, "Get", err, client.ErrLockLost)
	check(t, <-forced)
}
