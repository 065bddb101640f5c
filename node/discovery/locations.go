package discovery

import (
	"slices"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Moves returns the locations that clients need besides the roster. It returns the
// same pointer for as long as nothing has moved.
func (s *Service) Moves() *wire.Locations { return s.moves.Load() }

func (s *Service) noteMoves(r *roster.Roster) (changed bool) {
	locations := s.host.Moved(r)
	if changed = !slices.Equal(locations, s.Moves().Locations); changed {
		s.moves.Store(&wire.Locations{Locations: locations})
	}
	return changed
}

// keepLocations signs the node's own location, and stores and announces everyone's.
// It goes by the clock, so a member that keeps moving causes no more work than that.
func (s *Service) keepLocations(moved func()) {
	const lookAtInterfaces = 5 * time.Second
	var own []string
	var listed time.Time
	for saved := s.host.Locations(); ; {
		r := s.roster()
		if s.host.BehindNAT() {
			s.sign(r, s.circuitAddresses())
		} else {
			if time.Since(listed) > lookAtInterfaces {
				own, _ = s.directAddresses() // with none for now, the last location stands
				listed = time.Now()
			}
			s.sign(r, own)
		}
		if all := s.host.Locations(); !slices.Equal(all, saved) {
			if err := s.config.Home.SaveLocations(all); err != nil {
				s.config.Log.Warn("the members' addresses were not stored", "error", err)
			}
			saved = all
		}
		if s.noteMoves(r) {
			moved()
		}
		if s.ctx.Err() != nil {
			return
		}
		wake.Sleep(s.ctx, look) // a last round stores what was heard before the end
	}
}

// sign outbids the node's last location, if that names other addresses. The clock
// keeps the order where the last one was lost with the disk.
func (s *Service) sign(r *roster.Roster, addresses []string) {
	last, sequence := s.host.Location(s.config.Key.Public()), uint64(time.Now().UnixMicro())
	if len(addresses) == 0 || last != nil && slices.Equal(last.Addresses(), addresses) {
		return
	}
	if last != nil {
		sequence = max(sequence, last.Sequence+1)
	}
	location := &wire.Location{Sequence: sequence, Addresses: addresses, Moved: last != nil}
	s.host.Learn(r.Notary(), s.serves, swarm.SignLocation(r.Notary(), s.config.Key, location))
	s.news.Ring()
}

func (s *Service) setReserved(relay receipt.PublicKey, reserved bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved[relay] = reserved
}

// circuitAddresses names the relays at which the node has a place. Members behind NAT
// are no use as such, even where a hole was punched to them.
func (s *Service) circuitAddresses() (addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.inService() {
		if where := s.host.Whereabouts(m); s.reserved[m.Key] && !swarm.IsRelayed(where) && len(addresses) < swarm.MaxAddresses {
			addresses = append(addresses, swarm.Through(m.Key, where))
		}
	}
	return addresses
}
