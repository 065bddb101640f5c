package gateway_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/quorate/quorate/node/gateway"
)

const token = "a-token-for-the-tests"

// serve starts a gateway with a console and no swarm.
func serve(t *testing.T) *gateway.Gateway {
	t.Helper()
	g, err := gateway.Listen("127.0.0.1:0", gateway.Config{
		Token: token, Pages: fstest.MapFS{"index.html": {Data: []byte("<title>console</title>")}},
		Console: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "private") }),
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- g.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return g
}

// ask sends a request such as "GET /" with headers such as "Host: x", and follows no redirect.
func ask(t *testing.T, g *gateway.Gateway, line string, headers ...string) (status int, body string) {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, g.URL()+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, h := range headers {
		key, value, _ := strings.Cut(h, ": ")
		r.Header.Add(key, value)
	}
	r.Host, r.Close = r.Header.Get("Host"), true
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

func TestGuard(t *testing.T) {
	g := serve(t)
	const bearer, private = "Authorization: Bearer " + token, "GET /v1/console/x"
	for _, tc := range []struct {
		want    int
		line    string
		headers []string
	}{
		{200, private, []string{bearer}},
		{200, private, []string{"Authorization: Basic eDphLXRva2VuLWZvci10aGUtdGVzdHM="}},
		{200, private, []string{bearer, "Host: localhost:1", "Origin: http://localhost:1", "Sec-Fetch-Site: same-origin"}},
		{303, "GET /", []string{"Sec-Fetch-Site: none"}},
		{200, "GET /console/", nil},
		{401, "GET /v1/openapi.yaml", nil},
		{401, private, nil},
		{401, private + "?token=" + token, nil},
		{401, private, []string{"Authorization: Bearer "}},
		{401, private, []string{bearer + "x"}},
		{401, "PUT /v1/objects/a", nil},
		{401, "POST /v1/links", nil},
		{401, "POST /v1/session", []string{bearer}},
		{403, private, []string{bearer, "Host: rebound.invalid"}},
		{403, private, []string{bearer, "Host: 127.0.0.1.rebound.invalid"}},
		{403, private, []string{bearer, "Origin: http://127.0.0.1:1"}},
		{403, private, []string{bearer, "Origin: null"}},
		{403, private, []string{bearer, "Sec-Fetch-Site: same-site"}},
		{403, "GET /console/", []string{"Sec-Fetch-Site: cross-site"}},
		{400, "PUT /v1/objects/a//b", []string{bearer}},
		{400, "GET /console/../v1/console/x", nil},
	} {
		if got, body := ask(t, g, tc.line, tc.headers...); got != tc.want || got != 200 && body == "private" {
			t.Errorf("%s %q: got %d %s, want %d", tc.line, tc.headers, got, body, tc.want)
		}
	}
}

func TestLinkLetsOneBrowserIn(t *testing.T) {
	g := serve(t)
	_, code, _ := strings.Cut(g.Link(), "#code=")
	if status, _ := ask(t, g, "GET /v1/console/x", "Authorization: Bearer "+code); status != 401 {
		t.Errorf("the code by itself got %d", status)
	}
	_, body := ask(t, g, "POST /v1/session", "Authorization: Bearer "+code)
	var session struct{ Token string }
	if err := json.Unmarshal([]byte(body), &session); err != nil || session.Token == token {
		t.Fatalf("the session is %s: %v", body, err)
	}
	if _, body := ask(t, g, "GET /v1/console/x", "Authorization: Bearer "+session.Token); body != "private" {
		t.Errorf("the session got %s", body)
	}
	for _, line := range []string{"PUT /v1/objects/a", "UNLOCK /tfstate/a", "POST /v1/links"} {
		if status, _ := ask(t, g, line, "Authorization: Bearer "+session.Token); status != 403 {
			t.Errorf("%s with the session got %d", line, status)
		}
	}
	if status, _ := ask(t, g, "POST /v1/session", "Authorization: Bearer "+code); status != 401 {
		t.Errorf("a second use of the code got %d", status)
	}
}

func TestOnlyLoopbackAddresses(t *testing.T) {
	for address, good := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:7480": true, "localhost:7480": true,
		":7480": false, "0.0.0.0:7480": false, "192.0.2.1:7480": false, "127.0.0.1": false, "host.invalid:80": false,
	} {
		if err := gateway.CheckAddress(address); (err == nil) != good {
			t.Errorf("%s: %v", address, err)
		}
	}
}
