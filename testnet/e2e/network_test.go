package e2e

import (
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

const anyPort = "/ip4/127.0.0.1/tcp/0"

// founded returns the admin of a new swarm on those nodes, who may read and write.
func founded(admin actor, nodes ...daemon) actor {
	admin.t.Helper()
	args := []string{"init", "--recovery", filepath.Join(admin.t.TempDir(), "recovery.key")}
	for i, n := range nodes {
		args = append(args, string(rune('a'+i))+"="+n.address)
	}
	admin.ok(args...)
	admin.ok("grant", "admin", "read,write", "*")
	return admin
}

func (d daemon) stop() { d.signal(syscall.SIGTERM).wait().exits(0) }

// finds waits until the actor sees every one of the nodes up, at its present address.
func (a actor) finds(nodes []daemon, flags ...string) {
	a.t.Helper()
	type report struct {
		Nodes []struct {
			Address string
			Up      bool
		}
	}
	eventually(a.t, "every node is found", func() bool {
		reports := decode[report](a.run(append([]string{"status", "--json"}, flags...)...))
		for i, n := range nodes {
			if len(reports) == 0 || !reports[0].Nodes[i].Up || !strings.HasPrefix(n.address, reports[0].Nodes[i].Address+"/p2p/") {
				return false
			}
		}
		return true
	})
}

func TestEveryNodeRestartsOnANewPort(t *testing.T) {
	t.Parallel()
	userHome, asleepHome := t.TempDir(), t.TempDir()
	admin, asleep := at(t, t.TempDir()), at(t, asleepHome)
	// The first node will want its port back, so it has an IP address that no other test uses.
	others, _ := emptyNodes(admin, "", "b", "c", "d")
	nodes := append([]daemon{runNode(t, t.TempDir(), "--admin", admin.line("id"), "--listen", "/ip4/127.0.0.15/tcp/0")}, others...)
	founded(admin, nodes...).put("doc", "old secret")
	admin.ok("user", "add", "asleep", asleep.line("id"))
	admin.ok("grant", "asleep", "read", "*")
	firstAddress, _, _ := strings.Cut(nodes[0].address, "/p2p/")
	firstToken := admin.line("invite")
	asleep.ok("join", firstToken)
	at(t, userHome).ok("join", firstToken)
	runner := func(token string) actor {
		return actor{t: t, program: "quorate", env: []string{
			"QUORATE_SWARM=" + token, "QUORATE_IDENTITY_FILE=" + filepath.Join(asleepHome, "identity.key"),
		}}
	}

	// One at a time, nobody is told anything. A client that stays open follows them too.
	open, err := client.Open(t.Context(), client.Options{Home: userHome})
	check(t, err)
	defer func() { check(t, open.Close()) }()
	for i, n := range nodes {
		n.stop()
		nodes[i] = runNode(t, n.home, "--listen", anyPort)
		admin.finds(nodes)
		admin.gets("doc", "old secret")
		eventually(t, "the open client has found the node", func() bool {
			status, err := open.Status(t.Context())
			return err == nil && status.Up == len(nodes)
		})
	}
	runner(admin.line("invite")).gets("doc", "old secret")
	asleep.fails(69, "get", "doc", "--timeout", "300ms")
	asleep.ok("join", admin.line("invite"))
	asleep.gets("doc", "old secret")

	// All at once, the nodes hear only of the first, and find the rest in the DHT.
	for _, n := range nodes {
		n.stop()
	}
	nodes[0] = runNode(t, nodes[0].home, "--listen", anyPort)
	for i, n := range nodes[1:] {
		nodes[i+1] = runNode(t, n.home, "--listen", anyPort, "--peer", nodes[0].address)
	}
	for _, n := range nodes {
		for _, other := range []string{"a", "b", "c", "d"} {
			if n.address != nodes[other[0]-'a'].address {
				n.await(&n.stderr, `"msg":"connected to a member","member":"`+other+`"`)
			}
		}
	}
	admin.fails(69, "get", "doc", "--timeout", "300ms")
	admin.finds(nodes, "--peer", nodes[3].address)
	runner(firstToken).gets("doc", "old secret", "--peer", nodes[2].address)
	admin.gets("doc", "old secret") // it has remembered
	admin.ok("revoke", "asleep")    // the owners have a leader again

	// A node that goes back to where the roster has it must say so too.
	nodes[0].stop()
	nodes[0] = runNode(t, nodes[0].home, "--listen", firstAddress)
	admin.finds(nodes)
}

func TestNodeBehindARelayOutlivesIt(t *testing.T) {
	t.Parallel()
	admin := at(t, t.TempDir())
	id := admin.line("id")
	nodes := []daemon{
		runNode(t, t.TempDir(), "--admin", id),
		runNode(t, t.TempDir(), "--admin", id, "--listen", "/ip4/127.0.0.1/udp/0/quic-v1"),
		runNode(t, t.TempDir(), "--admin", id),
	}
	nodes[2].address = strings.Replace(nodes[2].address, "/ip4/127.0.0.1/", "/dns4/localhost/", 1)
	hidden := runNode(t, t.TempDir(), "--admin", id, "--listen", anyPort, "--relay", nodes[0].address)
	if !strings.HasPrefix(hidden.address, nodes[0].address+"/p2p-circuit/p2p/") {
		t.Fatalf("the node behind %s printed %s", nodes[0].address, hidden.address)
	}
	at(t, t.TempDir()).fails(69, "init", "--recovery", filepath.Join(t.TempDir(), "key"), "d="+hidden.address).says("only the swarm's users")
	founded(admin, append(nodes, hidden)...)

	// From here on, every quorum needs the node of QUIC, that of DNS, and the hidden one.
	nodes[0].stop()
	large := strings.Repeat(rand.Text(), 1<<20/26) // libp2p's own limit for a circuit is 128 KiB
	admin.put("large", large)
	admin.gets("large", large)
	hidden.stop()
	runNode(t, hidden.home) // without --relay
	admin.gets("large", large)

	// A newcomer can be behind a relay too. With c gone, every quorum needs it.
	newcomer := runNode(t, t.TempDir(), "--join", admin.line("invite"), "--listen", anyPort, "--relay", nodes[1].address)
	admin.ok("member", "replace", "a", "e="+newcomer.address)
	nodes[2].stop()
	admin.gets("large", large)
}

func TestNodeIsConfiguredByFileEnvironmentAndFlags(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	node, path := at(t, home), filepath.Join(home, "node.toml")
	write := func(text string) { check(t, os.WriteFile(path, []byte(text), 0o600)) }

	write("# mine\nlisen = []\n")
	node.fails(2, "node").says(path+`:2: there is no setting "lisen"`, "listen")
	write("listen = [\n  \"" + anyPort + "\",\n  \"0.0.0.0:7400\",\n]\n")
	node.fails(2, "node").says(path+":3: listen: ", "/ip4/0.0.0.0/tcp/7400")
	node.fails(2, "node", "--config", path+".gone").says("node.toml.gone")

	// The template is valid with every line of it uncommented.
	var template string
	for line := range strings.Lines(node.ok("node", "--print-config").stdout) {
		if !strings.HasPrefix(line, "# ") {
			line = strings.TrimPrefix(line, "#")
		}
		template += strings.Replace(line, "\n", "\r\n", 1)
	}
	template = strings.Replace(template, `admin = ""`, `admin = "`+at(t, t.TempDir()).line("id")+`"`, 1)
	write("\ufeff" + strings.Replace(template, "announce = []", `announce = "/dns4/file.example/tcp/1"`, 1))

	systemd, err := net.ListenPacket("unixgram", filepath.Join(bin, "notify"))
	check(t, err)
	defer func() { check(t, systemd.Close()) }()
	announces := func(want string, env []string, flags ...string) {
		t.Helper()
		node := node
		node.env = slices.Concat(node.env, env, []string{"NOTIFY_SOCKET=" + systemd.LocalAddr().String()})
		p := node.start(append([]string{"node"}, flags...)...)
		p.await(&p.stdout, want)
		said := make([]byte, 64)
		check(t, systemd.SetDeadline(time.Now().Add(hung)))
		if n, _, err := systemd.ReadFrom(said); string(said[:n]) != "READY=1" {
			t.Errorf("systemd was told %q, %v", said[:n], err)
		}
		p.signal(syscall.SIGTERM).wait().exits(0).prints(string(readFile(t, home, "node", "address")))
	}
	env := []string{"QUORATE_NODE_ANNOUNCE=/dns4/env.example/tcp/1,/dns4/env.example/tcp/2"}
	announces("/dns4/file.example/tcp/1/p2p/", nil)
	announces("/dns4/env.example/tcp/1/p2p/", env)
	announces("/dns4/flag.example/tcp/1/p2p/", env, "--announce", "/dns4/flag.example/tcp/1")
}
