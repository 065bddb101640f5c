package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/wire"
)

// Checkpoint is the size and root of the audit log's tree, cosigned by a quorum.
type Checkpoint struct {
	Origin string `json:"origin"`
	Size   int64  `json:"size"`
	// Root is in base64.
	Root      string   `json:"root"`
	Witnesses []string `json:"witnesses"`
	// Note is all that as a C2SP checkpoint, which is what to save.
	Note string `json:"note"`
	// Keys are the signed-note verifier keys of the owners and the witnesses.
	Keys []string `json:"keys"`
}

// Checkpoint returns a checkpoint that covers all that the nodes which answer have
// done so far. The home remembers it, and fails with [ErrCorrupt] on any later one
// that does not extend it. It takes an audit ticket on any scope.
func (c *Client) Checkpoint(ctx context.Context) (Checkpoint, error) {
	latest, err := c.checkpoint(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	r := c.roster.Load()
	return Checkpoint{
		Origin: transparency.Origin(r), Size: latest.N, Root: latest.Hash.String(), Witnesses: r.NodeNames(latest.Witnesses),
		Note: string(latest.Note), Keys: transparency.VerifierKeys(r),
	}, nil
}

func (c *Client) checkpoint(ctx context.Context) (latest transparency.Checkpoint, err error) {
	r := c.roster.Load()
	seen, err := c.home.Checkpoint(r)
	if err != nil {
		return latest, err
	}
	question := &wire.LogQuestion{Kind: &wire.LogQuestion_Checkpoint{Checkpoint: seen.N}}
	answer := new(wire.LogAnswer)
	err = c.inquire(ctx, swarm.LogProtocol, names.Everything, question, func(part []byte) (bool, error) { return false, decodeLogAnswer(part, answer) })
	if r = c.roster.Load(); err == nil {
		latest, err = transparency.Open(r, answer.Checkpoint)
	}
	if err == nil && !transparency.Path(answer.Path).Extends(latest.Tree, seen.Tree) {
		err = fault.New(ErrCorrupt, "%s has signed a checkpoint of size %d that does not extend the one of size %d which this home saw",
			strings.Join(r.NodeNames(latest.Owners), ", "), latest.N, seen.N)
	}
	if errors.Is(err, ErrCorrupt) {
		err = fmt.Errorf("the audit log gives no sound checkpoint: %w; `quorate audit verify` checks each owner", err)
	}
	if err != nil {
		return transparency.Checkpoint{}, err
	}
	if err := c.home.SaveCheckpoint(r, latest); err != nil {
		c.options.warn("this home cannot remember the checkpoint: %v", err)
	}
	return latest, nil
}

func decodeLogAnswer(part []byte, answer *wire.LogAnswer) error {
	if answer.UnmarshalVTUnsafe(part) != nil {
		return fault.New(ErrCorrupt, "its answer is malformed")
	}
	if answer.Damage != "" {
		return fault.New(ErrCorrupt, "%s", printable(answer.Damage))
	}
	return nil
}

// askLog puts a question to one owner, and hands each part of the answer to take.
func (c *Client) askLog(ctx context.Context, n quorum.Node, question *wire.LogQuestion, take func(*wire.LogAnswer) error) error {
	const stepPatience = 10 * time.Second
	request := &wire.Inquiry{Hello: c.sender.Hello(uint64(c.roster.Load().Epoch())), Body: wire.Encode(question)}
	var takeErr error
	_, err := c.askOwner(ctx, n, swarm.LogProtocol, request, stepPatience, func(o *wire.Outcome) bool {
		if answer := new(wire.LogAnswer); len(o.Body) > 0 {
			if takeErr = decodeLogAnswer(o.Body, answer); takeErr == nil {
				takeErr = take(answer)
			}
		}
		return takeErr == nil
	})
	if err != nil && !errors.Is(err, ErrDenied) {
		return fault.Because(ErrNoQuorum, err.Error()+"; see `quorate status`", ctx.Err())
	}
	return cmp.Or(takeErr, err)
}

// blame names the owner in an error that says what is wrong with its log.
func (c *Client) blame(n quorum.Node, err error) error {
	if errors.Is(err, ErrCorrupt) {
		return fmt.Errorf("the audit log of owner %s fails verification: %w", c.roster.Load().Members()[n].Name, err)
	}
	return err
}

// anyOwner calls try for one owner after another, from the one that signed the
// checkpoint, until it succeeds or finds that there is nothing to ask for.
func (c *Client) anyOwner(latest transparency.Checkpoint, try func(quorum.Node) error) error {
	var errs []error
	for _, owners := range []quorum.Set{latest.Owners & c.roster.Load().Owners(), c.roster.Load().Owners() &^ latest.Owners} {
		for n := range owners.Nodes() {
			err := try(n)
			if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNoQuorum) {
				for _, passed := range errs {
					c.options.warn("%v", passed)
				}
				return err
			}
			errs = append(errs, c.blame(n, err))
		}
	}
	return errors.Join(errs...)
}

// mayReadLog says early what each owner would: entries tell of all names.
func (c *Client) mayReadLog(ctx context.Context) error {
	if err := c.refresh(ctx); err != nil {
		return err
	}
	if user := c.roster.Load().User(c.caller.Key.Public()); !user.May(roster.Audit, names.Everything, clock.Now().Wall) {
		return user.Denial(roster.Audit, names.Everything)
	}
	return nil
}

// Prove returns a C2SP tlog-proof that the log has an entry, which [VerifyProof]
// checks with no network. The proof holds the entry, with all the records in it, and
// so takes an audit ticket on everything.
func (c *Client) Prove(ctx context.Context, index int64) ([]byte, error) {
	if err := c.mayReadLog(ctx); err != nil {
		return nil, err
	}
	latest, err := c.checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= latest.N {
		return nil, fault.New(ErrNotFound, "the audit log has the entries 0 to %d; take an index from `quorate audit log --json`", latest.N-1)
	}
	proof := transparency.Proof{Roster: c.roster.Load(), Index: index, Checkpoint: latest}
	question := &wire.LogQuestion{Kind: &wire.LogQuestion_Prove{Prove: &wire.LogRange{First: index, End: latest.N}}}
	err = c.anyOwner(latest, func(n quorum.Node) error {
		var order *wire.Signed
		err := c.askLog(ctx, n, question, func(a *wire.LogAnswer) error {
			if len(a.Entries) == 1 {
				proof.Entry, proof.Path, order = a.Entries[0], a.Path, a.Archive
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err = proof.Check(); err != nil {
			if archived, _ := transparency.OpenOrder(proof.Roster, order); index < archived {
				return fault.New(ErrNotFound, "entry %d was archived: its archive proves it, with `quorate verify FILE`", index)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return proof.Encode(), nil
}

// LogCopy is the result of checking one owner's copy of the audit log.
type LogCopy struct {
	Owner string `json:"owner"`
	OK    bool   `json:"ok"`
	// Size is how many entries were to be checked. Those before Archived were
	// checked only by their hashes.
	Size     int64  `json:"size"`
	Archived int64  `json:"archived"`
	Problem  string `json:"problem,omitempty"`
}

// VerifyLog fetches all entries from every owner, and hashes them here. They must
// match a fresh checkpoint, the one that the home remembers and, unless it is nil,
// the note since. It takes an audit ticket on everything.
//
// The error is [ErrCorrupt] if a copy was edited or cut, and [ErrNoQuorum] if an owner
// could not be asked. The results then say which.
func (c *Client) VerifyLog(ctx context.Context, since []byte) ([]LogCopy, error) {
	if err := c.mayReadLog(ctx); err != nil {
		return nil, err
	}
	r := c.roster.Load()
	seen, err := c.home.Checkpoint(r)
	if err != nil {
		return nil, err
	}
	var saved transparency.Checkpoint
	if since != nil {
		if saved, err = transparency.OpenSaved(r, since); err != nil {
			return nil, fmt.Errorf("the saved checkpoint is no use: %w; give the file as `quorate audit checkpoint` wrote it", err)
		}
	}
	// A damaged log may get no fresh checkpoint, and the old ones must then name the owner.
	latest, freshErr := c.checkpoint(ctx)
	trees := []tlog.Tree{saved.Tree, seen.Tree, latest.Tree}
	if max(saved.N, seen.N, latest.N) == 0 {
		return nil, freshErr
	}
	copies, errs := make([]LogCopy, r.Owners().Len()), make([]error, r.Owners().Len())
	var checkers sync.WaitGroup
	next := 0
	for n := range r.Owners().Nodes() {
		i := next
		checkers.Go(func() { copies[i], errs[i] = c.verifyCopy(ctx, n, trees) })
		next++
	}
	checkers.Wait()
	return copies, errors.Join(append(errs, freshErr)...)
}

func (c *Client) verifyCopy(ctx context.Context, n quorum.Node, trees []tlog.Tree) (LogCopy, error) {
	r, rehash := c.roster.Load(), transparency.NewRehash(trees...)
	result := LogCopy{Owner: r.Members()[n].Name, Size: rehash.End()}
	order, err := c.fetchEntries(ctx, n, 0, result.Size, rehash.Add)
	if err == nil {
		result.Archived, err = rehash.Close(r, order)
	}
	if result.OK = err == nil; !result.OK {
		result.Problem = err.Error()
	}
	return result, c.blame(n, err)
}

// fetchEntries hands a range of an owner's entries to take, and returns its order to archive.
func (c *Client) fetchEntries(ctx context.Context, n quorum.Node, first, end int64, take func(entry []byte) error) (order *wire.Signed, err error) {
	question := &wire.LogQuestion{Kind: &wire.LogQuestion_Entries{Entries: &wire.LogRange{First: first, End: end}}}
	err = c.askLog(ctx, n, question, func(a *wire.LogAnswer) error {
		order = a.Archive
		for _, entry := range a.Entries {
			if err := take(entry); err != nil {
				return err
			}
		}
		return nil
	})
	return order, err
}
