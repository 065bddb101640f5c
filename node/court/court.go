// Package court is a node's part in convicting liars: it keeps verdicts, passes them
// on, and on an owner audits other nodes' journals. A verdict proves itself, so none
// goes through the Raft log, and no leader can hold one back.
package court

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// Config is what a court needs.
type Config struct {
	Self quorum.Node
	// Dir holds the verdicts. One may quote a capsule, which the store could not erase.
	Dir     string
	Store   *store.Store
	Keeper  *keeper.Keeper
	Checker *journal.Checker
	Dialer  *swarm.Dialer
	Log     *slog.Logger
}

// Court keeps the first verdict for each node and kind of lie. It is safe for
// concurrent use.
type Court struct {
	Config
	// Erased must be set before the court serves. It tells the digests of purged capsules.
	Erased func(name string, capsule []byte) bool

	filing  sync.Mutex  // held while a verdict's file is written or erased
	news    wake.Bell   // rings when there is a new verdict
	reports chan report // for the auditors; what does not fit is dropped

	mu        sync.Mutex
	verdicts  map[string]verdict.Finding // by file name
	ahead     quorum.Set                 // the nodes whose counters are far ahead
	doubts    []*wire.Suspicion          // of the auditors
	unaudited uint64
}

type report struct {
	by    string
	heads []*wire.Signed
}

// Open loads the verdicts that the node has.
func Open(config Config) (*Court, error) {
	c := &Court{Config: config, news: wake.New(), reports: make(chan report, 1024), verdicts: map[string]verdict.Finding{}}
	files, err := os.ReadDir(c.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("load the verdicts: %w", err)
	}
	for _, f := range files {
		file, err := os.ReadFile(filepath.Join(c.Dir, f.Name()))
		var finding verdict.Finding
		if err == nil {
			finding, err = c.check(file)
		}
		if err != nil {
			c.Log.Warn("a stored verdict is passed over", "file", f.Name(), "error", err)
			continue
		}
		c.verdicts[f.Name()] = finding
	}
	return c, nil
}

func (c *Court) check(file []byte) (verdict.Finding, error) {
	r, finding, err := verdict.Open(receipt.Ed25519{}, file)
	if err == nil && r.Swarm() != c.Keeper.Roster().Swarm() {
		err = errors.New("the verdict is about another swarm")
	} else if own := c.Keeper.Roster(); err == nil && (own.Contradicts(r) || r.Epoch() > own.Epoch()) {
		err = errors.New("the verdict rests on changes of the members that this node does not have")
	}
	return finding, err
}

// admit checks a verdict file, and keeps it if it is the first of its kind and has not lapsed.
func (c *Court) admit(file []byte) error {
	finding, err := c.check(file)
	if err != nil {
		return err
	}
	liar := c.Keeper.Roster().Members()[finding.Node].Name
	name := fmt.Sprintf("%s-%s.verdict", liar, finding.Kind)
	c.filing.Lock()
	defer c.filing.Unlock()
	if _, known := c.findings()[name]; known || verdict.Lapsed(c.Keeper.Roster(), file) || c.quotesPurged(finding) {
		return nil
	}
	had, _ := os.ReadFile(filepath.Join(c.Dir, name)) // most often there is none
	if _, err := c.check(had); errors.Is(err, fault.ErrNewer) {
		return nil
	}
	if err = os.MkdirAll(c.Dir, 0o700); err == nil {
		err = home.WriteFile(filepath.Join(c.Dir, name), file)
	}
	if err != nil {
		return fmt.Errorf("keep a verdict: %w", err)
	}
	c.mu.Lock()
	c.verdicts[name] = finding
	c.mu.Unlock()
	c.Log.Error("a node is convicted of lying", "liar", liar, "kind", finding.Kind, "lie", finding.Lie)
	c.news.Ring()
	return nil
}

func (c *Court) findings() map[string]verdict.Finding {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.verdicts)
}

// Describe adds to a status what is proved about the nodes, and what is only odd.
func (c *Court) Describe(s *wire.Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.verdicts {
		s.Convictions = append(s.Convictions, &wire.Conviction{Node: uint32(f.Node), Kind: string(f.Kind)})
	}
	s.Suspicions, s.Unaudited = slices.Clone(c.doubts), c.unaudited
	for n := range c.ahead.Nodes() {
		s.Suspicions = append(s.Suspicions, &wire.Suspicion{Node: uint32(n), Cause: wire.Suspicion_COUNTER})
	}
}

// Report takes heads that somebody was given, to be held against the log.
func (c *Court) Report(by string, heads []*wire.Signed) {
	const most = 1024
	if !c.Keeper.Roster().Owners().Has(c.Self) || len(heads) > most ||
		slices.ContainsFunc(heads, func(h *wire.Signed) bool { return h.SizeVT() > journal.MaxHead }) {
		return
	}
	select {
	case c.reports <- report{by, heads}:
	default:
	}
}

// Heard takes a checked head from gossip, and the highest counter that an honest node
// is known to have reached.
func (c *Court) Heard(signed *wire.Signed, head *wire.Head, rank uint64) {
	// No restart and no burst of work moves a counter this far.
	const far = 1 << 40
	c.Report("(gossip)", []*wire.Signed{signed})
	c.mu.Lock()
	defer c.mu.Unlock()
	node := quorum.Only(quorum.Node(head.Node))
	if c.ahead &^= node; head.Clock > rank && head.Clock-rank > far {
		c.ahead |= node
	}
}
