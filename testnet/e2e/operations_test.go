package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quorate/quorate/node/client"
)

// scrape fetches a page from the node in that home.
func scrape(t *testing.T, home, page string, code int) string {
	t.Helper()
	response, err := http.Get("http://" + strings.TrimSpace(string(readFile(t, home, "node", "metrics"))) + page)
	check(t, err)
	body, err := io.ReadAll(response.Body)
	if check(t, errors.Join(err, response.Body.Close())); response.StatusCode != code {
		t.Fatalf("%s gives %s: %s", page, response.Status, body)
	}
	return string(body)
}

func TestEmptyNodeIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	admin := at(t, t.TempDir())
	n := runNode(t, t.TempDir(), "--admin", admin.line("id"))
	scrape(t, n.home, "/healthz", http.StatusOK)
	scrape(t, n.home, "/readyz", http.StatusServiceUnavailable)
	if page := scrape(t, n.home, "/metrics", http.StatusOK); !strings.Contains(page, "\nquorate_ready 0\n") {
		t.Errorf("the metrics are:\n%s", page)
	}
	at(t, t.TempDir()).fails(2, "node", "--metrics", "9740").says("HOST:PORT")
}

func TestOperations(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.quotaStopsOnlyNewVersions()
	s.floodLeavesOthersServed()
	s.alice.ok("audit", "verdicts").prints("")
	s.metricsNameNothing()
	s.statusCountsFaults()
}

func (s *swarm) quotaStopsOnlyNewVersions() {
	t, chunk := s.t, strings.Repeat("x", 9<<10)
	s.alice.fails(77, "quota", "set", "alice", "1TB")
	s.admin.fails(2, "quota", "set", "alice", "1,5GB").says("not a size")
	s.admin.fails(66, "quota", "set", "nobody", "1GB")
	s.admin.ok("quota", "set", "alice", "30KiB")
	s.alice.put("payroll", chunk)
	s.alice.put("payroll", chunk)

	// One hold runs into the limit, and can still delete and release.
	hold, err := s.client("alice").Lock(t.Context(), "payroll")
	check(t, err)
	_, err = hold.Put(t.Context(), []byte(chunk))
	check(t, err)
	if _, err := hold.Put(t.Context(), nil); !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "was not written") {
		t.Fatalf("a write past the quota: %v", err)
	}
	_, err = hold.Remove(t.Context())
	check(t, errors.Join(err, hold.Release(t.Context())))

	s.ctl("down")
	s.ctl("up")
	s.alice.piping("x").fails(2, "put", "other").says("30 KiB of 30 KiB", "quorate quota set alice")
	s.alice.fails(66, "get", "other")
	s.alice.ok("lock", "job", "--once", "today", "--", "true")
	s.alice.ok("quota", "ls").hasRows("USER STORED QUOTA", "alice 30 KiB 30 KiB")
	s.admin.ok("quota", "ls").hasRows("USER", "admin", "alice 30 KiB 30 KiB", "bob 0 B 100 GiB (default)", "carol")
	s.bob.put("other", chunk)
	s.alice.ok("rm", "other")
	s.admin.ok("quota", "reset", "alice")
	s.alice.put("other", chunk)
}

func (s *swarm) floodLeavesOthersServed() {
	const processes, each = 16, 32
	ctx, stop := context.WithTimeout(s.t.Context(), hung)
	var flood sync.WaitGroup
	var served atomic.Int64
	defer flood.Wait()
	defer stop()
	for p := range processes {
		c := s.client("alice")
		for i := range each {
			flood.Go(func() {
				for ctx.Err() == nil {
					if _, err := c.Put(ctx, fmt.Sprintf("flood/%d/%d", p, i), []byte("x")); err == nil {
						served.Add(1)
					}
				}
			})
		}
	}
	eventually(s.t, "the flood is under way", func() bool { return served.Load() > 0 })
	s.bob.put("calm", "through", "--timeout", hung.String())
	s.bob.gets("calm", "through", "--timeout", hung.String())
}

func (s *swarm) metricsNameNothing() {
	scrape(s.t, s.Home("n1"), "/readyz", http.StatusOK)
	page := scrape(s.t, s.Home("n1"), "/metrics", http.StatusOK)
	for text, want := range map[string]bool{
		"\nquorate_ready 1\n": true, "\nquorate_disk_free_bytes ": true, `quorate_messages_total{action="write"} `: true,
		`quorate_messages_total{action="write"} 0`: false, "payroll": false, "alice": false,
	} {
		if strings.Contains(page, text) != want {
			s.t.Errorf("%q in the metrics: %v", text, !want)
		}
	}
}

func (s *swarm) statusCountsFaults() {
	type report struct {
		Spare       int
		SpareOwners int `json:"spare_owners"`
		Nodes       []struct {
			State, Version string
			Free, Stored   uint64
		}
	}
	spares := func(nodes, owners int) (r report) {
		eventually(s.t, fmt.Sprintf("%d nodes and %d owners are spare", nodes, owners), func() bool {
			r = decode[report](s.bob.run("status", "--json"))[0]
			return r.Spare == nodes && r.SpareOwners == owners
		})
		return r
	}
	if n := spares(1, 1).Nodes[0]; n.State != "member" || n.Version != s.bob.line("version") || n.Free == 0 || n.Stored == 0 {
		s.t.Errorf("n1 is shown as %+v", n)
	}
	s.ctl("kill", "n4")
	spares(0, 1)
	check(s.t, os.Remove(filepath.Join(s.Home("n4"), "node", "share.key")))
	s.ctl("start", "n4")
	s.ctl("kill", "n1")
	eventually(s.t, "n4 is back", func() bool { return strings.Contains(s.bob.run("status").stdout, "n4 has no share") })
	spares(-1, 0)
}
