package timing

import (
	"maps"
	"slices"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// window is the most accounts that are held at once.
	window = 1 << 15
	// maxZones is into how many stretches the log is cut.
	maxZones = 4096
)

// Log is the audit log, up to an entry.
type Log struct {
	End uint64
	// Scan visits the batches in the entries from first to last. It must visit the
	// same ones each time.
	Scan func(first, last uint64, visit func(*wire.Batch)) error
}

// zone is a stretch of the log, and the earliest and latest request of the accounts
// that are wanted in it.
type zone struct {
	first, last      uint64
	earliest, latest int64
}

// sieve yields each account once, oldest first, in bounded memory. Its copies can lie
// anywhere in the log, since a node may ship late or repeat an envelope. So it works
// in passes, each of which takes the earliest accounts that fit the window. The first
// pass learns the zones, and the later ones read only those that concern them.
type sieve struct {
	roster *roster.Roster
	log    Log
	wanted func(name string, requested int64) bool
	window int

	// A pass holds all the accounts from floor up to, and without, ceiling.
	floor, ceiling key
	held           map[key]*account
}

func newSieve(r *roster.Roster, log Log, wanted func(string, int64) bool, window int) *sieve {
	return &sieve{roster: r, log: log, wanted: wanted, window: window, held: map[key]*account{}}
}

func (s *sieve) each(visit func(*account) error) error {
	var zones []zone
	for first, size := uint64(1), s.log.End/maxZones+1; first <= s.log.End; first += size {
		zones = append(zones, zone{first: first, last: min(first+size-1, s.log.End)})
	}
	end := key{requested: endOfTime}
	for ; s.floor != end; s.floor = s.ceiling {
		s.ceiling = end
		for i := range zones {
			z := &zones[i]
			if z.latest < s.floor.requested || z.earliest > s.ceiling.requested {
				continue
			}
			z.earliest = endOfTime
			if err := s.log.Scan(z.first, z.last, func(b *wire.Batch) { s.read(z, b) }); err != nil {
				return err
			}
		}
		for _, k := range s.sorted() {
			if err := visit(s.held[k]); err != nil {
				return err
			}
		}
		clear(s.held)
	}
	return nil
}

func (s *sieve) sorted() []key { return slices.SortedFunc(maps.Keys(s.held), key.compare) }

// read takes in a batch. A record that does not decode is its node's fault, and must
// not hide the others.
func (s *sieve) read(z *zone, batch *wire.Batch) {
	for _, encoded := range batch.GetRecords() {
		var record wire.Record
		if record.UnmarshalVTUnsafe(encoded) == nil && record.GetEnvelope() != nil {
			s.open(z, record.GetEnvelope())
		}
	}
}

// open takes the accounts in an envelope. It checks the signature only if one is new.
func (s *sieve) open(z *zone, e *wire.Envelope) {
	user, _ := receipt.ParsePublicKey(e.User)
	connection, _ := receipt.ParsePublicKey(e.Connection)
	name := s.roster.NameOf(user)
	if name == roster.Stranger {
		return // any node can make up a key
	}
	checked := false
	for _, leaf := range e.Leaves {
		var m wire.Message
		if m.UnmarshalVTUnsafe(leaf.GetMessage()) != nil || !plausible(m.GetRelease(), len(s.roster.Members())) || !s.wanted(m.Name, m.GetRelease().Requested) {
			continue
		}
		k := key{m.GetRelease().Requested, journal.SessionOf(user, connection), m.Id}
		z.earliest, z.latest = min(z.earliest, k.requested), max(z.latest, k.requested)
		if k.compare(s.floor) < 0 || k.compare(s.ceiling) >= 0 || s.held[k] != nil {
			continue
		}
		if !checked {
			if _, _, _, err := journal.CheckEnvelope(s.roster.Notary(), e); err != nil {
				return
			}
			checked = true
		}
		s.hold(newAccount(k, name, m.GetRelease()))
	}
}

// hold adds an account and, if that fills the window, leaves the later half of it to
// another pass.
func (s *sieve) hold(a *account) {
	if s.held[a.key] = a; len(s.held) >= s.window {
		later := s.sorted()[s.window/2:]
		s.ceiling = later[0]
		for _, k := range later {
			delete(s.held, k)
		}
	}
}
