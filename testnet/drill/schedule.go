package drill

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// A fault returns once it has been mended.
type fault func(*turn) error

// turn is one fault's part of the schedule. It draws from a source of its own, so that
// how often it does so changes no later fault.
type turn struct {
	*drill
	ctx    context.Context
	random *rand.Rand
}

// play has the faults of a lane follow each other, in rounds in which each comes once.
func (d *drill) play(ctx context.Context, end time.Time, lane []fault, random *rand.Rand) error {
	for {
		for _, i := range random.Perm(len(lane)) {
			t := &turn{d, ctx, rand.New(rand.NewPCG(random.Uint64(), 0))}
			if t.wait(300*time.Millisecond, 2500*time.Millisecond); time.Now().After(end) || ctx.Err() != nil {
				return ctx.Err()
			}
			if err := lane[i](t); err != nil {
				return err
			}
		}
	}
}

func (t *turn) wait(least, most time.Duration) {
	sleep(t.ctx, least+time.Duration(t.random.Int64N(int64(most-least))))
}

// pick takes up to count of the hosts that no other fault is busy with, for the fleet to get back.
func (t *turn) pick(count int, among []string, spared ...string) (hosts []string) {
	for _, i := range t.random.Perm(len(among)) {
		if len(hosts) < count && !slices.Contains(spared, among[i]) && t.fleet.take(among[i]) {
			hosts = append(hosts, among[i])
		}
	}
	return hosts
}
