package query

import (
	"errors"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/owner"
	"github.com/quorate/quorate/protocols/audit"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// linesAtATime of the largest lines fit in a frame.
	linesAtATime = 250
	// spareDisk is what sorting leaves free, well above where a node stops taking work.
	spareDisk = 256 << 20

	// lag is how long a follower's round waits for the other journals of its operations.
	lag = time.Second
	// standIn is how long an owner that does not lead keeps a follower. It may be cut
	// off from the log, so it then has the follower look for the leader again.
	standIn = 5 * time.Second
)

// answer is one query while it is being answered.
type answer struct {
	*Service
	inquiry *owner.Inquiry
	query   wire.Query
	at      *wire.Bookmark
	lines   []*wire.Line // not yet sent
}

// Answer streams the lines that a query asks for.
func (s *Service) Answer(q *owner.Inquiry) error {
	a := &answer{Service: s, inquiry: q}
	if err := a.query.UnmarshalVT(q.Body); err != nil {
		return err
	}
	if err := a.tick(); err != nil {
		return err
	}
	if a.at = a.query.Follow; a.at != nil {
		return a.follow()
	}
	a.at = &wire.Bookmark{Current: &wire.Round{Index: q.End, Epoch: a.epoch(), Horizon: q.End}}
	return a.round()
}

func (a *answer) epoch() uint64 { return uint64(a.owner.Keeper.Roster().Epoch()) }

// reader returns the user with the tickets of this moment.
func (a *answer) reader() audit.Reader {
	r := audit.Reader{Roster: a.owner.Keeper.Roster(), Wall: clock.Now().Wall}
	if a.inquiry.User != nil {
		r.User = r.Roster.User(a.inquiry.User.Key)
	}
	return r
}

// tick fails once the owner closes, the user's ticket ends, or the client has gone.
func (a *answer) tick() error {
	if err := errors.Join(a.inquiry.Context.Err(), a.reader().Check(&a.query)); err != nil {
		return err
	}
	return a.inquiry.Working()
}

func (a *answer) admit() error {
	free, err := a.owner.Store.Free()
	if err == nil && free < spareDisk {
		return errors.New("the owner has too little free disk: narrow the query with --name, --user or --op")
	}
	return err
}

// round sends the rest of the round that the bookmark is in, and moves it past that.
func (a *answer) round() error {
	space := &scratch{dir: a.owner.Dir, memory: sortMemory, admit: a.admit, tick: a.tick}
	defer space.close()
	search, err := audit.NewSearch(a.reader(), &a.query, a.at, space.sorter)
	if err != nil {
		return err
	}
	done, horizon := a.at.Previous.GetIndex(), a.at.Current.Horizon
	if err := a.updateFor(a.inquiry.Context, horizon, a.tick); err != nil {
		return err
	}
	add := func(r *wire.Row) error { return errors.Join(search.Add(r), space.step()) }
	if done == 0 {
		err = a.index.within(a.query.Scope, add)
	} else {
		err = a.index.touched(done+1, horizon, search.Wants, a.tick, add)
	}
	if err != nil {
		return err
	}
	err = search.Lines(func(l *wire.Line) error {
		if a.lines = append(a.lines, l); len(a.lines) < linesAtATime {
			return nil
		}
		return a.send()
	})
	if err != nil {
		return err
	}
	return a.send()
}

// send passes on the lines that the user may still see: a slow one can outlast a ticket.
func (a *answer) send() error {
	reader, part := a.reader(), new(wire.Lines)
	if err := reader.Check(&a.query); err != nil {
		return err
	}
	for _, l := range a.lines {
		if reader.Sees(l.Name) {
			part.Lines = append(part.Lines, l)
		}
	}
	if a.lines = a.lines[:0]; a.query.Follow != nil {
		part.Bookmark = a.at
	}
	return a.inquiry.Send(part)
}

// follow sends round after round. It returns nil to send the follower to another owner.
func (a *answer) follow() error {
	for led, sent := time.Now(), time.Now(); time.Since(led) < standIn; {
		if a.owner.Leads() {
			led = time.Now()
		}
		applied, _ := a.owner.Applied()
		var err error
		switch at := a.at; {
		case applied < max(at.Previous.GetHorizon(), at.Current.GetHorizon()): // the last owner was ahead of this one
			err = a.pause()
		case at.Current != nil:
			err = a.round()
		case applied > at.Previous.GetIndex() || a.epoch() > at.Epoch:
			at.Current, err = a.plan()
		case time.Since(sent) > lag: // so that the client knows that all was well until now
			sent, err = time.Now(), a.send()
		default:
			err = a.pause()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *answer) pause() error {
	time.Sleep(glance)
	return a.tick()
}

// plan returns the next round.
func (a *answer) plan() (*wire.Round, error) {
	applied, _ := a.owner.Applied()
	round := &wire.Round{Index: applied, Epoch: a.epoch()}
	for range lag / glance {
		if err := a.pause(); err != nil {
			return nil, err
		}
	}
	round.Horizon, _ = a.owner.Applied()
	return round, nil
}
