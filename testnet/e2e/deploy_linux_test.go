package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	guideBlock  = regexp.MustCompile("(?s)```sh\n(.*?)```")
	guidePlaces = regexp.MustCompile(`^# On (.*)\n`)
	guideValues = regexp.MustCompile(`# prints (.*)\n$`)
	guideList   = regexp.MustCompile(`, | and | or `)
)

// follow runs each block of the deployment guide on the hosts that it names, and
// returns the variables that its readers would have set.
func follow(t *testing.T, hosts map[string]*host) (env []string) {
	t.Helper()
	for _, match := range guideBlock.FindAllStringSubmatch(string(readFile(t, "../../docs/deployment.md")), -1) {
		block := match[1]
		places := guidePlaces.FindStringSubmatch(block)
		if places == nil {
			t.Fatalf("a block of the guide does not say where it runs:\n%s", block)
		}
		for i, name := range guideList.Split(places[1], -1) {
			printed := strings.Fields(hosts[name].sh(block, append(slices.Clip(env), "NAME="+name+".example.com")...).stdout)
			if values := guideValues.FindStringSubmatch(block); values != nil {
				env = append(env, guideList.Split(values[1], -1)[i]+"="+printed[len(printed)-1])
			}
		}
	}
	return env
}

func TestDeploymentGuideFoundsASwarm(t *testing.T) {
	t.Parallel()
	net := newInternet(t)
	hosts := map[string]*host{"a": net.public(), "b": net.public(), "c": net.public(), "d": net.hidden(), "laptop": net.hidden(), "runner": net.public()}
	for _, h := range hosts {
		h.sh(fmt.Sprintf(`printf '%%s %%s.example.com\n' %s a %s b %s c >/etc/hosts`, hosts["a"].ip, hosts["b"].ip, hosts["c"].ip))
	}
	env := follow(t, hosts)
	runner := hosts["runner"]

	// libp2p's own limits for an address, which spare loopback, would stop both loads.
	const (
		homeless = `export QUORATE_IDENTITY_FILE=~/.config/quorate/identity.key QUORATE_SWARM="$TOKEN"; `
		inARow   = `for i in $(seq 25); do echo $i | quorate put ci/count; test "$(quorate get ci/count)" = $i; done`
		atOnce   = `for i in $(seq 50); do quorate get ci/password --timeout 50s & done; wait`
	)
	load := func(how string) {
		for range 2 {
			runner.sh(how+inARow, env...)
		}
		runner.sh(how+atOnce, env...).prints(strings.Repeat("hunter2\n", 50))
	}
	load(homeless)
	// Without the relay that d was founded through, every quorum still needs d.
	hosts["a"].sh("systemctl stop quorate")
	hosts["a"].logs("msg=stopped")
	load("")
	runner.sh(homeless+"quorate get ci/password", env...).prints("hunter2\n")
	hosts["b"].logs("member=d", "way=direct")
}

func TestNodesBehindTwoNATsPunchAHole(t *testing.T) {
	t.Parallel()
	net := newInternet(t)
	relay, left, right := net.public(), net.hidden(), net.hidden()
	admin := strings.TrimSpace(relay.sh("./quorate id").stdout)
	run := func(h *host, settings string) string {
		return strings.TrimSpace(h.sh(`ln -s ~/quorate /usr/local/bin; cp quorate.service /etc/systemd/system; mkdir /etc/quorate
			echo "$SETTINGS" >/etc/quorate/node.toml; systemctl enable --now quorate; cat /var/lib/quorate/node/address`,
			fmt.Sprintf("SETTINGS=admin = %q\n%s", admin, settings)).stdout)
	}
	address := run(relay, `listen = ["/ip4/0.0.0.0/tcp/7400", "/ip4/0.0.0.0/udp/7400/quic-v1"]`)
	behind := fmt.Sprintf("relay = %q", address)
	relay.sh(fmt.Sprintf("quorate init --recovery key relay=%s left=%s right=%s", address, run(left, behind), run(right, behind)))
	left.logs("member=right", "way=direct", right.ip+"/udp/")
	right.logs("member=left", "way=direct", left.ip+"/udp/")
}
