package owner

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/protocol"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	shipEvery = 200 * time.Millisecond
	// proveAfter is how old a shipment is when its proof is asked for. By then one
	// checkpoint serves all nodes, so the swarm makes about one in that time.
	proveAfter = time.Second
	// complainAfter is how long a step may fail before that is worth a warning.
	complainAfter = 10 * time.Second
)

// Shipper takes a node's journal to whichever owner leads, and lets the node forget
// it once it is provably in the log. No request waits for it.
type Shipper struct {
	Self    quorum.Node
	Owner   *Owner // nil on a node that is not one
	Dialer  *swarm.Dialer
	Keeper  *keeper.Keeper
	Journal *access.Journal
	Log     *slog.Logger

	leader atomic.Uint32 // who last took a shipment
	failed atomic.Uint64 // the owners whose shipments did not turn up in the log
}

// Run ships until ctx ends.
func (s *Shipper) Run(ctx context.Context) {
	var prover sync.WaitGroup
	defer prover.Wait()
	prover.Go(func() { s.proveOften(ctx) })
	ticker := time.NewTicker(shipEvery)
	defer ticker.Stop()
	trouble := complaint{log: s.Log, bad: "the journal does not reach the audit log, and is kept here meanwhile", good: "the journal reaches the audit log again"}
	for {
		more, err := s.Journal.Ship(func(shipment *wire.Shipment, last *wire.Head) (access.Deposit, error) {
			return s.send(ctx, shipment, last)
		})
		if ctx.Err() != nil {
			return
		}
		if trouble.note(err); more && err == nil {
			continue
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-s.Journal.Urged:
		}
	}
}

func (s *Shipper) send(ctx context.Context, shipment *wire.Shipment, last *wire.Head) (deposit access.Deposit, err error) {
	var place wire.LogIndexes
	if s.Owner.Leads() {
		deposit.Taker = s.Self
		deposit.Index, err = s.Owner.take(uint32(s.Self), shipment)
	} else if err = s.sendAway(ctx, shipment, &place); err == nil {
		deposit.Taker, deposit.Index = quorum.Node(s.leader.Load()), place.Indexes[0]
	}
	if err == nil {
		deposit.Leaf = tlog.RecordHash(encodeEntry(shipmentEntry(shipment, last)))
	}
	return deposit, err
}

func (s *Shipper) sendAway(ctx context.Context, shipment *wire.Shipment, place *wire.LogIndexes) error {
	r, leader := s.Keeper.Roster(), quorum.Node(s.leader.Load())
	request := &wire.OwnerRequest{Kind: &wire.OwnerRequest_Shipment{Shipment: shipment}}
	// A large shipment on a slow line needs time; a small one must not wait on a frozen leader.
	const bytesPerSecond = 128 << 10
	patience := time.Second + time.Duration(request.SizeVT())*time.Second/bytesPerSecond
	failure := errNoOwner
	others, failed := r.Owners()&^quorum.Only(s.Self), quorum.Set(s.failed.Load())
	// A follower may claim to take shipments, so one that has failed the node comes last.
	for _, n := range slices.AppendSeq(slices.Collect((others &^ failed).From(leader)), (others & failed).From(leader)) {
		m := r.Members()[n]
		if !s.Dialer.Connected(m) {
			continue
		}
		place.Reset()
		if failure = ask(ctx, s.Dialer, m, swarm.OwnerProtocol, request, patience, place); failure == nil && len(place.Indexes) == 1 {
			s.leader.Store(uint32(n))
			return nil
		} else if failure == nil {
			failure = errors.New(m.Name + ": it does not say where it put the shipment: upgrade it")
		}
		s.leader.CompareAndSwap(uint32(n), uint32(n+1))
	}
	return failure
}

var errNoOwner = errors.New("no owner is connected")

func (s *Shipper) proveOften(ctx context.Context) {
	trouble := complaint{log: s.Log, bad: "no owner proves that the journal is in the audit log, and it is kept here meanwhile", good: "the owners prove again that the journal is in the audit log"}
	for {
		deposits := s.Journal.Unproven(ctx, maxInclusions)
		if !wake.Sleep(ctx, proveAfter) {
			return
		}
		proven, err := s.prove(ctx, deposits)
		if err == nil {
			err = s.Journal.Forget(proven)
		}
		if err == nil && proven < len(deposits) {
			s.Log.Warn("the audit log lacks a shipment that an owner took, so it is shipped again", "index", deposits[proven].Index)
			s.distrust(deposits[proven].Taker)
			s.Journal.Rewind()
		}
		if ctx.Err() == nil {
			trouble.note(err)
		}
	}
}

// distrust puts an owner behind those that have not failed the node. Once all have,
// the honest among them must get their turn again.
func (s *Shipper) distrust(n quorum.Node) {
	failed := quorum.Set(s.failed.Load())
	if failed.Has(n) {
		failed = 0
	}
	s.failed.Store(uint64(failed | quorum.Only(n)))
}

// prove returns how many of the leading deposits lie under a cosigned checkpoint.
// Without any checkpoint it fails: shipping again would then only swell the log.
func (s *Shipper) prove(ctx context.Context, deposits []access.Deposit) (proven int, _ error) {
	r, question := s.Keeper.Roster(), new(wire.LogIndexes)
	for _, d := range deposits {
		question.Indexes = append(question.Indexes, d.Index)
	}
	first := quorum.Node(s.leader.Load())
	if s.Owner.Leads() {
		first = s.Self
	}
	// An owner may show an old checkpoint, so its word that a deposit is missing does not do.
	failure := errNoOwner
	for n := range r.Owners().From(first) {
		answer, err := new(wire.LogInclusions), errNoOwner
		switch m := r.Members()[n]; {
		case n == s.Self:
			answer, err = s.Owner.include(question.Indexes)
		case s.Dialer.Connected(m):
			err = ask(ctx, s.Dialer, m, swarm.OwnerProtocol, &wire.OwnerRequest{Kind: &wire.OwnerRequest_Prove{Prove: question}}, 2*witnessPatience, answer)
		}
		var count int
		if err == nil {
			count, err = included(r, deposits, answer)
		}
		if err == nil || failure != nil && !errors.Is(err, errNoOwner) {
			failure = err
		}
		if proven = max(proven, count); proven == len(deposits) {
			break
		}
	}
	return proven, failure
}

func included(r *roster.Roster, deposits []access.Deposit, answer *wire.LogInclusions) (count int, err error) {
	c, err := transparency.Open(r, answer.Checkpoint)
	if err != nil {
		return 0, err
	}
	for count < min(len(deposits), len(answer.Paths)) && transparency.Path(answer.Paths[count]).Includes(c.Tree, deposits[count].Index, deposits[count].Leaf) {
		count++
	}
	return count, nil
}

// ask puts a request to another node, and decodes the body of its outcome.
func ask(ctx context.Context, d *swarm.Dialer, m roster.Member, p protocol.ID, request wire.Encodable, patience time.Duration, answer wire.Decodable) error {
	outcome, err := d.Ask(ctx, m, p, request, patience, nil)
	if err != nil {
		return err
	}
	if outcome.Code != wire.Outcome_OK {
		return errors.New(m.Name + ": " + outcome.Detail)
	}
	return answer.UnmarshalVT(outcome.Body)
}

// complaint says once that a step keeps failing, and once that it works again.
type complaint struct {
	log       *slog.Logger
	bad, good string
	since     time.Time // of the first failure in a row
	made      bool
}

func (c *complaint) note(err error) {
	switch {
	case err == nil:
		if c.made {
			c.log.Info(c.good)
		}
		c.since, c.made = time.Time{}, false
	case c.since.IsZero():
		c.since = time.Now()
	case !c.made && time.Since(c.since) > complainAfter:
		c.made = true
		c.log.Warn(c.bad, "error", err)
	}
}
