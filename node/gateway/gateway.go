// Package gateway serves one user's client over HTTP on loopback: objects, locks,
// OpenTofu's state backend and the console. Whoever has the token acts as that user.
// It keeps nothing that must survive it.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
	// grace is how long requests may go on once the gateway is told to stop.
	grace = 5 * time.Second
)

// Config describes a gateway.
type Config struct {
	Client *client.Client
	// Token must come with each request, as a Bearer token or a Basic password.
	Token string
	// Pages, if set, are the console's files. They are served under /console/ without the
	// token, so they must hold no data. With the token, / is their index.html too.
	Pages fs.FS
	// Console, if set, answers what the pages ask under /v1/console/, behind the token.
	Console http.Handler
	// OnNotice, if set, is told of failures whose explanation the HTTP client will not show.
	OnNotice func(text string)
}

// Gateway is a listener and what answers on it.
type Gateway struct {
	config   Config
	listener net.Listener
	logins   logins
}

// Listen opens a loopback address such as 127.0.0.1:0. [Gateway.Serve] closes it.
func Listen(address string, config Config) (*Gateway, error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	if config.Token == "" {
		return nil, fault.New(fault.ErrInvalid, "a gateway needs a token")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with --listen", err)
	}
	return &Gateway{config: config, listener: listener, logins: newLogins()}, nil
}

// CheckAddress says what is wrong, if anything, with an address for [Listen].
func CheckAddress(address string) error {
	if host, _, err := net.SplitHostPort(address); err != nil || !isLoopback(host) {
		return fault.New(fault.ErrInvalid, "cannot listen on %q: a gateway has your keys and no TLS, so it takes only a loopback address and a port, such as 127.0.0.1:7480", address)
	}
	return nil
}

// URL returns where the gateway is, with no slash at the end.
func (g *Gateway) URL() string { return "http://" + g.listener.Addr().String() }

// Serve answers requests until ctx ends.
func (g *Gateway) Serve(ctx context.Context) error {
	requests, cutOff := context.WithCancel(context.Background())
	defer cutOff()
	server := &http.Server{
		Handler: g.guard(g.routes()), BaseContext: func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader, DisableGeneralOptionsHandler: true,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(g.listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(requests, grace)
	defer cancel()
	_ = server.Shutdown(patience) // Close ends what is left
	<-failed
	return server.Close()
}

func (g *Gateway) routes() http.Handler {
	private := http.NewServeMux()
	private.Handle("GET /v1/objects/{name...}", handler(g.getObject))
	private.Handle("PUT /v1/objects/{name...}", handler(g.putObject))
	private.Handle("DELETE /v1/objects/{name...}", handler(g.deleteObject))
	private.Handle("GET /v1/objects", handler(g.listObjects))
	private.Handle("GET /v1/history/{name...}", handler(g.history))
	private.Handle("POST /v1/links", handler(g.newLink))
	if g.config.Console != nil {
		private.Handle("/v1/console/", g.config.Console)
	}

	all := http.NewServeMux()
	all.Handle("/", g.authenticated(private))
	all.Handle("POST /v1/session", handler(g.newSession))
	if g.config.Pages != nil {
		files := page(http.FileServerFS(g.config.Pages))
		private.Handle("GET /{$}", files)
		all.Handle("GET /console/", http.StripPrefix("/console", files))
	}
	return all
}
