package client

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/roster"
)

const errUnrestored problem = "its roster is from before the last restore"

// reportRestore tells of a restore that a client accepts, since that is the one time it may go back.
func (o Options) reportRestore(was, now *roster.Roster) {
	if was == nil || !now.Supersedes(was) {
		return
	}
	at := func(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339) }
	o.warn("the swarm was restored with its recovery key at %s, from a backup of %s: all locks have ended, and later writes or changes of the roster may be lost", at(now.Restored().Time), at(now.Restored().BackupTime))
}

// followRestore takes the roster of a node whose chain has parted from the client's, if a
// later restore is why. It returns why the stream that showed this must end.
func (l *link) followRestore() error {
	c := l.client
	ctx, cancel := context.WithTimeout(l.ctx, dialTimeout)
	defer cancel()
	next, _, err := askChanges(ctx, c.dialer, c.roster.Load().Members()[l.node], c.roster.Load().Swarm(), nil, c.sender)
	if err != nil {
		return err
	}
	c.extending.Lock()
	defer c.extending.Unlock()
	r := c.roster.Load()
	switch {
	case next.Restored() == r.Restored() && next.Epoch() > 1:
	case next.Epoch() == 1:
		return problem("it says that it was restored from a backup in which you are no user; ask an admin to add you again")
	case !next.Supersedes(r):
		return errUnrestored
	default:
		c.options.reportRestore(r, next)
		saveErr := c.home.SaveRoster(next)
		// Operations that are under way know the nodes by their seats.
		was, now := r.Members(), next.Members()
		if len(now) < len(was) || !slices.EqualFunc(was, now[:len(was)], func(a, b roster.Member) bool { return a.Key == b.Key }) {
			if saveErr != nil {
				return saveErr
			}
			return problem("it was restored with other members; start this program again")
		}
		c.adopt(next)
	}
	return problem("it sent a roster that does not continue the one which this home has")
}
