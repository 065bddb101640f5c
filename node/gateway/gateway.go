// Package gateway serves one user's client over HTTP on loopback: objects, locks,
// OpenTofu's state backend and the console. Whoever has the token acts as that user.
// It keeps nothing that must survive it.
package gateway

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
	// grace is how long requests may go on once the gateway is told to stop.
	grace = 5 * time.Second
	// ballast is memory that is never touched, and only spaces out garbage collections. With
	// its small heap, a gateway would otherwise run one for every few dozen reads.
	ballast = 16 << 20
)

//go:embed openapi.yaml
var description embed.FS

// Config describes a gateway.
type Config struct {
	Client *client.Client
	// Token must come with each request, as a Bearer token or a Basic password.
	Token string
	// Timeout, unless zero, bounds the waiting of a request that sets no bound itself.
	Timeout time.Duration
	// OnlyState, if set, is the clean name of a state, and nothing else is served.
	OnlyState string
	// Pages, if set, are the console's files. They are served under /console/ without the
	// token, so they must hold no data.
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
	leases   leases

	downloads, buffered *semaphore.Weighted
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
	return &Gateway{
		config: config, listener: listener, logins: newLogins(), leases: leases{byID: map[string]*lease{}},
		downloads: semaphore.NewWeighted(maxDownloads), buffered: semaphore.NewWeighted(maxBuffered),
	}, nil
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

func (g *Gateway) notice(format string, args ...any) {
	if g.config.OnNotice != nil {
		g.config.OnNotice(fmt.Sprintf(format, args...))
	}
}

// Serve answers requests until ctx ends, and then until the locks that it gave out are
// released or past their leases. The client must stay open for that long.
func (g *Gateway) Serve(ctx context.Context) error {
	defer runtime.KeepAlive(make([]byte, ballast))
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
		g.drain()
		return errors.Join(err, server.Close())
	case <-ctx.Done():
		g.drain()
	}
	patience, cancel := context.WithTimeout(requests, grace)
	defer cancel()
	_ = server.Shutdown(patience) // Close ends what is left
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, server.Close())
	}
	return server.Close()
}

func (g *Gateway) routes() http.Handler {
	private := http.NewServeMux()
	private.Handle("/tfstate/{name...}", handler(g.tfstate))
	if g.config.OnlyState != "" {
		return g.authenticated(private)
	}
	private.Handle("GET /v1/objects/{name...}", handler(g.getObject))
	private.Handle("PUT /v1/objects/{name...}", handler(g.writeObject))
	private.Handle("DELETE /v1/objects/{name...}", handler(g.writeObject))
	private.Handle("GET /v1/objects", handler(g.listObjects))
	private.Handle("GET /v1/history/{name...}", handler(g.history))
	private.Handle("POST /v1/locks/{name...}", handler(g.acquire))
	private.Handle("PUT /v1/locks/{name...}", handler(g.renew))
	private.Handle("DELETE /v1/locks/{name...}", handler(g.release))
	private.Handle("GET /v1/locks", handler(g.listLocks))
	private.Handle("GET /v1/openapi.yaml", http.StripPrefix("/v1", http.FileServerFS(description)))
	private.Handle("POST /v1/links", handler(g.newLink))
	if g.config.Console != nil {
		private.Handle("/v1/console/", g.config.Console)
	}

	all := http.NewServeMux()
	all.Handle("/", g.authenticated(private))
	all.Handle("POST /v1/session", handler(g.newSession))
	if g.config.Pages != nil {
		all.Handle("GET /{$}", http.RedirectHandler("/console/", http.StatusSeeOther))
		all.Handle("GET /console/", http.StripPrefix("/console", page(http.FileServerFS(g.config.Pages))))
	}
	return all
}
