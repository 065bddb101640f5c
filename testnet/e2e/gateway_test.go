package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// gateway is a running `quorate gateway`.
type gateway struct {
	*process
	url, token string
}

func (s *swarm) gateway(t *testing.T, user string) gateway {
	t.Helper()
	p := at(t, s.Home(user)).start("gateway")
	p.await(&p.stdout, "\n")
	return gateway{p, strings.TrimSpace(p.stdout.String()), strings.TrimSpace(string(readFile(t, s.Home(user), "gateway.token")))}
}

// stream sends a request such as "GET /v1/objects" with headers such as "Range: bytes=1-",
// copies the answer's body, and checks its status.
func (g gateway) stream(status int, line string, body io.Reader, to io.Writer, headers ...string) http.Header {
	g.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, body)
	check(g.t, err)
	r.SetBasicAuth("any", g.token)
	for _, h := range headers {
		key, value, _ := strings.Cut(h, ": ")
		r.Header.Add(key, value)
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	check(g.t, err)
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != status {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
		g.t.Fatalf("%s %q: got %s, want %d: %s", line, headers, response.Status, status, text)
	}
	_, err = io.Copy(to, response.Body)
	check(g.t, err)
	return response.Header
}

// answers is stream for text. It returns the body as a result's stdout.
func (g gateway) answers(status int, line, body string, headers ...string) result {
	g.t.Helper()
	var answer strings.Builder
	g.stream(status, line, strings.NewReader(body), &answer, headers...)
	return result{t: g.t, command: line, stdout: answer.String()}
}

// shows checks that stdout holds each of the texts.
func (r result) shows(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stdout, text) {
			r.t.Errorf("%.200q does not show %q:\n%s", r.command, text, r.stdout)
		}
	}
	return r
}

type httpHold struct {
	Hold, Group string
	Fence       uint64
	ValidMs     int64 `json:"valid_ms"`
	until       time.Time
}

func (h httpHold) header() string { return "Quorate-Hold: " + h.Hold }

func (g gateway) granted(line string, headers ...string) (h httpHold) {
	g.t.Helper()
	sent := time.Now()
	check(g.t, json.Unmarshal([]byte(g.answers(200, line, "", headers...).stdout), &h))
	h.until = sent.Add(time.Duration(h.ValidMs) * time.Millisecond)
	return h
}

// outlasted checks that the next holder enters, with a higher fence, only once the promise to h is over.
func (g gateway) outlasted(name string, h httpHold) {
	g.t.Helper()
	next := g.granted("POST /v1/locks/" + name)
	if early := time.Until(h.until); early > 0 || next.Fence <= h.Fence {
		g.t.Errorf("fence %d entered %v before the end of fence %d", next.Fence, early, h.Fence)
	}
	g.answers(204, "DELETE /v1/locks/"+name, "", next.header())
}

func seeded(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func TestGateway(t *testing.T) {
	t.Parallel()
	s := up(t)

	t.Run("the manual", func(t *testing.T) {
		s.alice.in(t).using("curl").with("GATEWAY="+s.gateway(t, "alice").url).follows("gateway.md", t.TempDir())
	})

	t.Run("objects", func(t *testing.T) {
		g, bob := s.gateway(t, "alice"), s.bob.in(t)
		if info, err := os.Stat(filepath.Join(s.Home("alice"), "gateway.token")); err != nil || info.Mode() != 0o600 {
			t.Errorf("the token's file: %v, %v", info, err)
		}
		const page, path = "<script>alert(1)</script>", "/v1/objects/web/caf%C3%A9%20100%25%3F.html"
		g.answers(200, "PUT "+path, page, "Content-Type: text/html")
		bob.gets("web/café 100%?.html", page)
		h := g.stream(200, "GET "+path, nil, io.Discard)
		if h.Get("Content-Type") != "application/octet-stream" || h.Get("Content-Disposition") != "attachment" ||
			h.Get("X-Content-Type-Options") != "nosniff" || !strings.Contains(h.Get("Content-Security-Policy"), "sandbox") {
			t.Errorf("a browser could render it: %v", h)
		}
		g.answers(304, "GET "+path, "", `If-None-Match: "1"`)
		g.answers(416, "GET "+path, "", "Range: bytes=99-")
		g.answers(412, "PUT "+path, "x", "If-None-Match: *")
		g.answers(412, "DELETE "+path, "", `If-Match: "2"`)
		for _, header := range []string{`If-Match: W/"1"`, `If-Match: "1", "2"`, "If-Match: ", `If-None-Match: "1"`, "Content-Range: bytes 0-0/9", "Quorate-Hold: ", "If-Unmodified-Since: Sat, 01 Jan 2000 00:00:00 GMT"} {
			g.answers(400, "PUT "+path, "x", header)
		}
		g.answers(400, "PUT "+path+"?if-version=7", "x").shows("unknown parameter")
		g.answers(400, "PUT /v1/objects/web/", "x").shows("empty segment")
		g.answers(404, "GET /v1/objects/none", "").shows("not-found")
		g.answers(200, "GET "+path, "").prints(page)
		g.answers(200, "PUT /v1/objects/empty", "")
		g.answers(200, "GET /v1/objects/empty", "").prints("")
		s.gateway(t, "carol").answers(403, "GET "+path, "").shows("denied")
	})

	t.Run("large objects", func(t *testing.T) {
		g := s.gateway(t, "alice")
		data, err := io.ReadAll(seeded(5 << 20))
		check(t, err)
		g.stream(200, "PUT /v1/objects/large", io.MultiReader(bytes.NewReader(data)), io.Discard) // of no stated length
		g.answers(206, "GET /v1/objects/large", "", "Range: bytes=3000000-4200000").prints(string(data[3000000:4200001]))
		for _, sent := range []int{100, 3 << 20} {
			conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
			check(t, err)
			_, err = fmt.Fprintf(conn, "PUT /v1/objects/large HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", g.token, len(data), data[:sent])
			check(t, err)
			check(t, conn.(*net.TCPConn).CloseWrite())
			if answer, _ := io.ReadAll(conn); bytes.HasPrefix(answer, []byte("HTTP/1.1 2")) {
				t.Errorf("an upload that broke off after %d bytes got %s", sent, answer)
			}
			check(t, conn.Close())
		}
		g.answers(200, "GET /v1/objects/large", "").prints(string(data))
	})

	t.Run("uploads that stall hold up others only for their timeout", func(t *testing.T) {
		g := s.gateway(t, "alice")
		var stalled []net.Conn
		for range 64 {
			conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
			check(t, err)
			_, err = fmt.Fprintf(conn, "PUT /v1/objects/stalled HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: 1048576\r\nExpect: 100-continue\r\n\r\n", g.token)
			check(t, err)
			_, err = conn.Read(make([]byte, 100)) // the gateway asks for the body once it has its turn
			check(t, err)
			stalled = append(stalled, conn)
		}
		g.answers(504, "PUT /v1/objects/prompt?timeout=100ms", "x").shows("did not get its turn")
		h := g.granted("POST /v1/locks/prompt")
		g.answers(200, "PUT /v1/objects/prompt", "x", h.header())
		g.answers(204, "DELETE /v1/locks/prompt", "", h.header())
		for _, conn := range stalled {
			check(t, conn.Close())
		}
		g.answers(200, "PUT /v1/objects/prompt", "x")
	})

	t.Run("small writes that wait for a lock leave room for others", func(t *testing.T) {
		g := s.gateway(t, "alice")
		h := g.granted("POST /v1/locks/crowded?ttl=1m")
		for range 64 {
			conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
			check(t, err)
			defer func() { check(t, conn.Close()) }()
			_, err = fmt.Fprintf(conn, "PUT /v1/objects/crowded HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n", g.token)
			check(t, err)
		}
		eventually(t, "all the writes wait", func() bool {
			return strings.Count(g.answers(200, "GET /v1/locks?prefix=crowded", "").stdout, "waiting") == 64
		})
		g.answers(200, "PUT /v1/objects/elsewhere?timeout=20s", "x")
		g.answers(204, "DELETE /v1/locks/crowded", "", h.header())
	})

	t.Run("locks", func(t *testing.T) {
		g, other, bob := s.gateway(t, "alice"), s.gateway(t, "bob"), s.bob.in(t)
		h := g.granted("POST /v1/locks/job?ttl=1m")
		bob.fails(75, "lock", "job", "--try", "--", "true")
		other.answers(423, "POST /v1/locks/job?try", "")
		other.answers(423, "GET /v1/objects/job?timeout=1s", "")
		other.answers(404, "GET /v1/objects/job?no-lock", "")
		g.answers(410, "PUT /v1/objects/another", "x", h.header())
		g.answers(400, "POST /v1/locks/job?ttl=2m", "")
		g.answers(400, "POST /v1/locks/job", `{"ttl": "1s"}`)
		g.answers(204, "DELETE /v1/locks/job", "", h.header())
		g.answers(410, "PUT /v1/locks/job", "", h.header())

		g.granted("POST /v1/locks/shared?group=a&group=b&ttl=1s")
		h = g.granted("POST /v1/locks/job?ttl=3s")
		time.Sleep(time.Second)
		renewed := g.granted("PUT /v1/locks/job", h.header())
		if !renewed.until.After(h.until) || renewed.Fence != h.Fence {
			t.Errorf("%+v was renewed as %+v", h, renewed)
		}
		other.outlasted("job", renewed)
		g.answers(410, "PUT /v1/objects/job", "late", h.header())

		h = g.granted("POST /v1/locks/job?ttl=3s")
		bob.ok("unlock", "--force", "job")
		other.outlasted("job", h)

		h = g.granted("POST /v1/locks/job?ttl=3s")
		g.signal(syscall.SIGTERM)
		other.outlasted("job", h)
		g.wait().exits(0)
	})

	t.Run("misuse", func(t *testing.T) {
		alice := s.alice.in(t)
		alice.fails(2, "gateway", "--tfstate", "a").says("go together")
		alice.fails(2, "gateway", "--", "true").says("go together")
		alice.fails(2, "gateway", "--tfstate", "a.tflock", "--", "true").says("lock of another state")
		alice.fails(2, "gateway", "--listen", "7480").says("loopback")
		alice.fails(127, "gateway", "--tfstate", "a", "--", "no-such-program")
		alice.fails(7, "gateway", "--tfstate", "a", "--", "sh", "-c", "exit 7")
	})
}
