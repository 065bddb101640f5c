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
	"github.com/quorate/quorate/protocols/quorum"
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
	h, err := options.home()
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
// that has joined already takes only the token's newer nodes and addresses.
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
	if r == nil || !invite.KnownTo(r) {
		r, _, err = takeInvite(ctx, options, h, dialer, key, connection.Public(), r, token)
	}
	if err == nil && len(invite.Locations) > 0 {
		dialer.Recall(r.Notary(), slices.Concat(invite.Locations, h.Locations()))
		err = h.SaveLocations(dialer.Locations())
	}
	return errors.Join(err, dialer.Close())
}

var errStranger = fault.New(ErrDenied, "denied: this identity is not a user of the swarm; give the output of `quorate id` to an admin, for `quorate user add`")

// takeInvite brings a roster, which may be nil, far enough to know the nodes that a token
// names, and has the home keep it. Whole is false if those show it only to a user: the home
// then keeps the token too.
func takeInvite(ctx context.Context, options Options, h home.Home, dialer *swarm.Dialer, key receipt.Key, connection receipt.PublicKey, r *roster.Roster, token string) (_ *roster.Roster, whole bool, err error) {
	invite, err := home.ParseToken(token)
	if err != nil {
		return nil, false, err
	}
	notary := receipt.Notary{Scheme: receipt.Ed25519{}, Swarm: invite.Swarm}
	dialer.ActFor(notary, key)
	dialer.Recall(notary, invite.Locations)
	if had := r; r == nil || !invite.KnownTo(r) {
		if r, err = fetchRoster(ctx, dialer, invite, r, journal.NewSender(notary, key, connection), options.patience()); err != nil {
			return nil, false, err
		}
		options.reportRestore(had, r)
	}
	if whole = invite.KnownTo(r); h.Token() != "" {
		return r, whole, nil
	} else if whole {
		token = ""
	}
	return r, whole, errors.Join(h.SaveRoster(r), h.SaveInvite(token))
}

// fetchRoster takes the roster from whichever node first gives enough of it. The token holds
// the hash of its genesis, so that node need not be honest. It settles for less once an
// honest one has withheld the rest.
func fetchRoster(ctx context.Context, dialer *swarm.Dialer, invite home.Invite, have *roster.Roster, sender *journal.Sender, patience time.Duration) (found *roster.Roster, _ error) {
	asking, stop := context.WithTimeout(ctx, patience)
	defer stop()
	var mu sync.Mutex
	var withholding quorum.Set
	reasons := make([]string, len(invite.Members))
	var askers sync.WaitGroup
	for i, m := range invite.Members {
		askers.Go(func() {
			for reasons[i] = m.Name + " (no answer)"; ; {
				r, withheld, err := askRoster(asking, dialer, m, invite.Swarm, have, sender)
				mu.Lock()
				if withheld {
					withholding |= quorum.Only(quorum.Node(i))
				}
				switch {
				case err != nil && asking.Err() == nil:
					reasons[i] = fmt.Sprintf("%s (%s)", m.Name, describe(err))
				case err != nil:
				case invite.KnownTo(r), found == nil && withholding.Len() > quorum.First(len(invite.Members)).F():
					found = r
					stop()
				}
				mu.Unlock()
				if pause(asking, maxRedial) != nil {
					return
				}
			}
		})
	}
	askers.Wait()
	if found != nil {
		return found, nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	return nil, fault.Because(ErrNoQuorum, "no node of that swarm answers: "+strings.Join(reasons, ", ")+"; check that they run, and the token", ctx.Err())
}

// greet opens an access stream apart from any link.
func greet(ctx context.Context, dialer *swarm.Dialer, m roster.Member, hello *wire.Hello) (*swarm.Stream, error) {
	stream, err := dialer.Open(ctx, m, swarm.AccessProtocol)
	if err != nil {
		return nil, err
	}
	if err := stream.Send(&wire.ClientFrame{Hello: hello}); err != nil {
		stream.Reset()
		return nil, err
	}
	return stream, nil
}

// askRoster extends a roster, which may be nil, by what a node has. If a restore has parted
// their chains, it returns the node's.
func askRoster(ctx context.Context, dialer *swarm.Dialer, m roster.Member, swarmID receipt.Hash, have *roster.Roster, sender *journal.Sender) (_ *roster.Roster, withheld bool, err error) {
	r, status, err := askChanges(ctx, dialer, m, swarmID, have, sender)
	if have != nil && (errors.Is(err, roster.ErrUnlinked) || err == nil && status.Restored > r.Restored().Time) {
		if r, status, err = askChanges(ctx, dialer, m, swarmID, nil, sender); err == nil && !r.Supersedes(have) {
			return have, status.Restored > have.Restored().Time, nil
		}
	}
	return r, err == nil && status.Epoch > uint64(r.Epoch()), err
}

// askChanges extends a roster, which may be nil, by what a node sends ahead of its status.
func askChanges(ctx context.Context, dialer *swarm.Dialer, m roster.Member, swarmID receipt.Hash, r *roster.Roster, sender *journal.Sender) (*roster.Roster, *wire.Status, error) {
	var epoch roster.Epoch
	if r != nil {
		epoch = r.Epoch()
	}
	stream, err := greet(ctx, dialer, m, sender.Hello(uint64(epoch)))
	if err != nil {
		return nil, nil, err
	}
	defer stream.Reset()
	defer stream.Bind(ctx)()
	for err == nil {
		var frame wire.NodeFrame
		switch err = stream.Receive(&frame, wire.MaxFrame); {
		case err != nil:
		case r != nil && frame.Status != nil:
			return r, frame.Status, nil
		case r != nil:
			r, err = r.Extend(frame.Changes...)
		case len(frame.Changes) == 0:
			err = problem(frame.Status.GetProblem())
		case roster.HashOf(frame.Changes[0]) != swarmID:
			err = problem("it belongs to another swarm")
		default:
			r, err = roster.Found(receipt.Ed25519{}, frame.Changes[0])
		}
	}
	return nil, nil, err
}
