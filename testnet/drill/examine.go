package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/testnet/internal/register"
)

// examine runs once every fault is mended.
func (d *drill) examine(ctx context.Context, live *inbox) error {
	if err := d.awaitProgress(ctx); err != nil {
		d.violate("G2: %v", err)
	}
	for _, host := range clients() {
		if err := d.kill(ctx, host); err != nil {
			return err
		}
	}
	records, err := readHistory(d.net.Dir)
	if err != nil {
		return err
	}
	d.tally(records)
	for _, violation := range judgeLocks(records) {
		d.violate("%s", violation)
	}
	// The log comes first, since reading the objects adds to it.
	log, err := d.readLog(ctx)
	if err != nil {
		return err
	}
	final, err := d.readObjects(ctx, records)
	if err != nil {
		return err
	}
	for _, violation := range slices.Concat(judgeRecord(records, log), judgeObjects(records, final)) {
		d.violate("%s", violation)
	}
	d.checkEvents(ctx, records, live)
	err = cmp.Or(d.checkVerdicts(ctx), d.checkNodes(), persist(ctx, "verify the owners' logs", func(ctx context.Context) error {
		_, err := d.admin.VerifyLog(ctx, nil)
		return err
	}))
	var caught, free []string
	for _, node := range slices.Sorted(maps.Keys(d.liars)) {
		if d.convicted[node] {
			caught = append(caught, d.liars[node])
		} else {
			free = append(free, d.liars[node])
		}
	}
	d.say("liars that were convicted before they left: %v; others: %v", caught, free)
	return err
}

// awaitProgress waits until each client has read, written and locked since the call.
func (d *drill) awaitProgress(ctx context.Context) error {
	healed := now()
	return persist(ctx, "wait for the clients to get on", func(context.Context) error {
		records, err := readHistory(d.net.Dir)
		for _, host := range clients() {
			for _, verb := range []string{"get", "put", "lock"} {
				if !slices.ContainsFunc(records, func(r record) bool {
					return r.Start > healed && r.Outcome == register.Succeeded && r.Verb == verb && r.ID[:len(host)] == host
				}) {
					sleep(ctx, time.Second)
					return cmp.Or(err, fmt.Errorf("no %s of %s succeeds", verb, host))
				}
			}
		}
		return err
	})
}

// tally reports what the clients did, and the problems that they saw for themselves.
func (d *drill) tally(records []record) {
	done, unknown := map[string]int{}, 0
	for _, r := range records {
		switch {
		case r.Problem != "":
			d.violate("%s %s of %s: %s", r.ID, r.Verb, r.Name, r.Problem)
		case r.Verb == "publish":
			done["event"] += int(r.Result.Version)
		case r.Outcome == register.Unknown:
			unknown++
		default:
			done[r.Verb]++
		}
	}
	d.say("operations with an answer: %v; given up or cut off: %d", done, unknown)
}

// readLog waits until all journals are in the audit log and audited, and reads that.
func (d *drill) readLog(ctx context.Context) (log released, err error) {
	err = persist(ctx, "wait for the audit log", func(ctx context.Context) error {
		status, err := d.admin.Status(ctx)
		if slices.ContainsFunc(status.Nodes, func(n client.NodeStatus) bool { return !n.Up || n.Backlog > 0 || n.Unaudited > 0 }) {
			return cmp.Or(err, fmt.Errorf("a node is down or behind: %+v", status.Nodes))
		}
		log = released{}
		for e, err := range d.admin.Audit(ctx, client.AuditQuery{Scope: "drill/"}) {
			if err != nil {
				return err
			}
			for _, version := range append(e.OtherVersions, e.Version) {
				log[release{e.Op, e.User, e.Name, version}]++
			}
		}
		return err
	})
	return log, err
}

// readObjects opens every version of every name that was used.
func (d *drill) readObjects(ctx context.Context, records []record) (stored, error) {
	final, count := stored{}, 0
	var readers errgroup.Group
	readers.SetLimit(32)
	for name := range byName(records, "get", "put", "rm") {
		var versions []client.Version
		err := persist(ctx, "read the history of "+name, func(ctx context.Context) (err error) {
			if versions, err = d.admin.History(ctx, name); errors.Is(err, client.ErrNotFound) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, errors.Join(err, readers.Wait())
		}
		values := make([]string, len(versions))
		final[name], count = values, count+len(versions)
		for i, v := range versions {
			if !v.Deleted {
				readers.Go(func() error {
					o, err := d.admin.Get(ctx, name, client.AtVersion(v.Number))
					if values[i] = valueOf(o.Data); err != nil {
						d.violate("G5: version %d of %s does not open: %v", v.Number, name, err)
					}
					return nil
				})
			}
		}
	}
	d.say("%d names have %d versions", len(final), count)
	return final, readers.Wait()
}

// checkVerdicts runs before each node goes, since the verdicts on it go too.
func (d *drill) checkVerdicts(ctx context.Context) error {
	return persist(ctx, "collect the verdicts", func(ctx context.Context) error {
		verdicts, err := d.admin.Verdicts(ctx)
		for _, v := range verdicts {
			if d.liars[v.Node] == "" && !d.convicted[v.Node] {
				d.violate("G9: an honest node is convicted. %s", v.Explanation)
				err = errors.Join(err, os.WriteFile(d.net.Home(v.Node+".verdict"), v.File, 0o600))
			}
			d.convicted[v.Node] = true
		}
		return err
	})
}

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |unexpected fault address).*`)

// checkNodes looks for crashes, which no damage excuses.
func (d *drill) checkNodes() (err error) {
	for _, node := range d.fleet.members() {
		err = errors.Join(err, d.alive(node))
	}
	for i := range d.fleet.named {
		path := d.net.LogPath(fmt.Sprint("n", i+1))
		log, readErr := os.ReadFile(path)
		if err = errors.Join(err, readErr); crash.Match(log) {
			d.violate("%s has %q", path, crash.Find(log))
		}
	}
	return err
}
