package transparency

import (
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// ArchiveHeader is the first line of an archive.
const ArchiveHeader = "quorate/archive@v1"

const orderPurpose receipt.Purpose = "archive order"

// SignOrder lets the owners drop the shipments in all entries before end.
func SignOrder(r *roster.Roster, admin receipt.Key, end int64) *wire.Signed {
	key := admin.Public()
	body := wire.Encode(&wire.ArchiveOrder{End: end, Admin: key[:]})
	return &wire.Signed{Body: body, Signature: r.Notary().Sign(admin, orderPurpose, body)}
}

// OpenOrder returns the first entry that an order leaves in the log: zero for a nil one.
// An order stays good when its admin has gone.
func OpenOrder(r *roster.Roster, signed *wire.Signed) (end int64, err error) {
	return openOrder(r, signed, r.WasAdmin)
}

// OpenNewOrder is [OpenOrder] for one that has yet to be carried out.
func OpenNewOrder(r *roster.Roster, signed *wire.Signed) (end int64, err error) {
	return openOrder(r, signed, r.IsAdmin)
}

func openOrder(r *roster.Roster, signed *wire.Signed, admin func(receipt.PublicKey) bool) (end int64, err error) {
	if signed == nil {
		return 0, nil
	}
	const maxOrder = 256
	var order wire.ArchiveOrder
	if signed.SizeVT() > maxOrder || order.UnmarshalVT(signed.Body) != nil || order.End < 1 || order.End > maxSize {
		return 0, corrupt("the order to archive is malformed")
	}
	key, _ := receipt.ParsePublicKey(order.Admin)
	if !admin(key) || !r.Notary().Verify(key, orderPurpose, signed.Body, signed.Signature) {
		return 0, corrupt("no admin has signed the order to archive")
	}
	return order.End, nil
}

// Archive checks a run of the log's entries, one by one, against a checkpoint.
type Archive struct {
	// Roster is the charter of the swarm that the archive names. Anyone can found a
	// swarm, so the caller must still see that it is the right one.
	Roster     *roster.Roster
	Checkpoint Checkpoint
	// First is the first entry, and End the one after the last.
	First, End int64

	edge rightEdge
	path Path
}

// OpenArchive checks a header. The archive is sound once [Archive.Close] says so.
func OpenArchive(h *wire.ArchiveHeader) (*Archive, error) {
	r, c, err := openWith(h.Genesis, h.Charter, h.Checkpoint)
	if err != nil {
		return nil, err
	}
	roots, ok := Path(h.Edge).split()
	if !ok || h.First < 0 || h.First >= h.End || h.End > c.N || len(roots) != bits.OnesCount64(uint64(h.First)) {
		return nil, corrupt("the archive's header is malformed")
	}
	slices.Reverse(roots)
	return &Archive{Roster: r, Checkpoint: c, First: h.First, End: h.End, edge: rightEdge{h.First, roots}, path: h.Path}, nil
}

// Add takes the next entry. It is hashed as it is, so a stub does not pass for it.
func (a *Archive) Add(entry []byte) error {
	if a.edge.size == a.End {
		return corrupt("the archive goes on after its last entry")
	}
	a.edge.Append(tlog.RecordHash(entry))
	return nil
}

// Close checks that the entries were all there, and are the log's.
func (a *Archive) Close() error {
	if a.edge.size != a.End {
		return corrupt("the archive was cut short: it has %d of its %d entries", a.edge.size-a.First, a.End-a.First)
	}
	if !a.path.Extends(a.Checkpoint.Tree, a.edge.Tree()) {
		return corrupt("the archive's entries were edited: they do not hash to its checkpoint")
	}
	return nil
}
