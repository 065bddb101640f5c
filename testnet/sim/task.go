package sim

import (
	"errors"
	"iter"
	"time"

	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/quorum"
)

// task is a coroutine that asks nodes and waits for them: a node's catching up, or the
// admin's part in a change.
type task struct {
	w      *world
	later  func(time.Duration, func()) // in the process that it belongs to
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	ended  bool
}

func (w *world) spawn(later func(time.Duration, func()), body func(*task)) *task {
	t := &task{w: w, later: later}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		body(t)
		t.ended = true
	})
	w.tasks = append(w.tasks, t)
	later(0, t.wake)
	return t
}

func (t *task) wake() { t.resume() }

func (t *task) end() {
	t.ended = true
	t.stop()
}

// await returns once done, which is looked at whenever the task is woken.
func (t *task) await(done func() bool) error {
	for !t.ended && !done() {
		t.yield(struct{}{})
	}
	if t.ended {
		return errKilled
	}
	return nil
}

// alarm returns a flag that is set, and wakes the task, after a while.
func (t *task) alarm(d time.Duration) *bool {
	rung := new(bool)
	t.later(d, func() {
		*rung = true
		t.wake()
	})
	return rung
}

func (t *task) sleep(d time.Duration) error {
	rung := t.alarm(d)
	return t.await(func() bool { return *rung })
}

var errTooFew = errors.New("too few nodes answer")

// ask has each of the nodes serve a question, and hears their answers as
// [handover.Sources] does. A node refuses by answering nil.
func ask[T any](t *task, to quorum.Set, patience time.Duration, serve func(n *node, answer func(*T)), hear func(quorum.Node, *T) handover.Progress) error {
	type reply struct {
		from   quorum.Node
		answer *T
	}
	w := t.w
	var replies []reply
	for id := range to.Nodes() {
		n, answered := w.nodes[id], false
		answer := func(a *T) {
			if answered {
				return
			}
			if answered = true; w.chance(w.network.loss) {
				a = nil
			}
			n.peers.pass(func() {
				t.later(w.network.delay(), func() {
					replies = append(replies, reply{id, a})
					t.wake()
				})
			})
		}
		w.after(w.network.delay(), func() {
			n.peers.pass(func() {
				if n.process == nil {
					answer(nil)
					return
				}
				n.askers = append(n.askers, func() { answer(nil) })
				n.frozen.pass(func() { serve(n, answer) })
			})
		})
	}
	late, result := t.alarm(patience), errTooFew
	for i := range to.Len() {
		if err := t.await(func() bool { return len(replies) > i || *late }); err != nil {
			return err
		}
		if len(replies) == i {
			break
		}
		if r := replies[i]; r.answer != nil {
			if progress := hear(r.from, r.answer); progress == handover.Complete {
				return nil
			} else if progress == handover.Passable && result != nil {
				late, result = t.alarm(grace), nil
			}
		}
	}
	return result
}
