package e2e

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy stands in front of nodes, and can drop traffic as a firewall does: neither
// end is told, not even of the other's hanging up.
type proxy struct {
	t       *testing.T
	marking atomic.Bool // connections that open while it is set are marked
	cutting atomic.Bool // marked connections carry nothing while it is set
	copiers sync.WaitGroup
}

// proxied founds four nodes that are reached only through a proxy, and returns two users.
func proxied(t *testing.T) (p *proxy, alice, bob actor) {
	t.Helper()
	check(t, watchCommands())
	p = &proxy{t: t}
	t.Cleanup(p.copiers.Wait)
	admin := at(t, t.TempDir())
	initArgs := []string{"init", "--recovery", filepath.Join(t.TempDir(), "recovery.key")}
	for _, name := range []string{"n1", "n2", "n3", "n4"} {
		const loopback = "/ip4/127.0.0.1/tcp/"
		front, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		t.Cleanup(func() { check(t, front.Close()) })
		n := runNode(t, t.TempDir(), "--admin", admin.line("id"), "--listen", loopback+"0",
			"--announce", fmt.Sprint(loopback, front.Addr().(*net.TCPAddr).Port))
		port := strings.TrimPrefix(strings.TrimSpace(string(readFile(t, n.home, "node", "listen"))), loopback)
		p.copiers.Go(func() { p.serve(front, "127.0.0.1:"+port) })
		initArgs = append(initArgs, name+"="+n.address)
	}
	admin.ok(initArgs...)
	user := func(name string) actor {
		u := at(t, t.TempDir())
		admin.ok("user", "add", name, u.line("id"))
		admin.ok("grant", name, "lock,audit", "*")
		u.ok("join", admin.line("invite"))
		return u
	}
	return p, user("alice"), user("bob")
}

func (p *proxy) serve(front net.Listener, node string) {
	for {
		near, err := front.Accept()
		if err != nil {
			return
		}
		marked := p.marking.Load()
		far, err := net.Dial("tcp", node)
		if err != nil {
			_ = near.Close() // the node has stopped
			continue
		}
		p.copiers.Go(func() { p.carry(near, far, marked) })
		p.copiers.Go(func() { p.carry(far, near, marked) })
	}
}

func (p *proxy) carry(from, to net.Conn, marked bool) {
	dropped := func() bool { return marked && p.cutting.Load() }
	_, _ = io.Copy(leakyWriter{to, dropped}, from) // any error is one end's hanging up
	if dropped() {
		<-p.t.Context().Done()
	}
	_ = to.Close()
}

type leakyWriter struct {
	to      io.Writer
	dropped func() bool
}

func (w leakyWriter) Write(data []byte) (int, error) {
	if w.dropped() {
		return len(data), nil
	}
	return w.to.Write(data)
}

// mark runs f, and notes the connections that open meanwhile.
func (p *proxy) mark(f func()) {
	p.marking.Store(true)
	defer p.marking.Store(false)
	f()
}

// cut drops all traffic on the marked connections, and on any that open later.
func (p *proxy) cut() {
	p.marking.Store(true)
	p.cutting.Store(true)
}
