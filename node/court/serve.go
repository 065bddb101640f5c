package court

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	patience = 30 * time.Second
	// maxFromUser has room for the genesis and two receipts.
	maxFromUser = 160 << 10
	partSize    = 1 << 20
	retryEvery  = 2 * time.Second
)

// Serve takes a verdict from a member or a user, or gives an auditor all that there are.
func (c *Court) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	r, limit := c.Keeper.Roster(), maxFromUser+(&wire.Chain{Changes: c.Keeper.Roster().Charter()}).SizeVT()
	_, isMember := r.Serving(connection)
	if isMember {
		limit += verdict.MaxFile
	}
	var request wire.VerdictRequest
	stream.Within(patience)
	if stream.Receive(&request, limit) != nil {
		return
	}
	var user *roster.User
	if key, err := journal.CheckHello(r.Notary(), request.Hello, connection); err == nil {
		user = r.User(key)
	}
	var err error
	switch {
	case len(request.File) > 0 && (isMember || user != nil):
		err = c.admit(request.File)
	case len(request.File) == 0 && user.May(roster.Audit, names.Everything, clock.Now().Wall):
		err = c.sendAll(stream)
	default:
		err = user.Denial(roster.Audit, names.Everything)
	}
	outcome := &wire.Outcome{}
	if err != nil {
		outcome.Code, outcome.Detail = wire.Outcome_REFUSED, err.Error()
	}
	_ = stream.Send(outcome) // the sender asks again, or another node
}

func (c *Court) sendAll(stream *swarm.Stream) error {
	for _, name := range slices.Sorted(maps.Keys(c.findings())) {
		file, err := os.ReadFile(filepath.Join(c.Dir, name))
		for err == nil && len(file) > 0 {
			part := &wire.FilePart{Data: file[:min(len(file), partSize)], Last: len(file) <= partSize}
			file, err = file[len(part.Data):], stream.Send(&wire.Outcome{Body: wire.Encode(part), More: true})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Spread gives each verdict to each member until that has it, and calls announce when
// there is a new one. It returns when ctx ends.
func (c *Court) Spread(ctx context.Context, announce func()) {
	var couriers sync.WaitGroup
	defer couriers.Wait()
	var bells []wake.Bell
	for supplied := quorum.Only(c.Self); ; {
		r, changed := c.Keeper.Next()
		for n := range (r.Quorums().All() &^ supplied).Nodes() {
			bell := wake.New()
			bells, supplied = append(bells, bell), supplied|quorum.Only(n)
			couriers.Go(func() { c.supply(ctx, n, bell) })
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-c.news:
			for _, bell := range bells {
				bell.Ring()
			}
			announce()
		}
	}
}

func (c *Court) supply(ctx context.Context, to quorum.Node, news wake.Bell) {
	member, has := c.Keeper.Roster().Members()[to], map[verdict.Finding]bool{}
	for {
		var retry <-chan time.Time
		for name, finding := range c.findings() {
			if has[finding] || finding.Node == to {
				continue
			}
			if has[finding] = c.Dialer.Connected(member) && c.hand(ctx, member, name) == nil; !has[finding] {
				retry = time.After(retryEvery)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-news:
		case <-retry:
		}
	}
}

func (c *Court) hand(ctx context.Context, to roster.Member, name string) error {
	file, err := os.ReadFile(filepath.Join(c.Dir, name))
	if err != nil {
		return err
	}
	outcome, err := c.Dialer.Ask(ctx, to, swarm.VerdictProtocol, &wire.VerdictRequest{File: file}, patience, nil)
	if err == nil && outcome.Code != wire.Outcome_OK {
		return errors.New(outcome.Detail)
	}
	return err
}
