package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/node/client"
)

// console starts a user's gateway, and signs the tab in with a link.
func (s *swarm) console(t *testing.T, b tab, user string) (tab, gateway) {
	t.Helper()
	g := s.gateway(t, user)
	var link struct{ URL string }
	check(t, json.Unmarshal([]byte(g.answers(200, "POST /v1/links", "").stdout), &link))
	b.t = t
	b.do(chromedp.Navigate(link.URL))
	b.shows(".self", user)
	return b, g
}

func TestConsole(t *testing.T) {
	t.Parallel()
	browser := browse(t)
	s := up(t, "--cheat", "n4=bad-result")

	t.Run("a lock appears without a reload", func(t *testing.T) {
		b, _ := s.console(t, browser, "alice")
		b.shows(".tile", "4 of 4")
		b.press("2")
		b.shows(".blank", "No lock is held")
		b.value("window.loadedOnce = true")
		first := s.alice.in(t).hold("deploy")
		b.shows("tr", "alice", "fence 1", "held")
		s.bob.in(t).start("lock", "deploy", "--", "sleep", "60")
		b.shows("tr", "bob", "waiting")
		first.signal(syscall.SIGTERM).wait()
		b.shows("tr:has(.bar.waiting):has(.bar.exclusive)", "bob", "held")
		b.shows("tr", "alice", "ended")
		if b.value("window.loadedOnce") != "true" {
			t.Error("the page was loaded again")
		}
		b.press("5")
		b.shows("tr:has(.bar.p50)", "n1")
	})

	t.Run("a cheating node shows as convicted", func(t *testing.T) {
		b, g := s.console(t, browser, "alice")
		b.press("6")
		b.shows(".blank", "No node is convicted")
		s.admin.in(t).ok("fn", "add", "double", "--jq", ".n * 2", "--providers", "all")
		s.alice.in(t).piping(strings.Repeat(`{"n": 1}`+"\n", 200)).ok("run", "double")
		b.shows(".swarm li", "n4", "convicted")
		b.shows(".verdict", "Node n4 is convicted", `signed a false result of the function "double"`)
		if v, err := client.VerifyVerdict([]byte(g.answers(200, "GET /v1/console/verdicts/n4/bad-result", "").stdout)); err != nil || v.Node != "n4" {
			t.Errorf("the evidence is against %q: %v", v.Node, err)
		}
		b.press("7")
		b.shows(".attestation:has(.edge.differed):has(.vertex.bad)", "pinpointed: n4")
	})

	t.Run("HTML shows as text, and a secret only when asked for", func(t *testing.T) {
		const name = `"'><img src=x onerror=window.injected=1> &amp; #?%`
		const secret = `<script>window.injected=1</script><img src=hunter2>`
		b, _ := s.console(t, browser, "alice")
		inert := func(selector string, texts ...string) {
			t.Helper()
			b.shows(selector, texts...)
			if got := b.value("[window.injected, document.querySelectorAll('main :is(img, script, [onerror])').length]"); got != ",0" {
				t.Errorf("text became markup: %s", got)
			}
		}
		s.alice.in(t).put(name, secret)
		s.alice.in(t).put("evil\u202etxt.exe", "")
		b.press("3")
		inert("td", name)
		inert("td", `evil\u202etxt.exe`)
		b.activate(name)
		inert(".view", "Reveal")
		if reads := s.alice.in(t).audit("--op", "read"); len(reads) > 0 || strings.Contains(b.value("document.body.innerHTML"), "hunter2") {
			t.Errorf("the secret was fetched unasked: %v", reads)
		}
		b.activate("Reveal")
		inert("pre", secret)
		b.activate("Who touched it")
		inert("tr", "alice", "read", name)
		if got := b.value("document.querySelector('[name=name]').getAttribute('value')"); got != name {
			t.Errorf("the field's attribute is %q", got)
		}
		s.carol.in(t).fails(77, "get", name)
		inert("tr", "carol", "denied", name)
		b.press("/nobody\r")
		b.shows(".blank", "Nothing on record matches")
		s.bob.in(t).hold(name)
		b.activate("Locks")
		inert("tr", name, "held")
	})

	t.Run("a denial, and then a list of several pages", func(t *testing.T) {
		c := s.client("alice")
		var puts errgroup.Group
		puts.SetLimit(16)
		for i := range 205 {
			puts.Go(func() error {
				_, err := c.Put(t.Context(), fmt.Sprintf("many/%03d", i), nil)
				return err
			})
		}
		check(t, puts.Wait())
		admin := s.admin.in(t)
		for _, name := range []string{"a", "z"} {
			s.alice.in(t).put(name, "")
		}
		b, g := s.console(t, browser, "carol")
		b.press("3")
		b.shows(".blank", "You have no ticket")
		for _, scope := range []string{"a", "z", "many/"} {
			admin.ok("grant", "carol", "read", scope)
		}
		b.activate("Next page")
		b.shows(".pager", "First page")
		want := []string{"many/199", "many/200", "many/201", "many/202", "many/203", "many/204", "z"}
		if got := strings.Fields(b.value("[...document.querySelectorAll('td.name')].map((e) => e.innerText).join(' ')")); !slices.Equal(got, want) {
			t.Errorf("the second page has %v", got)
		}
		g.signal(syscall.SIGTERM).wait().exits(0)
		b.shows(".notice", "The gateway does not answer")
	})

	t.Run("no token, or another origin", func(t *testing.T) {
		const feed = "/v1/console/live/status"
		b, g := s.console(t, browser, "alice")
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `<html><a href="`+g.url+`/console/">the console</a>`)
		}))
		defer other.Close()
		b.do(chromedp.Navigate(other.URL))
		b.activate("the console")
		b.shows("body", "a page of another origin")
		g.answers(403, "GET "+feed, "", "Origin: "+other.URL)

		b.do(chromedp.Navigate(g.url + "/console/"))
		b.shows(".self", "alice")
		b.value("localStorage.clear()")
		b.do(chromedp.Navigate(g.url))
		b.shows(".blank", "Sign in")
		b.press("/x\r")
		b.shows(".notice", "did not accept")
		b.value(fmt.Sprintf("document.activeElement.value = %q", g.token)) // pasted
		b.press("\r")
		b.shows(".self", "alice")
		if kept := b.value("[location.href, JSON.stringify(localStorage), document.cookie]"); strings.Contains(kept, g.token) {
			t.Errorf("the browser keeps the token: %s", kept)
		}
		g.token = ""
		if h := g.stream(401, "GET "+feed, nil, io.Discard, "Sec-Fetch-Site: none"); strings.Contains(h.Get("WWW-Authenticate"), "Basic") {
			t.Error("a browser would ask for the token, and keep it")
		}
		g.answers(401, "GET /v1/console/verdicts/n4/bad-result", "")
	})
}
