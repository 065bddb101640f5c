package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/lock"
	"github.com/quorate/quorate/protocols/quorum"
)

// recovery is how long the clients get to finish, once the world is healed.
const recovery = 3 * time.Minute

// play draws a run, and plays it. In a mild run the only faults are f nodes, so no
// operation may fail. In a wild one, anything may happen to anyone until the healing.
func (w *world) play() {
	mild := w.chance(0.3)
	w.mild = mild
	w.drawMachines()
	length := pick(w.rng, 300*time.Millisecond, 2*time.Second, 6*time.Second)
	latency := pick(w.rng, 200*time.Microsecond, 2*time.Millisecond, 20*time.Millisecond)
	steady := func() time.Duration { return latency/4 + w.upTo(latency) }
	w.network = network{delay: steady, disorder: 0.5, jitter: w.upTo}
	w.log("%d nodes, latency %v, mild %v, faults for %v", len(w.nodes), latency, mild, length)
	for _, n := range w.nodes {
		n.start()
	}

	w.after(w.upTo(500*time.Millisecond), w.gossip)

	names := pick(w.rng, []string{"x"}, []string{"x"}, []string{"x", "y"})
	mix := pick(w.rng, 0.1, 0.5, 0.95) // the share of explicit locks
	cast := slices.Clone(users[:2+w.rng.IntN(3)])
	if !mild && w.chance(0.2) {
		cast[0] = visitor
		for _, n := range w.nodes {
			n.clock.wall = -w.upTo(length / 2)
		}
	}
	for _, user := range cast {
		c := w.addClient(user)
		c.clock = w.drawClock()
		w.after(0, func() { c.order(w.drawProgram(user, names, mix, length, !mild)...) })
	}
	if mild {
		w.calmFrom = 0
		for n := range w.faulty.Nodes() {
			for range w.rng.IntN(4) {
				w.after(w.upTo(length), func() { w.failNode(w.nodes[n], w.upTo(length)) })
			}
		}
	} else {
		slow := pick(w.rng, 0, 0.02, 0.1)
		w.network.loss = pick(w.rng, 0, 0, 0.02, 0.15)
		w.network.delay = func() time.Duration {
			if w.chance(slow) {
				return w.upTo(700 * time.Millisecond)
			}
			return steady()
		}
		for range w.rng.IntN(8) {
			w.after(w.upTo(length), func() { w.strike(length - w.now) })
		}
		for range w.rng.IntN(3) {
			w.ambushes = append(w.ambushes, ambush{pick(w.rng, "entry", "store"), w.rng.IntN(5), func(c *client) {
				w.after(w.upTo(w.network.delay()), func() { w.strikeAt(c, length-w.now) })
			}})
		}
		if w.chance(0.3) {
			w.ambushes = append(w.ambushes, ambush{"store", w.rng.IntN(2), w.dieWriting})
		}
		if w.chance(0.15) {
			w.ambushes = append(w.ambushes, ambush{"renewal", w.rng.IntN(2), w.dieHearingLate})
		}
	}
	if w.changing {
		w.drawChanges(length)
	}
	w.runUntil(length, func() bool { return false })

	w.heal(steady)
	w.finishUp(names)
	w.slander()
	w.checkHistories()
}

func (w *world) drawClock() clock {
	return clock{boot: w.upTo(time.Hour), drift: w.rng.Int64N(41) - 20, wall: w.upTo(2*time.Minute) - time.Minute}
}

// drawMachines draws the clocks, and the f nodes that lie or, in a mild run, may fail.
func (w *world) drawMachines() {
	plot := &plot{often: pick(w.rng, 0.2, 0.7, 1)}
	for range 1 + w.rng.IntN(3) {
		plot.lies = append(plot.lies, pick(w.rng, allLies...))
	}
	if w.chance(0.6) {
		w.plot = plot
	}
	for place, i := range w.rng.Perm(len(w.nodes)) {
		w.drawMachine(w.nodes[i], place < w.Roster.Quorums().F())
	}
}

func (w *world) drawMachine(n *node, faulty bool) {
	if n.clock = w.drawClock(); !faulty || w.plot == nil && !w.mild {
		return
	}
	if w.faulty |= quorum.Only(n.id); w.plot != nil {
		n.liar = &liar{n, w.plot}
		w.log("%s lies: %v, with chance %v", n.name, w.plot.lies, w.plot.often)
	}
}

func (w *world) drawProgram(user string, names []string, mix float64, length time.Duration, hasty bool) (program []command) {
	writes, durable := 0, 0.05
	if w.changing {
		durable = 0.2
	}
	access := func(name string, write bool) command {
		cmd := command{verb: "get", name: name}
		if write && user != onlooker {
			writes++
			cmd.verb, cmd.value = "put", fmt.Sprint(user[:1], writes)
			if w.chance(0.15) {
				cmd.verb, cmd.value = "rm", ""
			}
			if w.chance(0.15) {
				cmd.ifVersion = new(w.rng.Uint64N(3))
			}
		}
		if hasty && w.chance(0.15) {
			cmd.limit = 1 + w.upTo(6*w.network.delay())
		}
		return cmd
	}
	sleep := func(most time.Duration) command { return command{verb: "sleep", limit: 1 + w.upTo(most)} }
	steps := 2 + w.rng.IntN(4)
	for range steps {
		program = append(program, sleep(pick(w.rng, 0, time.Millisecond, 2*length/time.Duration(steps))))
		name := pick(w.rng, names...)
		if !w.chance(mix) {
			program = append(program, access(name, w.chance(0.35)))
			continue
		}
		if w.chance(0.03) && user != onlooker {
			program = append(program, command{verb: "force", name: name})
			continue
		}
		terms := caller.Terms{
			Groups: pick(w.rng, nil, nil, nil, nil, []string{lock.ReadGroup}, []string{"a"}, []string{"a", "b"}, []string{"b", "a"}),
			Lease:  pick(w.rng, time.Second, 2*time.Second), Try: w.chance(0.1), Durable: w.chance(durable),
		}
		program = append(program, command{verb: "lock", name: name, terms: terms})
		for range w.rng.IntN(3) {
			cmd := sleep(pick(w.rng, 10*time.Millisecond, 300*time.Millisecond, 2*time.Second))
			if w.chance(0.5) {
				cmd = access(name, len(terms.Groups) == 0 && w.chance(0.4))
			}
			cmd.held = true
			program = append(program, cmd)
		}
		program = append(program, command{verb: "release", name: name, held: true})
	}
	return program
}

// finishUp lets every client finish, and then has a new one use each name.
func (w *world) finishUp(names []string) {
	workers := slices.Clone(w.clients)
	janitor, reader := w.addClient(users[4]), w.addClient(users[5])
	var sweep func()
	sweep = func() {
		for _, name := range names {
			if w.orphaned[name] {
				janitor.order(command{verb: "force", name: name})
			}
		}
		w.after(7*time.Second, sweep)
	}
	sweep()
	await := func(clients ...*client) {
		busy := func(c *client) bool { return !c.idle() }
		w.runUntil(w.now+recovery, func() bool { return !slices.ContainsFunc(clients, busy) })
		if i := slices.IndexFunc(clients, busy); i >= 0 {
			w.violate("G2", "%v by %s has not ended, %v after the world was healed", clients[i].doing, clients[i].name, recovery)
		}
	}
	w.finishChanges()
	await(workers...)
	w.runUntil(w.calmFrom, func() bool { return false })
	for _, name := range names {
		reader.order(command{verb: "get", name: name}, command{verb: "lock", name: name},
			command{verb: "release", name: name, held: true}, command{verb: "history", name: name})
	}
	for _, op := range w.operations {
		if w.changing && op.verb == "put" && op.outcome == succeeded {
			reader.order(command{verb: "open", name: op.name, value: op.value, version: op.result.Version})
		}
	}
	await(reader)
}
