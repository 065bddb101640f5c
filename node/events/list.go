package events

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/events/remote"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// page returns the next entries past a place, and whether there may be more.
func (sh *shelf) page(after event.Place) (entries []entry, more bool, err error) {
	err = sh.scan(after, func(e entry) bool {
		entries = append(entries, e)
		return len(entries) < event.Page
	})
	return entries, len(entries) == event.Page, err
}

// send lists entries, in as many frames as it takes. Only the last says what is closed.
func (s *Service) send(stream *swarm.Stream, a asker, sh *shelf, entries []entry, more bool, closed int64) error {
	if err := a.check(s.Keeper.Roster(), roster.Subscribe); err != nil {
		return err
	}
	for {
		frame, count := s.frame(), min(len(entries), event.Page)
		for _, e := range entries[:count] {
			if !a.sees(e.To) {
				continue
			}
			listed := &wire.Parcel{Waybill: e.Waybill}
			if e.Size <= event.Inline && !a.member {
				listed.Payload, _ = sh.read(e.Stock) // without it, the subscriber fetches it
			}
			frame.Parcels = append(frame.Parcels, listed)
		}
		entries = entries[count:]
		if frame.More, frame.Forgotten = more || len(entries) > 0, sh.notes.Load().Forgotten; len(entries) == 0 {
			frame.Closed = closed
			return s.answer(stream, frame)
		}
		if err := s.answer(stream, frame); err != nil {
			return err
		}
	}
}

// list sends one page.
func (s *Service) list(stream *swarm.Stream, a asker, sh *shelf, after event.Place) error {
	closed := event.Closed(clock.Now().Wall)
	entries, more, err := sh.page(after)
	if err != nil {
		return err
	}
	if more {
		closed = min(closed, entries[len(entries)-1].place.Time())
	}
	return s.send(stream, a, sh, entries, more, closed)
}

// follow lists what the shelf has from a time on, in order, and then whatever is added.
// It reads at the subscriber's pace, so a slow one costs the others nothing.
func (s *Service) follow(stream *swarm.Stream, a asker, sh *shelf, from int64) error {
	added, stop := sh.follow()
	defer stop()
	if from < 0 {
		from = event.Closed(clock.Now().Wall)
	}
	beat := time.NewTicker(remote.Beat)
	defer beat.Stop()
	var entries []entry
	for at, more := event.PlaceAt(from), true; ; entries = nil {
		open := true
		if !more {
			var e entry
			select {
			case <-s.ctx.Done():
				return nil
			case <-beat.C:
			case e, open = <-added:
				entries = append(entries, e)
			}
		}
		// Whatever is acknowledged after this reading of the clock is not before closed.
		closed := event.Closed(clock.Now().Wall)
		if more {
			var err error
			if entries, more, err = sh.page(at); err != nil {
				return err
			}
			if more {
				at = entries[len(entries)-1].place
				closed = min(closed, at.Time())
			}
		}
		for drained := false; open && !drained; {
			var e entry
			select {
			case e, open = <-added:
				if !more || e.place <= at { // a later page has the others
					entries = append(entries, e)
				}
			default:
				drained = true
			}
		}
		if !open {
			return errors.New("the subscriber fell behind, and must ask again")
		}
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.place, b.place) })
		if err := s.send(stream, a, sh, entries, more, closed); err != nil {
			return err
		}
	}
}

// fetch sends a frame for each place, which is empty if the payload is not retained.
func (s *Service) fetch(stream *swarm.Stream, a asker, sh *shelf, wanted *wire.Places) error {
	if len(wanted.GetPlaces()) > remote.MaxFetch {
		return lasting{errors.New("the request is for too many parcels")}
	}
	for _, place := range wanted.GetPlaces() {
		stock, err := sh.stock(event.Place(place))
		if err != nil {
			return err
		}
		var payload []byte
		if a.sees(stock.GetTo()) {
			if payload, err = sh.read(stock); err != nil {
				return err
			}
		}
		frame := s.frame()
		if payload != nil {
			frame.Parcels = []*wire.Parcel{{Payload: payload}}
		}
		if err := s.answer(stream, frame); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) answer(stream *swarm.Stream, frame *wire.EventFrame) error {
	if s.Tamper != nil {
		s.Tamper(frame)
	}
	return stream.Send(frame)
}
