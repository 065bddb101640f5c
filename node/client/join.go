package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Identify returns the public id of the home's identity, and makes one if there is none.
func Identify(options Options) (string, error) {
	_, key, err := ensureIdentity(options)
	if err != nil {
		return "", err
	}
	return swarm.PeerID(key.Public()).String(), nil
}

func ensureIdentity(options Options) (home.Home, receipt.Key, error) {
	h, err := home.Find(options.Home)
	if err != nil {
		return h, receipt.Key{}, err
	}
	key, err := h.EnsureIdentity()
	return h, key, err
}

// settleIn is for what is about to give a home its swarm. It returns the roster that
// the home has already, or nil.
func settleIn(options Options) (home.Home, receipt.Key, *roster.Roster, error) {
	h, key, err := ensureIdentity(options)
	if err != nil {
		return h, key, nil, err
	}
	if h.Token() != "" {
		return h, key, nil, fault.New(ErrInvalid, "%s already names a swarm: unset it, or name a home with %s", home.SwarmVariable, home.DirVariable)
	}
	r, err := h.Roster()
	if errors.Is(err, home.ErrNoSwarm) {
		err = nil
	}
	return h, key, r, err
}

func taken(h home.Home) error {
	return fault.New(ErrInvalid, "the home %s already belongs to another swarm: point %s at a new folder", h.Dir, home.DirVariable)
}

// Join makes the home part of the swarm that a token from [Client.Invite] names. It
// makes an identity if there is none. An admin must still add that as a user. A home
// that has joined already takes only the token's newer addresses.
func Join(ctx context.Context, options Options, token string) error {
	invite, err := home.ParseToken(token)
	if err != nil {
		return err
	}
	h, key, r, err := settleIn(options)
	switch {
	case err != nil:
		return err
	case r != nil && r.Swarm() != invite.Swarm:
		return taken(h)
	}
	connection := home.NewKey()
	dialer, err := newDialer(options, connection)
	if err != nil {
		return err
	}
	if r == nil {
		if r, err = fetchGenesis(ctx, dialer, key, connection.Public(), token, options.patience()); err == nil {
			err = h.SaveRoster(r)
		}
	}
	if err == nil && len(invite.Locations) > 0 {
		dialer.Recall(r.Notary(), slices.Concat(invite.Locations, h.Locations()))
		err = h.SaveLocations(dialer.Locations())
	}
	return errors.Join(err, dialer.Close())
}

// fetchGenesis takes the genesis from whichever node answers first. The token holds
// its hash, so that node need not be honest.
func fetchGenesis(ctx context.Context, dialer *swarm.Dialer, key receipt.Key, connection receipt.PublicKey, token string, patience time.Duration) (*roster.Roster, error) {
	invite, err := home.ParseToken(token)
	if err != nil {
		return nil, err
	}
	notary := receipt.Notary{Scheme: receipt.Ed25519{}, Swarm: invite.Swarm}
	dialer.ActFor(notary, key)
	dialer.Recall(notary, invite.Locations)
	hello := journal.NewSender(notary, key, connection).Hello(0)
	asking, stop := context.WithTimeout(ctx, patience)
	defer stop()
	found := make([]*roster.Roster, len(invite.Members))
	reasons := make([]string, len(invite.Members))
	var askers sync.WaitGroup
	for i, m := range invite.Members {
		askers.Go(func() {
			for reasons[i] = m.Name + " (no answer)"; ; {
				r, err := askGenesis(asking, dialer, m, hello)
				if err == nil && r.Swarm() != invite.Swarm {
					err = problem("it belongs to another swarm")
				}
				if err == nil {
					found[i] = r
					stop()
				} else if asking.Err() == nil {
					reasons[i] = fmt.Sprintf("%s (%s)", m.Name, describe(err))
				}
				if pause(asking, maxRedial) != nil {
					return
				}
			}
		})
	}
	askers.Wait()
	if i := slices.IndexFunc(found, func(r *roster.Roster) bool { return r != nil }); i >= 0 {
		return found[i], nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	return nil, fault.Because(ErrNoQuorum, "no node of that swarm answers: "+strings.Join(reasons, ", ")+"; check that they run, and the token", ctx.Err())
}

func askGenesis(ctx context.Context, dialer *swarm.Dialer, m roster.Member, hello *wire.Hello) (*roster.Roster, error) {
	stream, err := dialer.Open(ctx, m, swarm.AccessProtocol)
	if err != nil {
		return nil, err
	}
	defer stream.Reset()
	defer stream.Bind(ctx)()
	if err := stream.Send(&wire.ClientFrame{Hello: hello}); err != nil {
		return nil, err
	}
	var frame wire.NodeFrame
	if err := stream.Receive(&frame, wire.MaxFrame); err != nil {
		return nil, err
	}
	if len(frame.Changes) == 0 {
		return nil, problem(frame.Status.GetProblem())
	}
	return roster.Found(receipt.Ed25519{}, frame.Changes[0])
}
