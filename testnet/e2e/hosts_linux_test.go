package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// internet is a bridge in namespaces of the test's own, with no way out of them. It
// takes no privileges, but ip, nft, unshare and nsenter.
type internet struct {
	t     *testing.T
	core  *host
	count int
}

// host has its own network, processes, /etc, /var/lib and /usr/local/bin.
type host struct {
	t    *testing.T
	pid  string
	home string // also where its commands start
	ip   string // as the internet sees it
}

var linkNsenter = sync.OnceValue(func() error {
	path, err := exec.LookPath("nsenter")
	if err != nil {
		return err
	}
	return os.Symlink(path, filepath.Join(bin, "nsenter"))
})

// boot runs a command that makes namespaces. They end, and all processes in them, when
// the test or its binary does.
func boot(t *testing.T, command ...string) *host {
	t.Helper()
	cmd := exec.Command(command[0], append(command[1:], "--net", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", "echo up; exec cat")...)
	var stderr output
	cmd.Stderr = &stderr
	alive, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		check(t, alive.Close())
		check(t, cmd.Wait())
	})
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatalf("make namespaces, which this system must allow: %v\n%s", err, &stderr)
	}
	return &host{t: t, pid: strconv.Itoa(cmd.Process.Pid), home: t.TempDir()}
}

func newInternet(t *testing.T) *internet {
	t.Helper()
	check(t, watchCommands())
	check(t, linkNsenter())
	n := &internet{t: t, core: boot(t, "unshare", "--user", "--map-root-user")}
	n.core.sh("ip link add name net type bridge; ip link set net up")
	return n
}

func (h *host) start(script string, env ...string) *process {
	h.t.Helper()
	env = append([]string{"HOME=" + h.home, "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, env...)
	return actor{t: h.t, program: "nsenter", env: env}.start("--target", h.pid, "--user", "--preserve-credentials", "--net", "--mount",
		"--pid=/proc/"+h.pid+"/ns/pid_for_children", "sh", "-ec", "cd; "+script)
}

func (h *host) sh(script string, env ...string) result {
	h.t.Helper()
	return h.start(script, env...).wait().exits(0)
}

// cable joins two hosts, and gives its ends those names.
func cable(near *host, nearEnd string, far *host, farEnd string) {
	near.t.Helper()
	actor{t: near.t, program: "nsenter"}.ok("--target", near.pid, "--user", "--preserve-credentials", "--net", "sh", "-ec",
		fmt.Sprintf(`PATH=$PATH:/usr/sbin:/sbin; ip link add name %[1]s type veth peer name %s netns %s; ip link set %[1]s up`, nearEnd, farEnd, far.pid))
	far.sh("ip link set lo up; ip link set " + farEnd + " up")
}

// systemctl stands in for the real one. It runs what the unit says.
const systemctl = `#!/bin/sh -e
case "$*" in
"enable --now quorate")
	rm -f ~/ready; mkfifo ~/ready
	$(sed -n 's/^ExecStart=//p' /etc/systemd/system/quorate.service) </dev/null >~/ready 2>>~/node.log &
	echo $! >~/pid
	read -r _ <~/ready;;
"stop quorate") kill "$(cat ~/pid)";;
*) exit 1;;
esac
`

// machine returns a host that is plugged in nowhere. Its home has the binary and the unit.
func (n *internet) machine() *host {
	n.t.Helper()
	h := boot(n.t, "nsenter", "--target", n.core.pid, "--user", "--preserve-credentials", "unshare")
	check(n.t, os.Symlink(filepath.Join(bin, "quorate"), filepath.Join(h.home, "quorate")))
	check(n.t, os.WriteFile(filepath.Join(h.home, "quorate.service"), readFile(n.t, "../../docs/quorate.service"), 0o600))
	h.sh(`for dir in /etc /var/lib /usr/local/bin; do mount -t tmpfs disk $dir; done
		mkdir -p /etc/systemd/system
		echo "hosts: files" >/etc/nsswitch.conf
		printf %s "$SYSTEMCTL" >/usr/local/bin/systemctl; chmod +x /usr/local/bin/systemctl`, "SYSTEMCTL="+systemctl)
	n.t.Cleanup(func() {
		if log, err := os.ReadFile(filepath.Join(h.home, "node.log")); err == nil && n.t.Failed() {
			n.t.Logf("the log of the node at %s:\n%s", h.ip, log)
		}
	})
	return h
}

// public returns a host that all others can dial.
func (n *internet) public() *host {
	n.t.Helper()
	h := n.machine()
	n.count++
	port := fmt.Sprint("port", n.count)
	h.ip = fmt.Sprint("198.51.100.", n.count)
	cable(n.core, port, h, "wan")
	n.core.sh("ip link set " + port + " master net")
	h.sh("ip address add " + h.ip + "/24 dev wan")
	return h
}

// hidden returns a host behind a router of its own, which lets in nothing but replies.
func (n *internet) hidden() *host {
	n.t.Helper()
	router, h := n.public(), n.machine()
	h.ip = router.ip
	cable(router, "lan", h, "lan")
	lan := fmt.Sprintf("LAN=192.168.%d", n.count)
	router.sh(`ip address add $LAN.1/24 dev lan
		echo 1 >/proc/sys/net/ipv4/ip_forward
		nft -f - <<-EOF
		table ip router {
			chain out { type nat hook postrouting priority 100; oifname "wan" masquerade; }
			chain self { type filter hook input priority 0; iifname "wan" drop; }
			chain through { type filter hook forward priority 0; iifname "wan" ct state != established drop; }
		}
		EOF`, lan)
	h.sh("ip address add $LAN.2/24 dev lan; ip route add default via $LAN.1", lan)
	return h
}

// logs waits until the host's node has logged a line with all of the texts.
func (h *host) logs(texts ...string) {
	h.t.Helper()
	eventually(h.t, fmt.Sprintf("the node at %s logs %q", h.ip, texts), func() bool {
		for line := range strings.Lines(string(readFile(h.t, h.home, "node.log"))) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				return true
			}
		}
		return false
	})
}
