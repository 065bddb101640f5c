package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"syscall"

	"github.com/quorate/quorate/node/home"
)

// gateway is the way to a `quorate gateway` in a process of its own.
type gateway struct {
	*session
	transport      *http.Transport
	address, token string
}

func throughGateway(callers int, loop func(int, step) ourRun, do func(g *gateway, ctx context.Context, caller, i int) error) ourRun {
	return func(ctx context.Context, s *session) (_ []float64, err error) {
		cmd := s.command(ctx, "alice", "gateway")
		stdout, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) }()
		g := &gateway{session: s, transport: &http.Transport{MaxIdleConnsPerHost: callers}}
		defer g.transport.CloseIdleConnections()
		if g.address, err = bufio.NewReader(stdout).ReadString('\n'); err != nil {
			return nil, fmt.Errorf("the gateway printed no address: %w", err)
		}
		if g.token, err = home.At(s.net.Home("alice")).GatewayToken(); err != nil {
			return nil, err
		}
		figures, err := loop(callers, func(_ *session, ctx context.Context, caller, i int) error { return do(g, ctx, caller, i) })(ctx, s)
		peak, peakErr := largestMemory(peakMemory, []int{cmd.Process.Pid})
		log.Printf("%s: the gateway peaks at %s", s.prefix, mebibytes.format(median(peak)))
		return figures, errors.Join(err, peakErr)
	}
}

func (g *gateway) call(ctx context.Context, method, path, hold string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSpace(g.address)+"/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+g.token)
	if hold != "" {
		request.Header.Set("Quorate-Hold", hold)
	}
	return exchange(g.transport, request)
}

// exchange returns the body of an answer that says that all went well.
func exchange(transport *http.Transport, request *http.Request) ([]byte, error) {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %.300s", request.Method, request.URL.Path, response.Status, answer)
	}
	return answer, err
}

func (g *gateway) read(ctx context.Context, caller, i int) error {
	return g.check(g.call(ctx, http.MethodGet, "objects/"+g.spread(caller, i), "", nil))
}

func (g *gateway) write(ctx context.Context, caller, i int) error {
	_, err := g.call(ctx, http.MethodPut, "objects/"+g.spread(caller, i), "", g.value)
	return err
}

func (g *gateway) lock(ctx context.Context, caller, _ int) error {
	var hold struct {
		Hold  string
		Fence uint64
	}
	answer, err := g.call(ctx, http.MethodPost, "locks/"+g.name(caller), "", nil)
	if err := cmp.Or(err, json.Unmarshal(answer, &hold)); err != nil {
		return err
	}
	_, err = g.call(ctx, http.MethodDelete, "locks/"+g.name(caller), hold.Hold, nil)
	return errors.Join(err, g.fenced(caller, hold.Fence))
}
