package testnet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/testnet/cheat"
)

var users = []string{"alice", "bob", "carol"}

// Shape is what a swarm is asked to be. A zero count means four nodes and three
// owners for a new swarm, and as it was for an old one.
type Shape struct {
	Nodes, Owners int
	// Cheats gives nodes a kind of lie, which they keep until one is "none".
	Cheats map[string]string
}

// plan is what the folder remembers.
type plan struct {
	Nodes   []member `json:"nodes"`
	Owners  int      `json:"owners"`
	Founded bool     `json:"founded"`
}

type member struct {
	Name    string `json:"name"`
	Port    int    `json:"port"`
	Cheat   string `json:"cheat,omitempty"`
	changed bool   // its cheat, just now
}

func (t Net) planPath() string { return filepath.Join(t.Dir, "testnet.json") }

func (t Net) load() (*plan, error) {
	text, err := os.ReadFile(t.planPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.ErrNotFound, "there is no testnet in %s: make one with `quorate-testnet up`", t.Dir)
	}
	p := new(plan)
	if err == nil {
		err = json.Unmarshal(text, p)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", t.planPath(), err)
	}
	return p, nil
}

func (t Net) save(p *plan) error {
	text, err := json.MarshalIndent(p, "", "  ")
	if err = errors.Join(err, os.MkdirAll(t.Dir, 0o700)); err != nil {
		return err
	}
	return home.WriteFile(t.planPath(), append(text, '\n'))
}

func (p *plan) find(name string) (*member, error) {
	i := slices.IndexFunc(p.Nodes, func(m member) bool { return m.Name == name })
	if i < 0 {
		return nil, fault.New(fault.ErrInvalid, "there is no node %q: they are n1 to n%d", name, len(p.Nodes))
	}
	return &p.Nodes[i], nil
}

func (t Net) member(name string) (member, error) {
	p, err := t.load()
	if err != nil {
		return member{}, err
	}
	m, err := p.find(name)
	if err != nil {
		return member{}, err
	}
	return *m, nil
}

func (t Net) plan(shape Shape) (*plan, error) {
	p, err := t.load()
	if errors.Is(err, fault.ErrNotFound) {
		p, err = t.newPlan(shape)
	}
	if err != nil {
		return nil, err
	}
	if cmp.Or(shape.Nodes, len(p.Nodes)) != len(p.Nodes) || cmp.Or(shape.Owners, p.Owners) != p.Owners {
		return nil, fault.New(fault.ErrInvalid, "the swarm in %s has %d nodes and %d owners: use another folder for another size", t.Dir, len(p.Nodes), p.Owners)
	}
	for name, kind := range shape.Cheats {
		m, err := p.find(name)
		if kind == "none" {
			kind = ""
		} else if err == nil {
			err = cheat.Apply(kind, &node.Config{})
		}
		if err != nil {
			return nil, err
		}
		m.Cheat, m.changed = kind, m.Cheat != kind
	}
	return p, t.save(p)
}

func (t Net) newPlan(shape Shape) (*plan, error) {
	nodes := cmp.Or(shape.Nodes, 4)
	p := &plan{Owners: cmp.Or(shape.Owners, min(3, nodes))}
	if nodes > quorum.MaxNodes || p.Owners > nodes {
		return nil, fault.New(fault.ErrInvalid, "a swarm has at most %d nodes, and no more owners than nodes", quorum.MaxNodes)
	}
	ports, err := freePorts(nodes)
	if err != nil {
		return nil, err
	}
	homes := append([]string{"admin", "recovery.key"}, users...)
	for i, port := range ports {
		p.Nodes = append(p.Nodes, member{Name: fmt.Sprint("n", i+1), Port: port})
		homes = append(homes, p.Nodes[i].Name)
	}
	for _, name := range homes {
		if _, err := os.Lstat(t.Home(name)); err == nil {
			return nil, fault.New(fault.ErrInvalid, "%s is in the way of a new testnet: use another folder", t.Home(name))
		}
	}
	return p, nil
}

// freePorts stays below the range that systems use for outgoing connections, so
// that none of those takes a port while its node is down.
func freePorts(count int) (ports []int, err error) {
	const low, high = 10000, 32000
	for range 100 * count {
		port := low + rand.IntN(high-low)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err != nil {
			continue
		}
		defer func() { _ = listener.Close() }()
		if ports = append(ports, port); len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("find free loopback ports: %w", err)
}
