package odd

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/node/gateway"
)

// FuzzGateway sends an HTTP request with the right token. The server drops the connection on a
// panic, and answers 500 to an error that it cannot name.
func FuzzGateway(f *testing.F) {
	s := newNetwork(f)
	g, err := gateway.Listen("127.0.0.1:0", gateway.Config{Client: s.client("alice"), Token: "token", Timeout: 100 * time.Millisecond})
	check(f, err)
	ctx, served := f.Context(), make(chan error, 1)
	go func() { served <- g.Serve(ctx) }()
	f.Cleanup(func() { check(f, <-served) })
	const info = `{"ID":"a","Who":"b","Created":"2030-01-01T00:00:00Z"}`
	for _, seed := range [][4]string{
		{"GET", "v1/objects/small?version=1&timeout=1s", "If-None-Match: \"1\""},
		{"GET", "v1/objects/large?no-lock", "Range: bytes=1048570-1048580,-1"},
		{"PUT", "v1/objects/a%2Fb", "If-Match: \"0\"", "content"},
		{"DELETE", "v1/objects/a/b", "Quorate-Hold: none"},
		{"GET", "v1/objects?prefix=a"},
		{"GET", "v1/history/small"},
		{"POST", "v1/locks/a?ttl=1s&group=g&group=h&try"},
		{"PUT", "v1/locks/a", "Quorate-Hold: none"},
		{"GET", "v1/locks?prefix="},
		{"POST", "v1/session"},
		{"LOCK", "tfstate/state", "", info},
		{"POST", "tfstate/state?ID=a", "Content-MD5: mZFLkyvTelC5g8XnyQrpOw==", "{}"},
		{"PUT", "v1/objects/state.tflock", "", `{"ID":"a","StateVersion":9,"WriteFence":1,"WriteSHA256":"AA=="}`},
		{"UNLOCK", "tfstate/state", "", info},
		{"DELETE", "tfstate/state"},
	} {
		f.Add(seed[0], seed[1], seed[2], seed[3])
	}
	address := strings.TrimPrefix(g.URL(), "http://")
	f.Fuzz(func(t *testing.T, method, target, header, body string) {
		text := fmt.Sprintf("%s /%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer token\r\nContent-Length: %d\r\n%s\r\n\r\n%s",
			method, target, address, len(body), strings.TrimSpace("Connection: close\r\n"+header), body)
		conn, err := net.Dial("tcp", address)
		check(t, err)
		defer func() { _ = conn.Close() }()
		// A request may ask to wait, or promise more than it sends.
		check(t, conn.SetDeadline(time.Now().Add(time.Second)))
		_, _ = io.WriteString(conn, text) // a refusal can come first
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatal("the gateway hung up without an answer")
		} else if err != nil {
			return
		}
		defer func() { _ = response.Body.Close() }()
		if problem, _ := io.ReadAll(response.Body); response.StatusCode == http.StatusInternalServerError {
			t.Errorf("the gateway answered %s", problem)
		}
	})
}
