package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

type (
	tableRow struct {
		Node, Kind, User              string
		Number                        uint64
		Requested, Received, Returned time.Time
		Entered                       bool
	}
	nodeSLA struct {
		Node                           string
		Requests, Unanswered, Breaches int
		P50                            time.Duration `json:"p50_ns"`
		P99                            time.Duration `json:"p99_ns"`
		Max                            time.Duration `json:"max_ns"`
	}
)

// sla waits until the log has that many requests to n1, and checks that each node
// has as many. A command asks all nodes.
func (a actor) sla(requests int, flags ...string) (nodes []nodeSLA) {
	a.t.Helper()
	eventually(a.t, "the audit log has the releases", func() bool {
		nodes = decode[nodeSLA](a.ok(append([]string{"audit", "sla", "--json"}, flags...)...))
		return nodes[0].Requests >= requests
	})
	if len(nodes) != 4 || slices.ContainsFunc(nodes, func(n nodeSLA) bool { return n.Requests != requests }) {
		a.t.Fatalf("audit sla %v shows %+v, want %d requests to each of four nodes", flags, nodes, requests)
	}
	return nodes
}

func TestOwnersTableAndSLA(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.ctl("pause", "n4") // so each lock takes the grants of just the other three
	holder := s.alice.hold("app/db")
	waiter := s.bob.start("lock", "--read", "app/db", "--", "true")
	waiter.await(&waiter.stderr, "alice")
	waiting := time.Now()
	holder.signal(syscall.SIGTERM).wait()
	waiter.wait().exits(0)
	middle := time.Now().Format(time.RFC3339Nano)
	s.alice.ok("lock", "other", "--", "true")

	// A node that is silent is in breach only if the user stayed past the limit.
	for limit, breaches := range map[string]int{"1us": 3, "1h": 0} {
		for _, n := range s.admin.sla(3, "--limit", limit) {
			silent := n.Node == "n4"
			if n.Breaches != breaches || silent != (n.Unanswered == 3) || silent != (n.P50 == 0) || n.P50 > n.P99 || n.P99 > n.Max {
				t.Errorf("with a limit of %s there is %+v, want %d breaches", limit, n, breaches)
			}
		}
	}
	s.ctl("resume", "n4")
	s.admin.sla(2, "--until", middle)
	s.admin.sla(1, "--since", middle)
	s.admin.ok("audit", "sla").hasRows("NODE REQUESTS UNANSWERED P50 P90 P99 MAX BREACHES", "n1 3 0", "n2 3 0", "n3 3 0", "n4 3 3 - - - -")

	var got []string
	for _, r := range decode[tableRow](s.admin.ok("audit", "table", "app/db", "--json")) {
		got = append(got, fmt.Sprint(r.User, " ", r.Kind, " ", r.Node))
		inOrder := r.Requested.Before(r.Received) && r.Received.Before(r.Returned) && r.Requested.Before(waiting) && r.Returned.After(waiting)
		if !inOrder || !r.Entered || r.Number == 0 || r.Received.After(waiting) != (r.User == "bob") {
			t.Errorf("the table has %+v, and bob was waiting at %v", r, waiting)
		}
	}
	if want := []string{"alice write n1", "alice write n2", "alice write n3", "bob read n1", "bob read n2", "bob read n3"}; !slices.Equal(got, want) {
		t.Errorf("the table has %q, want %q", got, want)
	}
	s.admin.ok("audit", "table", "other").hasRows("NODE NUMBER KIND USER REQUESTED RECEIVED RETURNED ENTERED", "n1 2 write alice", "n2 2 write alice", "n3 2 write alice")
	s.admin.ok("audit", "table", "unused").prints("")

	s.carol.fails(77, "audit", "sla").says("audit right")
	s.admin.ok("grant", "carol", "audit", "app/")
	s.carol.sla(2)
	s.carol.ok("audit", "table", "app/db")
	s.carol.fails(77, "audit", "table", "other").says("audit right")
	s.admin.fails(2, "audit", "table", "app/")
	s.admin.fails(2, "audit", "table")
	s.admin.fails(2, "audit", "sla", "--limit", "0s").says("above zero")
}
