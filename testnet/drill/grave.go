package drill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/testnet/cheat"
)

// grave faults may use up the one liar that the swarm survives, so they come one at a
// time, and end as the runbook says. Passing ones go on beside them.
var grave = []fault{lie, corrupt, lie, corrupt, growAndShrink, loseHost}

// victim takes a node, if the swarm has a seat left for one to replace it.
func (t *turn) victim() (node string, ok bool) {
	for t.fleet.named < quorum.MaxNodes && t.ctx.Err() == nil {
		if picked := t.pick(1, t.fleet.members(), elderNode); len(picked) == 1 {
			return picked[0], true
		}
		sleep(t.ctx, 100*time.Millisecond)
	}
	return "", false
}

func lie(t *turn) error {
	kinds := cheat.Kinds()
	kind, _, _ := strings.Cut(kinds[t.random.IntN(len(kinds))], "[")
	node, ok := t.victim()
	if !ok {
		return nil
	}
	t.inject("lie", "%s %s", node, kind)
	t.liars[node] = kind
	err := cmp.Or(t.kill(t.ctx, node), t.net.Turn(node, kind), t.start(t.ctx, node))
	t.fleet.giveBack(node)
	t.wait(5*time.Second, 15*time.Second)
	if err := cmp.Or(err, t.checkVerdicts(t.ctx)); err != nil {
		return err
	}
	return t.replace(node)
}

// loseHost ends a node for good.
func loseHost(t *turn) error {
	node, ok := t.victim()
	if !ok {
		return nil
	}
	t.inject("lose-host", "%s", node)
	err := t.kill(t.ctx, node)
	t.fleet.leave(node)
	t.wait(time.Second, 3*time.Second)
	return cmp.Or(err, t.replace(node))
}

// corrupt damages a file of a node, and lets the node do what it will with that for a while.
func corrupt(t *turn) error {
	node, ok := t.victim()
	if !ok {
		return nil
	}
	defer t.fleet.giveBack(node)
	if err := cmp.Or(t.kill(t.ctx, node), t.damage(node)); err != nil {
		return err
	}
	if err := t.start(t.ctx, node); err != nil {
		t.say("%.300s", err)
	} else {
		t.wait(3*time.Second, 8*time.Second)
	}
	t.inject("wipe", "%s", node)
	if err := cmp.Or(t.checkVerdicts(t.ctx), t.net.Kill(t.ctx, node), t.unmount(node), t.mount(node), t.start(t.ctx, node)); err != nil {
		return err
	}
	return t.change("reshare", client.MemberChange{})
}

// damage inverts a stretch of one file, among the bytes that were written to it.
func (t *turn) damage(node string) error {
	paths, err := filepath.Glob(filepath.Join(t.disk(node), "store", "*"))
	paths = append(paths, filepath.Join(t.disk(node), "blobs"))
	for _, i := range t.random.Perm(len(paths)) {
		data, readErr := os.ReadFile(paths[i])
		if err = cmp.Or(err, readErr); err != nil {
			break
		}
		if written := len(bytes.TrimRight(data, "\x00")); written > 0 {
			at := t.random.IntN(written)
			t.inject("corrupt", "%s %s at %d of %d", node, filepath.Base(paths[i]), at, written)
			for j := range min(1+t.random.IntN(4096), written-at) {
				data[at+j] ^= 0xff
			}
			return os.WriteFile(paths[i], data, 0o600)
		}
	}
	return err
}

func growAndShrink(t *turn) error {
	if t.fleet.named >= quorum.MaxNodes {
		return nil
	}
	newcomer, err := t.newcomer()
	if err == nil {
		err = t.change("add "+newcomer.Name, client.MemberChange{Add: []client.Newcomer{newcomer}})
	}
	if err != nil {
		return err
	}
	t.wait(time.Second, 5*time.Second)
	// With the other node that is no owner gone, there are three owners among four again.
	var members []client.Member
	err = persist(t.ctx, "list the members", func(ctx context.Context) (err error) {
		members, err = t.admin.Members(ctx)
		return err
	})
	if err != nil {
		return err
	}
	leaver := members[slices.IndexFunc(members, func(m client.Member) bool { return m.State == "member" && !m.Owner })].Name
	return t.dismiss(leaver, "remove "+leaver, client.MemberChange{Remove: []string{leaver}})
}

// newcomer starts an empty node.
func (t *turn) newcomer() (client.Newcomer, error) {
	name := t.fleet.nextName()
	node, err := t.net.Add(name)
	if err = cmp.Or(err, t.plug(name), t.mount(name), t.start(t.ctx, name)); err == nil {
		t.fleet.join(name)
	}
	return client.Newcomer{NewNode: node}, err
}

func (t *turn) replace(node string) error {
	newcomer, err := t.newcomer()
	if newcomer.Replaces = node; err != nil {
		return err
	}
	return t.dismiss(node, fmt.Sprintf("replace %s with %s", node, newcomer.Name), client.MemberChange{Add: []client.Newcomer{newcomer}})
}

// dismiss makes a change in which a node leaves, and then switches that off.
func (t *turn) dismiss(node, what string, change client.MemberChange) error {
	if err := t.change(what, change); err != nil {
		return err
	}
	for slices.Contains(t.fleet.members(), node) && !t.fleet.take(node) {
		time.Sleep(100 * time.Millisecond)
	}
	t.fleet.leave(node)
	return cmp.Or(t.net.Kill(t.ctx, node), t.unmount(node), persist(t.ctx, "register the function anew", t.register))
}

func (t *turn) change(what string, change client.MemberChange) error {
	t.inject("members", "%s", what)
	began := time.Now()
	err := persist(t.ctx, what, func(ctx context.Context) error { return t.admin.ChangeMembers(ctx, change) })
	if err == nil {
		t.say("that took %.1f s: %s", time.Since(began).Seconds(), what)
	}
	return err
}

// register gives the function to the present members.
func (d *drill) register(ctx context.Context) error {
	if err := d.admin.RemoveFunction(ctx, function); err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	}
	return d.admin.AddFunction(ctx, function, client.Definition{JQ: ". * 2 + 1", Providers: []string{client.AllProviders}})
}
