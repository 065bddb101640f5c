package drill

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Each node and each client has a network namespace, on one bridge. The drill itself is at the
// bridge, and is never cut off. Each node's data is on a file system of its own, in memory.
const (
	diskSize    = 8 << 30
	metricsPort = 9740
)

func run(program string, args ...string) error {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %q: %w: %s", program, args, err, out)
	}
	return nil
}

// ip returns the address of a node such as n4, or of a client such as c2.
func ip(host string) string {
	number, _ := strconv.Atoi(host[1:])
	if host[0] == 'c' {
		number += 100
	}
	return fmt.Sprint("198.51.100.", number)
}

func metricsAddress(host string) string { return fmt.Sprint(ip(host), ":", metricsPort) }

func (d *drill) namespace(host string) string { return filepath.Join(d.net.Dir, "hosts", host) }

func (d *drill) enter(host string) []string { return []string{"nsenter", "--net=" + d.namespace(host)} }

func (d *drill) on(host, script string) error {
	enter := d.enter(host)
	return run(enter[0], append(enter[1:], "sh", "-ec", script)...)
}

// wire makes the bridge, and the hosts that there are at first.
func (d *drill) wire() error {
	d.net.Host = func(node string) (string, []string) {
		return ip(node), append(d.enter(node), "env", "QUORATE_NODE_METRICS="+metricsAddress(node))
	}
	// A bridge would otherwise take the address of one of its ports, and change it as they come.
	err := errors.Join(os.MkdirAll(d.namespace(""), 0o700), run("sh", "-ec",
		"ip link set lo up; ip link add name net address 02:00:00:00:00:01 type bridge; ip address add 198.51.100.254/24 dev net; ip link set net up"))
	for range 4 {
		name := d.fleet.nextName()
		err = errors.Join(err, d.plug(name))
		d.fleet.join(name)
	}
	for name := range users {
		err = errors.Join(err, d.plug(name))
	}
	return err
}

func (d *drill) plug(host string) error {
	if err := errors.Join(os.WriteFile(d.namespace(host), nil, 0o600), run("unshare", "--net="+d.namespace(host), "true")); err != nil {
		return err
	}
	return errors.Join(d.on(host, fmt.Sprintf("ip link add name wan type veth peer name %s netns 1; ip address add %s/24 dev wan; ip link set wan up; ip link set lo up", host, ip(host))),
		run("ip", "link", "set", "dev", host, "master", "net", "up"))
}

// cut loses all that one host sends to others, without a word to any.
func (d *drill) cut(from string, to ...string) error {
	var script strings.Builder
	for _, host := range to {
		script.WriteString("ip neighbour replace " + ip(host) + " dev wan lladdr 02:00:00:00:00:02 nud permanent\n")
	}
	return d.on(from, script.String())
}

func (d *drill) mend(from string) error {
	return d.on(from, "ip neighbour flush dev wan nud permanent")
}

func (d *drill) disk(node string) string { return filepath.Join(d.net.Home(node), "node") }

func (d *drill) mount(node string) error {
	return errors.Join(os.MkdirAll(d.disk(node), 0o700), run("mount", "-t", "tmpfs", "-o", fmt.Sprint("mode=700,size=", diskSize), "disk", d.disk(node)))
}

func (d *drill) unmount(node string) error { return run("umount", "--lazy", d.disk(node)) }

// leaveFree shrinks a node's disk until that much of it is free.
func (d *drill) leaveFree(node string, free uint64) (err error) {
	for range 100 { // it fails if the node has meanwhile written more than that
		var fs unix.Statfs_t
		if err = unix.Statfs(d.disk(node), &fs); err == nil {
			err = d.resize(node, (fs.Blocks-fs.Bfree)*uint64(fs.Bsize)+free)
		}
		if err == nil {
			break
		}
	}
	return err
}

func (d *drill) resize(node string, size uint64) error {
	return run("mount", "--options-mode=ignore", "-o", fmt.Sprint("remount,size=", size), d.disk(node))
}
