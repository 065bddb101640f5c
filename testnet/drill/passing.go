package drill

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// passing faults lose nothing, so no number of them may break more than progress. Some take a quorum away.
var passing = []fault{
	killing("kill", 1), killing("kill", 1), killing("kill-two", 2), killing("kill-all", 64), killClient,
	freezing(false), freezing(true),
	partition, oneWay,
	fullDisk("low-disk", 64<<20, ""), fullDisk("full-disk", 0, elderNode),
}

func clients() []string { return slices.Sorted(maps.Keys(users)) }

// last lets a fault go on, at times for longer than the clients' short leases.
func (t *turn) last() { t.wait(100*time.Millisecond, 3*time.Second) }

func killing(kind string, count int) fault {
	return func(t *turn) error { return t.crash(kind, t.pick(count, t.fleet.members(), elderNode)) }
}

func killClient(t *turn) error { return t.crash("kill-client", t.pick(1, clients(), elderClient)) }

func (t *turn) crash(kind string, hosts []string) (err error) {
	defer t.fleet.giveBack(hosts...)
	t.inject(kind, "%v", hosts)
	for _, host := range hosts {
		err = errors.Join(err, t.kill(t.ctx, host))
	}
	t.last()
	for _, host := range hosts {
		err = errors.Join(err, t.start(t.ctx, host))
	}
	return err
}

func freezing(aClient bool) fault {
	return func(t *turn) error {
		kind, among := "freeze", t.fleet.members()
		if aClient {
			kind, among = "freeze-client", clients()
		}
		host := t.pick(1, among)[0]
		defer t.fleet.giveBack(host)
		t.inject(kind, "%s", host)
		thaw, err := t.freeze(t.ctx, host)
		t.last()
		return errors.Join(err, thaw())
	}
}

func partition(t *turn) error { return t.divide("partition", true) }

func oneWay(t *turn) error { return t.divide("one-way", false) }

// divide splits nodes and clients into two sides, and loses what the first sends to the second.
func (t *turn) divide(kind string, bothWays bool) (err error) {
	hosts := t.fleet.hosts()
	t.random.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	split := 1 + t.random.IntN(len(hosts)-1)
	t.inject(kind, "%v from %v", hosts[:split], hosts[split:])
	for _, a := range hosts[:split] {
		if err = errors.Join(err, t.cut(a, hosts[split:]...)); err != nil {
			return err
		}
	}
	for _, b := range hosts[split:] {
		if bothWays {
			err = errors.Join(err, t.cut(b, hosts[:split]...))
		}
	}
	t.last()
	for _, host := range hosts {
		err = errors.Join(err, t.mend(host))
	}
	return err
}

func fullDisk(kind string, free uint64, spared string) fault {
	return func(t *turn) error {
		node := t.pick(1, t.fleet.members(), spared)[0]
		defer t.fleet.giveBack(node)
		t.inject(kind, "%s", node)
		err := t.leaveFree(node, free)
		t.last()
		return errors.Join(err, t.resize(node, diskSize), t.alive(node), t.start(t.ctx, node))
	}
}
