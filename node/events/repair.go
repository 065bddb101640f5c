package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/events/remote"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	repairEvery = 30 * time.Second
	retryEvery  = time.Second
	// grace is how long the other nodes get, once a quorum has listed a page.
	grace = 500 * time.Millisecond
	// end is past every place.
	end event.Place = "\xff"
)

func (s *Service) repairOften() {
	for pause := time.Duration(0); wake.Sleep(s.ctx, pause); {
		if err := s.repairAll(s.ctx, s.Keeper.Roster().Quorums()); err == nil {
			pause = repairEvery
		} else {
			pause = min(2*pause+retryEvery, repairEvery)
			s.Log.Debug("events were not repaired", "error", err)
		}
	}
}

// CatchUp returns once the node holds every retained event that a quorum of those nodes
// holds, or when ctx ends. Only nodes that have reached this one's epoch answer it.
func (s *Service) CatchUp(ctx context.Context, from quorum.System) error {
	for {
		err := s.repairAll(ctx, from)
		if err == nil {
			return nil
		}
		if !wake.Sleep(ctx, retryEvery) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

func (s *Service) repairAll(ctx context.Context, from quorum.System) (err error) {
	for _, topic := range s.Keeper.Roster().Topics() {
		sh, failure := s.shelf(topic.Name)
		if failure == nil {
			r := repair{sh, from, remote.Fetcher{Topic: &remote.Topic{Name: topic.Name, Dialer: s.Dialer, Roster: s.Keeper.Roster}, Self: quorum.Only(s.Self)}}
			if s.Problem() == "" {
				r.Lacking = r.Self
			}
			failure = r.run(ctx)
		}
		if failure != nil && err == nil {
			err = fmt.Errorf("copy the events of %q: %w", topic.Name, failure)
		}
	}
	return err
}

// repair copies what one shelf lacks, a page of the others' listings at a time.
type repair struct {
	shelf   *shelf
	quorums quorum.System
	remote.Fetcher
}

// listing is one page from each node that answered.
type listing struct {
	parcels           map[event.Place]*event.Listed // that the shelf lacks
	through           [quorum.MaxNodes]event.Place
	closed, forgotten [quorum.MaxNodes]int64
}

func (r *repair) run(ctx context.Context) error {
	for at := event.PlaceAt(r.shelf.notes.Load().Repaired); at != end; {
		l, err := r.list(ctx, at)
		if err != nil {
			return err
		}
		at = quorum.Reached(r.quorums, l.through[:])
		var wanted []*event.Listed
		for _, place := range slices.Sorted(maps.Keys(l.parcels)) {
			var without quorum.Set
			for n := range r.quorums.All().Nodes() {
				if l.through[n] >= place {
					without |= quorum.Only(n)
				}
			}
			if p := l.parcels[place]; place <= at && !r.quorums.IsQuorum(without&^p.Witnesses) {
				wanted = append(wanted, p)
			}
		}
		for len(wanted) > 0 {
			count := remote.Run(wanted)
			if err := r.adopt(ctx, wanted[:count]); err != nil {
				return err
			}
			clear(wanted[:count])
			wanted = wanted[count:]
		}
		err = r.shelf.change(func(notes *wire.Shelf) ([]store.Op, error) {
			// Once the nodes that forgot are replaced, it is for this one to tell of the gap.
			if lost := quorum.Vouched(r.quorums, l.forgotten[:]); lost >= notes.Repaired {
				notes.Forgotten = max(notes.Forgotten, lost)
			}
			notes.Repaired = max(notes.Repaired, quorum.Reached(r.quorums, l.closed[:]))
			return nil, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *repair) list(ctx context.Context, after event.Place) (*listing, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	others := r.quorums.All() &^ r.Self
	l := &listing{parcels: map[event.Place]*event.Listed{}}
	for self := range r.Lacking.Nodes() {
		l.through[self], l.closed[self] = end, event.Closed(clock.Now().Wall)
	}
	answers, heard := r.Ask(ctx, others, &wire.EventRequest{Kind: &wire.EventRequest_List{List: []byte(after)}}), r.Lacking
	var reason error
	for range others.Len() {
		a := <-answers
		if a.Err == nil {
			a.Err = r.hear(l, after, a)
		}
		if reason = cmp.Or(reason, a.Err); a.Err == nil {
			if heard |= quorum.Only(a.Node); r.quorums.IsQuorum(heard) {
				defer time.AfterFunc(grace, cancel).Stop()
			}
		}
	}
	if !r.quorums.IsQuorum(heard) {
		return nil, fmt.Errorf("no quorum lists them: %w", reason)
	}
	return l, nil
}

func (r *repair) hear(l *listing, after event.Place, a remote.Answer) error {
	through := after
	for _, listed := range a.Frame.Parcels {
		p, err := event.Parse(listed.GetWaybill())
		if err != nil || p.Place <= through || len(a.Frame.Parcels) > event.Page {
			return errors.New("a node's listing is malformed")
		}
		if through = p.Place; l.parcels[p.Place] == nil {
			had, err := r.shelf.stock(p.Place)
			if err == nil && (had != nil || p.Time <= r.shelf.notes.Load().Forgotten) {
				continue
			}
			if err := cmp.Or(err, p.Verify(r.Roster(), r.Name)); err != nil {
				return err
			}
			l.parcels[p.Place] = &event.Listed{Parcel: p}
		}
		l.parcels[p.Place].Witnesses |= quorum.Only(a.Node)
	}
	closed := a.Frame.Closed
	if !a.Frame.More {
		through = end
	} else if closed = min(closed, through.Time()); len(a.Frame.Parcels) < event.Page {
		return errors.New("a node's listing is cut short")
	}
	l.through[a.Node], l.closed[a.Node], l.forgotten[a.Node] = through, closed, a.Frame.Forgotten
	return nil
}

// adopt takes parcels that a quorum may hold. One that no honest node is known to vouch
// for could be off the record, or from a user without a ticket. So it must pass as if it
// were being published now, and goes on this node's record.
func (r *repair) adopt(ctx context.Context, parcels []*event.Listed) error {
	if err := r.Fetch(ctx, r.quorums, parcels); err != nil {
		return err
	}
	var arrivals []*arrival
	for _, p := range parcels {
		a, vouched, wall := &arrival{Parcel: p.Parcel}, r.quorums.HasHonest(p.Witnesses), clock.Now().Wall
		// One that is fresh may yet be acknowledged, which takes a record.
		if p.Content != nil && (p.Fresh(wall) || !vouched && p.Time < wall) {
			a.record, _ = event.Admit(r.Roster(), p.Parcel, wall, r.shelf.service.Extensions) // without one it needs witnesses
		}
		if vouched || a.record != nil {
			arrivals = append(arrivals, a)
		}
	}
	err := r.shelf.add(arrivals)
	for _, p := range parcels {
		p.Content = nil
	}
	return err
}
