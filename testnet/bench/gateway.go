package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"syscall"

	"github.com/quorate/quorate/node/home"
)

// throughGateway is the workload of reads, over HTTP from a gateway in a process of its own.
func throughGateway(callers int) func(context.Context, *session) ([]float64, error) {
	return filled(func(ctx context.Context, s *session) (_ []float64, err error) {
		gateway := exec.CommandContext(ctx, s.net.Quorate, "gateway", "--home", s.net.Home("alice"))
		stdout, err := gateway.StdoutPipe()
		if err == nil {
			err = gateway.Start()
		}
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, gateway.Process.Signal(syscall.SIGTERM), gateway.Wait()) }()
		address, err := bufio.NewReader(stdout).ReadString('\n')
		if err != nil {
			return nil, fmt.Errorf("the gateway printed no address: %w", err)
		}
		token, err := home.At(s.net.Home("alice")).GatewayToken()
		if err != nil {
			return nil, err
		}
		transport := &http.Transport{MaxIdleConnsPerHost: callers}
		defer transport.CloseIdleConnections()
		return looping(callers, func(s *session, ctx context.Context, caller, i int) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(address)+"/v1/objects/"+s.spread(caller, i), nil)
			if err != nil {
				return err
			}
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := transport.RoundTrip(request)
			if err != nil {
				return err
			}
			return errors.Join(s.check(io.ReadAll(response.Body)), response.Body.Close())
		})(ctx, s)
	})
}
