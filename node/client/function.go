package client

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/quorate/quorate/node/compute"
	"github.com/quorate/quorate/node/compute/engine"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// MaxModule is the size of the largest WASI module.
const MaxModule = attest.MaxModule

// AllProviders, as a function's one provider, stands for all the nodes of that moment.
const AllProviders = "all"

// Function is a registered program.
type Function struct {
	Name string `json:"name"`
	// Kind is jq or wasm.
	Kind string `json:"kind"`
	// Hash is the program's SHA-256.
	Hash      string   `json:"hash"`
	JQ        string   `json:"jq,omitempty"`
	Providers []string `json:"providers"`
	// Liars is how many of the providers may lie.
	Liars int `json:"liars"`
}

// Definition is a function to be added. It has either JQ or Module.
type Definition struct {
	JQ string
	// Module is a WASI command, which reads a record from stdin and writes JSON to stdout.
	Module []byte
	// Providers names the nodes that run it, and so see its records.
	Providers []string
	// Liars is how many of them may lie. Nil stands for the fewest that the swarm allows.
	Liars *int
}

// AddFunction registers a function. It takes an admin.
func (c *Client) AddFunction(ctx context.Context, name string, d Definition) error {
	f, err := d.program()
	if err != nil {
		return err
	}
	if f.Name, err = names.Clean(name); err != nil {
		return err
	}
	r, err := c.asAdmin(ctx, "add a function")
	if err != nil {
		return err
	}
	if f.Providers, err = providersNamed(r, d.Providers); err != nil {
		return err
	}
	if f.Liars = r.FewestLiars(f.Providers); d.Liars != nil {
		f.Liars = min(*d.Liars, quorum.MaxNodes)
	}
	if err := r.CheckFunction(f); err != nil {
		return err
	}
	if f.WASI {
		if err := c.upload(ctx, r, f, d.Module); err != nil {
			return err
		}
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_AddFunction{AddFunction: &wire.Registration{Function: f.Wire(), Jq: f.JQ}}}, nil)
}

func (d Definition) program() (*roster.Function, error) {
	switch {
	case (strings.TrimSpace(d.JQ) == "") == (len(d.Module) == 0):
		return nil, fault.New(ErrInvalid, "a function needs either a jq program or a WASI module, and not an empty one")
	case len(d.Module) > MaxModule || len(d.JQ) > roster.MaxJQ:
		return nil, fault.New(ErrInvalid, "the program is over the limit, which is %d MiB for a module and %d KiB for jq", MaxModule>>20, roster.MaxJQ>>10)
	case len(d.Module) > 0:
		if err := engine.CheckModule(d.Module); err != nil {
			return nil, fault.New(ErrCorrupt, "the module cannot be run: %v; from Go, build it with GOOS=wasip1 GOARCH=wasm", err)
		}
		return &roster.Function{WASI: true, Program: sha256.Sum256(d.Module)}, nil
	}
	if _, err := engine.LoadJQ(d.JQ); err != nil {
		return nil, fault.New(ErrInvalid, "the jq program does not compile: %v", err)
	}
	return &roster.Function{JQ: d.JQ, Program: sha256.Sum256([]byte(d.JQ))}, nil
}

func providersNamed(r *roster.Roster, list []string) (providers quorum.Set, err error) {
	all := r.Quorums().All()
	if slices.Equal(list, []string{AllProviders}) {
		return all, nil
	}
	if len(list) == 0 {
		return 0, fault.New(ErrInvalid, "name the providers, which will see the records: --providers all, or some of %s", strings.Join(r.NodeNames(all), ","))
	}
	nodes := slices.Collect(all.Nodes())
	for _, name := range list {
		i := slices.Index(r.NodeNames(all), strings.TrimSpace(name))
		if i < 0 {
			return 0, fault.New(ErrNotFound, "the swarm has no node %q: choose from %s", name, strings.Join(r.NodeNames(all), ", "))
		}
		providers |= quorum.Only(nodes[i])
	}
	return providers, nil
}

// upload gives a module to the providers. One of those that take it must be honest, so
// that the rest can fetch it.
func (c *Client) upload(ctx context.Context, r *roster.Roster, f *roster.Function, module []byte) error {
	var reasons [quorum.MaxNodes]string
	var uploads sync.WaitGroup
	for n := range f.Providers.Nodes() {
		uploads.Go(func() {
			m := r.Members()[n]
			if err := compute.Upload(ctx, c.dialer, m, c.sender.Hello(uint64(r.Epoch())), module, c.options.patience()); err != nil {
				reasons[n] = fmt.Sprintf("%s: %s", m.Name, describe(err))
			}
		})
	}
	uploads.Wait()
	failed := slices.DeleteFunc(reasons[:], func(reason string) bool { return reason == "" })
	if f.Providers.Len()-len(failed) <= f.Liars {
		return fault.Because(ErrNoQuorum, fmt.Sprintf("fewer than %d providers took the module (%s); see `quorate status`", f.Liars+1, strings.Join(failed, "; ")), ctx.Err())
	}
	for _, reason := range failed {
		c.options.warn("a provider will have to fetch the module from the others (%s)", reason)
	}
	return nil
}

// RemoveFunction removes a function and its attestation graph. It takes an admin.
func (c *Client) RemoveFunction(ctx context.Context, name string) error {
	name, err := names.Clean(name)
	if err != nil {
		return err
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_RemoveFunction{RemoveFunction: name}}, nil)
}

// Functions lists the functions by name.
func (c *Client) Functions(ctx context.Context) ([]Function, error) {
	if err := c.refresh(ctx); err != nil {
		return nil, err
	}
	r := c.roster.Load()
	if r.User(c.caller.Key.Public()) == nil {
		return nil, fault.New(ErrDenied, "denied: only a user of the swarm may see its functions; give the output of `quorate id` to an admin")
	}
	var list []Function
	for _, f := range r.Functions() {
		kind := "jq"
		if f.WASI {
			kind = "wasm"
		}
		list = append(list, Function{f.Name, kind, fmt.Sprintf("%x", f.Program), f.JQ, r.NodeNames(f.Providers & r.Quorums().All()), f.Liars})
	}
	return list, nil
}

// convicted returns the nodes on which f+1 say that they have a verdict, and those on
// which this client has handed one in.
func (c *Client) convicted(answers survey) quorum.Set {
	r, nodes := c.roster.Load(), quorum.Set(c.accused.Load())
	for n := range r.Quorums().All().Nodes() {
		if r.Quorums().HasHonest(answers.nodes(func(s *wire.Status) bool {
			return slices.ContainsFunc(s.Convictions, func(c *wire.Conviction) bool { return c.GetNode() == uint32(n) })
		})) {
			nodes |= quorum.Only(n)
		}
	}
	return nodes
}
