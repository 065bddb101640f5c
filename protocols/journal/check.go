package journal

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Checker verifies the receipts of one swarm. It remembers recent heads, so that
// all receipts of a batch cost one signature check. It is safe for concurrent use.
type Checker struct {
	roster atomic.Pointer[roster.Roster]
	heads  *lru.Cache[receipt.Hash, *wire.Head]
}

// NewChecker returns a checker for the roster's nodes.
func NewChecker(r *roster.Roster) *Checker {
	heads, err := lru.New[receipt.Hash, *wire.Head](1024)
	if err != nil {
		panic(err) // only for a size below one
	}
	c := &Checker{heads: heads}
	c.roster.Store(r)
	return c
}

// SetRoster moves to a later roster.
func (c *Checker) SetRoster(r *roster.Roster) { c.roster.Store(r) }

// Quorums returns the swarm's quorum system.
func (c *Checker) Quorums() quorum.System { return c.roster.Load().Quorums() }

// Restored returns the time of the swarm's last restore, or zero.
func (c *Checker) Restored() int64 { return c.roster.Load().Restored().Time }

// Head verifies a signed head.
func (c *Checker) Head(signed *wire.Signed) (*wire.Head, error) {
	hash := hashOf(signed)
	if head, ok := c.heads.Peek(hash); ok {
		return head, nil
	}
	head, err := checkHead(c.roster.Load(), signed)
	if err == nil {
		c.heads.Add(hash, head)
	}
	return head, err
}

// Own notes a batch that this very node sealed, which needs no checking.
func (c *Checker) Own(s Sealed) { c.heads.Add(hashOf(s.Batch.Head), s.Head) }

// Statement is a reply that a node has provably made.
type Statement struct {
	Node    quorum.Node
	Head    *wire.Head
	Reply   *wire.Reply
	Receipt *wire.Receipt
}

// MaxHead is the size of the largest signed head.
const MaxHead = 256

// MaxReply is more than the record of any honest reply takes. Receipts are passed on
// inside proofs, which a padded one would push over their limits.
const MaxReply = 4 << 10

// Open verifies that a receipt's record lies under head, which must be the
// checked form of the receipt's own. The reply points into the receipt.
func Open(head *wire.Head, r *wire.Receipt) (Statement, error) {
	if len(r.Record) > MaxReply {
		return Statement{}, errors.New("the receipt's record is over the limit")
	}
	record, err := recordUnder(head, r)
	if err != nil {
		return Statement{}, err
	}
	if record.GetReply() == nil {
		return Statement{}, errors.New("the receipt holds no reply")
	}
	return Statement{Node: quorum.Node(head.Node), Head: head, Reply: record.GetReply(), Receipt: r}, nil
}

func recordUnder(head *wire.Head, r *wire.Receipt) (*wire.Record, error) {
	if !receipt.Includes(receipt.Hash(head.Root), head.Count, r.Index, r.Record, r.Path) {
		return nil, errors.New("the receipt's record is not in its batch")
	}
	record := new(wire.Record)
	if record.UnmarshalVTUnsafe(r.Record) != nil {
		return nil, errors.New("the receipt's record is malformed")
	}
	return record, nil
}

// Record verifies a receipt for any kind of record. The record points into it.
func (c *Checker) Record(r *wire.Receipt) (*wire.Head, *wire.Record, error) {
	head, err := c.Head(r.GetHead())
	if err != nil {
		return nil, nil, err
	}
	record, err := recordUnder(head, r)
	return head, record, err
}

// Witnesses verifies that the receipts come from different nodes, and that each is
// about name and satisfies want. It returns those nodes.
func (c *Checker) Witnesses(receipts []*wire.Receipt, name string, want func(Statement) bool) (nodes quorum.Set, err error) {
	for _, r := range receipts {
		head, err := c.Head(r.GetHead())
		if err != nil {
			return 0, err
		}
		s, err := Open(head, r)
		if err != nil {
			return 0, err
		}
		if nodes.Has(s.Node) || s.Reply.Name != name || !want(s) {
			return 0, errors.New("a receipt is repeated or says something else")
		}
		nodes |= quorum.Only(s.Node)
	}
	return nodes, nil
}

// Quorum is [Checker.Witnesses] for receipts that must come from a quorum, speaking as
// members in the roster's current term. So retired nodes can prove nothing, however many.
// Until a change of members ends, a quorum of the old ones from before it began will do,
// since that is what the new ones catch up with.
func (c *Checker) Quorum(receipts []*wire.Receipt, name string, want func(Statement) bool) error {
	t := c.roster.Load().Term()
	var asOld, asNew quorum.Set
	_, err := c.Witnesses(receipts, name, func(s Statement) bool {
		if s.Head.Epoch >= uint64(t.OldSince) {
			asOld |= quorum.Only(s.Node)
		}
		if s.Head.Epoch >= uint64(t.NewSince) {
			asNew |= quorum.Only(s.Node)
		}
		return want(s)
	})
	if old := t.Quorums.Old; err != nil || old.HasQuorum(asOld) && t.Quorums.New.HasQuorum(asNew) || old.HasQuorum(asOld&^asNew) {
		return err
	}
	return fmt.Errorf("the %d receipts are not from a quorum of the present members", len(receipts))
}

func checkHead(r *roster.Roster, signed *wire.Signed) (*wire.Head, error) {
	head, err := parseHead(r, signed)
	if err != nil {
		return nil, err
	}
	if !r.Notary().Verify(r.Members()[head.Node].Key, headPurpose, signed.Body, signed.Signature) {
		return nil, errors.New("a journal head is not signed by its node")
	}
	return head, nil
}

func parseHead(r *roster.Roster, signed *wire.Signed) (*wire.Head, error) {
	head := new(wire.Head)
	if signed.SizeVT() > MaxHead || head.UnmarshalVT(signed.GetBody()) != nil || head.Format != formatVersion ||
		head.Node >= uint32(len(r.Members())) || len(head.Root) != len(receipt.Hash{}) || head.Count == 0 {
		return nil, cmp.Or(CheckFormat(signed), errors.New("a journal head is malformed"))
	}
	return head, nil
}

// CheckFormat refuses the head of a later release's batch, and checks nothing else.
func CheckFormat(signed *wire.Signed) error {
	var head wire.Head
	_ = head.UnmarshalVTUnsafe(signed.GetBody()) // the format comes first, whatever follows it
	return fault.CheckFormat("a journal", head.Format, formatVersion)
}
