package timing

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/roster/rostertest"
	"github.com/quorate/quorate/protocols/wire"
)

// swarm has four nodes. Alice may audit everything, bob app/, and carol nothing.
var swarm = func() *roster.Roster {
	s := rostertest.New(receipt.Ed25519{}, 4)
	s.AddUser("alice", roster.AllRights, "*")
	s.AddUser("bob", roster.AllRights, "app/")
	s.AddUser("carol", roster.Read, "*")
	return s.Roster
}()

func release(id uint64, name string, requested int64, returned uint64, timings ...*wire.Timing) *wire.Message {
	r := &wire.Release{Entered: true, Requested: requested, Returned: returned, Timings: timings}
	return &wire.Message{Id: id, Name: name, Kind: &wire.Message_Release{Release: r}}
}

// quick is a node's grant of a number, 10 microseconds after the request began.
func quick(node uint32, number uint64) *wire.Timing {
	return &wire.Timing{Node: node, Asked: 1, Answered: 11, Received: 11, Number: number}
}

func envelope(user string, connection byte, messages ...*wire.Message) (e *wire.Envelope) {
	var batch []journal.Outgoing
	for _, m := range messages {
		batch = append(batch, journal.Outgoing{To: quorum.Only(0), Message: m})
	}
	journal.NewSender(swarm.Notary(), rostertest.Key(user), receipt.PublicKey{connection}).Wrap(batch, func(_ quorum.Node, f *wire.ClientFrame) { e = f.Envelope })
	return e
}

func record(e *wire.Envelope) []byte {
	return wire.Encode(&wire.Record{Kind: &wire.Record_Envelope{Envelope: e}})
}

// logOf returns a log with one record in each entry.
func logOf(records ...[]byte) Log {
	return Log{End: uint64(len(records)), Scan: func(first, last uint64, visit func(*wire.Batch)) error {
		visit(&wire.Batch{Records: records[first-1 : last]})
		return nil
	}}
}

func ask(reader string, query *wire.TimingQuery, log Log) (*wire.TimingPart, error) {
	all := &wire.TimingPart{}
	return all, Question{Roster: swarm, Reader: swarm.Named(reader), Wall: 1, Query: query}.Answer(log, func(part *wire.TimingPart) error {
		all.Rows, all.Nodes = append(all.Rows, part.Rows...), append(all.Nodes, part.Nodes...)
		return nil
	})
}

func table(name string) *wire.TimingQuery {
	return &wire.TimingQuery{Kind: &wire.TimingQuery_Table{Table: name}}
}

func service(terms *wire.ServiceTerms) *wire.TimingQuery {
	return &wire.TimingQuery{Kind: &wire.TimingQuery_Service{Service: terms}}
}

// answers checks an answer, with a line for each row or each node that was asked.
func answers(t *testing.T, reader string, query *wire.TimingQuery, log Log, want ...string) {
	t.Helper()
	part, err := ask(reader, query, log)
	var got []string
	for _, r := range part.Rows {
		got = append(got, fmt.Sprintf("n%d #%d %s %d %d %d", r.Node+1, r.Number, r.User, r.Requested, r.Received, r.Returned))
	}
	for n, s := range part.Nodes {
		if s.Requests > 0 {
			got = append(got, fmt.Sprintf("n%d: %d asked, %d unanswered, %d breaches, max %d", n+1, s.Requests, s.Unanswered, s.Breaches, s.Max))
		}
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%s asks %v, and gets %q with the error %v, want %q", reader, query, got, err, want)
	}
}

func TestLatencyIsTheTimeToTheFirstAnswer(t *testing.T) {
	copied := record(envelope("alice", 1,
		release(1, "doc", 1000, 900,
			&wire.Timing{Node: 0, Asked: 1, Answered: 101, Received: 801, Number: 7}, // at the limit, and then a wait
			&wire.Timing{Node: 1, Asked: 1, Answered: 102, Received: 102, Number: 9},
			&wire.Timing{Node: 2, Asked: 1},
			&wire.Timing{Node: 3, Asked: 801}), // asked too late to be in breach
	))
	log := logOf(copied, copied, copied)
	answers(t, "alice", table("doc"), log, "n1 #7 alice 1000 1800 1900", "n2 #9 alice 1000 1101 1900")
	answers(t, "alice", service(&wire.ServiceTerms{Limit: 100}), log,
		"n1: 1 asked, 0 unanswered, 0 breaches, max 100", "n2: 1 asked, 0 unanswered, 1 breaches, max 101",
		"n3: 1 asked, 1 unanswered, 1 breaches, max 0", "n4: 1 asked, 1 unanswered, 0 breaches, max 0")
}

func TestReaderSeesOnlyItsScopeAndPeriod(t *testing.T) {
	log := logOf(record(envelope("alice", 1, release(1, "app/db", 100, 20, quick(0, 1)), release(2, "doc", 200, 20, quick(1, 2)))))
	const first, second = "n1: 1 asked, 0 unanswered, 1 breaches, max 10", "n2: 1 asked, 0 unanswered, 1 breaches, max 10"
	answers(t, "alice", service(nil), log, first, second)
	answers(t, "alice", service(&wire.ServiceTerms{Since: 100, Until: 200}), log, first)
	answers(t, "alice", service(&wire.ServiceTerms{Since: 101}), log, second)
	answers(t, "bob", service(nil), log, first)
	answers(t, "bob", table("app/db"), log, "n1 #1 alice 100 110 120")
	answers(t, "alice", table("doc"), logOf())
	for _, c := range []struct {
		reader string
		query  *wire.TimingQuery
		want   error
	}{
		{"bob", table("doc"), fault.ErrDenied},
		{"carol", table("doc"), fault.ErrDenied},
		{"carol", service(nil), fault.ErrDenied},
		{"nobody", service(nil), fault.ErrDenied},
		{"alice", table("app/"), fault.ErrInvalid},
		{"alice", &wire.TimingQuery{}, fault.ErrInvalid},
	} {
		if _, err := ask(c.reader, c.query, log); !errors.Is(err, c.want) {
			t.Errorf("%s asks %v, and gets the error %v, want %v", c.reader, c.query, err, c.want)
		}
	}
}

func TestOnlyAUsersSignedAndPlausibleAccountCounts(t *testing.T) {
	forged := envelope("alice", 1, release(1, "doc", 100, 20, quick(0, 1)))
	forged.Leaves[0].Message = wire.Encode(release(1, "doc", 100, 20, quick(0, 666)))
	slipped := envelope("alice", 1, release(1, "doc", 100, 20, quick(0, 1)))
	hash := receipt.Leaf(slipped.Leaves[0].Message)
	slipped.Leaves[0] = &wire.Leaf{Hash: hash[:], Message: forged.Leaves[0].Message}
	log := logOf([]byte("\xff"), record(forged), record(slipped), record(&wire.Envelope{}),
		record(envelope("nobody", 1, release(1, "doc", 100, 20, quick(0, 2)))),
		record(envelope("alice", 2,
			release(1, "doc", -1, 20, quick(0, 3)),
			release(2, "doc", math.MaxInt64, 20, quick(0, 3)),
			release(3, "doc", 100, math.MaxUint64, quick(0, 3)),
			release(4, "doc", 100, 5, quick(0, 3)),
			release(5, "doc", 100, 20, quick(4, 3)),
			release(6, "doc", 100, 20, quick(0, 3), quick(0, 4)),
			release(7, "doc", 100, 20, &wire.Timing{Answered: 5, Received: 5}),
			release(8, "doc", 100, 20, &wire.Timing{Asked: 9, Answered: 5, Received: 9}),
			release(9, "doc", 100, 20, &wire.Timing{Asked: 1, Received: 5}),
			release(10, "doc/../\n", 100, 20, quick(0, 3)))),
		record(envelope("alice", 1, release(1, "doc", 100, 20, quick(0, 1)))))
	answers(t, "alice", table("doc"), log, "n1 #1 alice 100 110 120")
	answers(t, "alice", service(nil), log, "n1: 1 asked, 0 unanswered, 1 breaches, max 10")
}

func TestSieveYieldsEachAccountOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var records [][]byte
		var want []int64
		for i, requested := range rapid.SliceOfN(rapid.Int64Range(1, 12), 0, 20).Draw(t, "requests") {
			copied := record(envelope("alice", byte(i%3), release(uint64(i/3), "doc", requested, 20, quick(0, 1))))
			records, want = append(records, slices.Repeat([][]byte{copied}, rapid.IntRange(1, 4).Draw(t, "copies"))...), append(want, requested)
		}
		slices.Sort(want)
		size := rapid.IntRange(2, 24).Draw(t, "window")
		s := newSieve(swarm, logOf(rapid.Permutation(records).Draw(t, "log")...), func(string, int64) bool { return true }, size)
		var got []int64
		err := s.each(func(a *account) error {
			if got = append(got, a.requested); len(s.held) > size {
				t.Fatalf("it holds %d accounts", len(s.held))
			}
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("it yields %v with the error %v, want %v", got, err, want)
		}
	})
}

func TestPassesOverAnOrderlyLogReadItAFewTimes(t *testing.T) {
	const accounts, size = 400, 16
	var records [][]byte
	for i := range int64(accounts) {
		records = append(records, record(envelope("alice", 1, release(uint64(i), "doc", 1+i, 20, quick(0, 1)))))
	}
	log, read, yielded := logOf(records...), uint64(0), 0
	counting := Log{End: log.End, Scan: func(first, last uint64, visit func(*wire.Batch)) error {
		read += last - first + 1
		return log.Scan(first, last, visit)
	}}
	err := newSieve(swarm, counting, func(string, int64) bool { return true }, size).each(func(*account) error { yielded++; return nil })
	if err != nil || yielded != accounts || read > 3*accounts {
		t.Errorf("it reads %d entries and yields %d of %d accounts, with the error %v", read, yielded, accounts, err)
	}
}

func TestLongTableComesInParts(t *testing.T) {
	var records [][]byte
	for i := range uint64(rowsAtATime/4 + 1) {
		records = append(records, record(envelope("alice", 1, release(i, "doc", 1, 20, quick(0, i), quick(1, i), quick(2, i), quick(3, i)))))
	}
	var sizes []int
	err := Question{Roster: swarm, Reader: swarm.Named("alice"), Query: table("doc")}.Answer(logOf(records...), func(part *wire.TimingPart) error {
		sizes = append(sizes, len(part.Rows))
		return nil
	})
	if err != nil || !slices.Equal(sizes, []int{rowsAtATime, 4}) {
		t.Errorf("the parts have %v rows, and the error is %v", sizes, err)
	}
}

func TestPercentileIsWithinOnePercentAbove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		latencies := rapid.SliceOfN(rapid.Uint64Range(0, longest), 1, 200).Draw(t, "latencies")
		var tally tally
		for _, latency := range latencies {
			tally.add(served{answered: latency}, longest, 0)
			tally.add(served{answered: never}, longest, 0)
		}
		slices.Sort(latencies)
		percent := rapid.IntRange(1, 100).Draw(t, "percent")
		want := latencies[int(math.Ceil(float64(len(latencies)*percent)/100))-1]
		if got := tally.percentile(uint64(percent)); got < want || got > want+want/100 {
			t.Fatalf("it is %d, want %d", got, want)
		}
	})
}

// FuzzAccount has a user sign any bytes, and a node journal any others.
func FuzzAccount(f *testing.F) {
	honest := release(1, "doc", 100, 20, quick(0, 1), quick(3, 2))
	f.Add(wire.Encode(honest.GetRelease()), record(envelope("alice", 2, honest)))
	f.Fuzz(func(t *testing.T, signed, journaled []byte) {
		m := release(1, "doc", 0, 0)
		if m.GetRelease().UnmarshalVT(signed) != nil {
			m = honest
		}
		log := logOf(record(envelope("alice", 1, m)), journaled)
		rows, tableErr := ask("alice", table("doc"), log)
		nodes, serviceErr := ask("alice", service(nil), log)
		if err := cmp.Or(tableErr, serviceErr); err != nil {
			t.Fatal(err)
		}
		for _, r := range rows.Rows {
			if r.Node > 3 || r.Requested <= 0 || r.Requested > r.Received || r.Received > r.Returned {
				t.Errorf("the table has the row %v", r)
			}
		}
		for _, s := range nodes.Nodes {
			if s.Requests > 2 || s.P50 > s.P99 || s.P99 > s.Max || s.Max > longest {
				t.Errorf("a node has the service %v", s)
			}
		}
	})
}
