package roster

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// MaxJQ is the size of the largest jq program.
const MaxJQ = 64 << 10

// Function is a registered program, with the nodes that may run it.
type Function struct {
	Name string
	// WASI says that the program is a module, which its providers keep.
	WASI    bool
	Program receipt.Hash
	// JQ is the text of a jq program. The digest covers it through Program.
	JQ        string
	Providers quorum.Set
	// Liars is how many of the providers may lie.
	Liars int
}

// ParseFunction reads a definition, and reports whether it is well formed.
func ParseFunction(m *wire.Function) (*Function, bool) {
	if len(m.GetProgram()) != sha256.Size || m.Liars >= quorum.MaxNodes {
		return nil, false
	}
	return &Function{Name: m.Name, WASI: m.Wasi, Program: receipt.Hash(m.Program), Providers: quorum.Set(m.Providers), Liars: int(m.Liars)}, true
}

// Wire returns the definition as a message.
func (f *Function) Wire() *wire.Function {
	return &wire.Function{Name: f.Name, Wasi: f.WASI, Program: f.Program[:], Providers: uint64(f.Providers), Liars: uint32(f.Liars)}
}

// Digest stands for the whole definition.
func (f *Function) Digest() receipt.Hash {
	fixed := []byte{0, byte(f.Liars)}
	if f.WASI {
		fixed[0] = 1
	}
	return receipt.Digest("function", f.Program[:], binary.BigEndian.AppendUint64(fixed, uint64(f.Providers)), []byte(f.Name))
}

// Function returns the function of that name, or nil.
func (r *Roster) Function(name string) *Function { return r.functions[name] }

// Functions lists the functions by name.
func (r *Roster) Functions() []*Function {
	return slices.SortedFunc(maps.Values(r.functions), func(a, b *Function) int { return strings.Compare(a.Name, b.Name) })
}

// FewestLiars returns the least that a function with those providers must allow for.
func (r *Roster) FewestLiars(providers quorum.Set) int {
	if providers.Len() >= 3 {
		return max(1, r.Quorums().F())
	}
	return r.Quorums().F()
}

// Runnable returns the function of that name, unless the swarm has outgrown it. More
// liars than it allows for could outvote, and so convict, an honest provider.
func (r *Roster) Runnable(name string) (*Function, error) {
	f := r.Function(name)
	if f == nil {
		return nil, NoFunction(name)
	}
	if f.Liars < r.Quorums().F() {
		return nil, fault.New(fault.ErrInvalid, "the function %q allows for %d liars, and the swarm has grown to allow for %d: an admin must remove it and add it again",
			name, f.Liars, r.Quorums().F())
	}
	return f, nil
}

// NoFunction is the error for a name that is no function's.
func NoFunction(name string) error {
	return fault.New(fault.ErrNotFound, "the swarm has no function %q; see `quorate fn ls`", name)
}

// CheckFunction says why, if at all, a function cannot be added.
func (r *Roster) CheckFunction(f *Function) error {
	clean, err := names.Clean(f.Name)
	switch fewest := r.FewestLiars(f.Providers); {
	case err != nil:
		return err
	case clean != f.Name:
		return fault.New(fault.ErrInvalid, "the name %q is not in normal form", f.Name)
	case r.Function(f.Name) != nil:
		return fault.New(fault.ErrInvalid, "the function %q exists: choose another name, or first remove it with `quorate fn rm`", f.Name)
	case len(f.JQ) > MaxJQ:
		return fault.New(fault.ErrInvalid, "the jq program has %d bytes, and the limit is %d KiB", len(f.JQ), MaxJQ>>10)
	case f.WASI && f.JQ != "", !f.WASI && f.Program != sha256.Sum256([]byte(f.JQ)):
		return fault.New(fault.ErrCorrupt, "the program of %q does not match its hash", f.Name)
	case f.Providers&^r.Quorums().All() != 0:
		return fault.New(fault.ErrInvalid, "a provider of %q is not a node of the swarm; see `quorate status`", f.Name)
	case f.Liars < fewest:
		return fault.New(fault.ErrInvalid, "in this swarm and with these providers, --liars must be at least %d", fewest)
	case f.Providers.Len() <= 2*f.Liars:
		return fault.New(fault.ErrInvalid, "to outvote %d liars it takes %d providers, and %q has %d: name more with --providers", f.Liars, 2*f.Liars+1, f.Name, f.Providers.Len())
	}
	return nil
}

func (d *draft) addFunction(m *wire.Registration) error {
	f, ok := ParseFunction(m.GetFunction())
	if !ok {
		return fault.New(fault.ErrCorrupt, "roster change %d has a malformed function", d.epoch)
	}
	f.JQ = m.Jq
	if err := d.CheckFunction(f); err != nil {
		return err
	}
	functions := map[string]*Function{f.Name: f}
	maps.Copy(functions, d.functions)
	d.functions = functions
	return nil
}

func (d *draft) removeFunction(name string) error {
	if d.Function(name) == nil {
		return NoFunction(name)
	}
	d.functions = maps.Clone(d.functions)
	delete(d.functions, name)
	return nil
}
