package history

import (
	"flag"
	"fmt"
	"testing"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// TestMain fixes rapid's seed. Pass -rapid.seed=0 to explore with a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

const object = "prod/db"

// A world is a swarm in which alice may write the object and bob may only read it.
type world struct {
	*rostertest.Swarm
	judge      Judge
	alice, bob receipt.Key
}

func newWorld(nodes int) *world {
	w := &world{Swarm: rostertest.New(receipt.Ed25519{}, nodes)}
	w.alice, w.bob = w.AddUser("alice", roster.Write, "prod/"), w.AddUser("bob", roster.Read, "prod/")
	w.judge = Judge{Roster: w.Roster, Quorums: w.Roster.Quorums(), Checker: journal.NewChecker(w.Roster), Name: object, Wall: 1}
	return w
}

// write signs the version after prev, or the first one if prev is nil.
func (w *world) write(author receipt.Key, prev *wire.Mark, fence uint64) Record {
	return Sign(w.Roster.Notary(), author, &wire.Hist{Name: object, Version: prev.GetVersion() + 1, Prev: prev.GetHash(), Fence: fence})
}

// say has a node sign a reply about the object.
func (w *world) say(n quorum.Node, reply *wire.Reply) journal.Statement {
	reply.Name = object
	record := wire.Encode(&wire.Record{Kind: &wire.Record_Reply{Reply: reply}})
	sealed := journal.NewWriter(w.Roster.Notary(), w.Nodes[n], n, 1).Seal([][]byte{record}, 1, 1, 1, false)
	return journal.Statement{Node: n, Head: sealed.Head, Reply: reply, Receipt: &wire.Receipt{Head: sealed.Batch.Head, Record: record}}
}

func stored(m *wire.Mark) *wire.Reply   { return &wire.Reply{Kind: &wire.Reply_Stored{Stored: m}} }
func peeked(m *wire.Mark) *wire.Reply   { return &wire.Reply{Kind: &wire.Reply_Peeked{Peeked: m}} }
func endorsed(m *wire.Mark) *wire.Reply { return &wire.Reply{Kind: &wire.Reply_Endorsed{Endorsed: m}} }
func granted(m *wire.Mark) *wire.Reply {
	return &wire.Reply{Kind: &wire.Reply_Grant{Grant: &wire.Grant{Head: m}}}
}

// receipts has the first q nodes say that of the mark.
func (w *world) receipts(kind func(*wire.Mark) *wire.Reply, mark *wire.Mark) (receipts []*wire.Receipt) {
	for n := range quorum.Node(w.Roster.Quorums().Old.Q()) {
		receipts = append(receipts, w.say(n, kind(mark)).Receipt)
	}
	return receipts
}

// A claim is a head with its evidence, before any node signs it.
type claim struct {
	mark     *wire.Mark
	evidence *wire.Evidence
}

func uncertified(r Record) claim { return claim{r.Mark(), &wire.Evidence{Record: r.Signed}} }

func (w *world) certified(mark *wire.Mark) claim {
	return claim{mark, &wire.Evidence{Committed: Certify(mark, w.receipts(stored, mark))}}
}

func (w *world) reproposed(mark *wire.Mark) claim {
	return claim{mark, &wire.Evidence{Endorsement: Certify(mark, w.receipts(endorsed, mark))}}
}

// reports has node i make claim i in a grant.
func (w *world) reports(claims ...claim) (reports []Report) {
	for i, c := range claims {
		reports = append(reports, Report{w.say(quorum.Node(i), granted(c.mark)), c.evidence})
	}
	return reports
}

func show(m *wire.Mark) string {
	return fmt.Sprintf("version %d (%.3x) under fence %d", m.GetVersion(), m.GetHash(), m.GetFence())
}
