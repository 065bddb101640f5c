package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/gateway"
	"github.com/quorate/quorate/node/home"
)

func (a *app) gateway() *cobra.Command {
	cmd := &cobra.Command{
		Use: "gateway", Short: "Serve objects, locks, OpenTofu state and the console over HTTP, on loopback",
		Example: `  quorate gateway --listen 127.0.0.1:7480`,
		Args:    cli.Args(0, 0),
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:0", "loopback `ADDRESS` to listen on; port 0 is any that is free")
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := gateway.CheckAddress(*listen); err != nil {
			return err
		}
		return a.serveGateway(*listen)
	}
	return cmd
}

// gatewayConfig describes the gateway of a client.
func gatewayConfig(c *client.Client, token string) gateway.Config {
	return gateway.Config{Client: c, Token: token, OnNotice: func(text string) { say("%s", text) }}
}

// openForGateway returns a client that does not tell of each request's wait.
func (a *app) openForGateway(signals <-chan os.Signal) (c *client.Client, err error) {
	options := a.options()
	options.OnWait = nil
	err = a.bounded(signals, func(ctx context.Context) error {
		c, err = client.Open(ctx, options)
		return err
	})
	return c, err
}

func (a *app) serveGateway(address string) error {
	signals, stop := child.Notify()
	defer stop()
	c, err := a.openForGateway(signals)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	h, err := home.Find(a.home)
	if err != nil {
		return err
	}
	token, err := h.GatewayToken()
	if err != nil {
		return err
	}
	config := gatewayConfig(c, token)
	g, err := gateway.Listen(address, config)
	if err != nil {
		return err
	}
	fmt.Println(g.URL())
	say("the token is in %s", h.GatewayTokenPath())
	if config.Pages != nil && term.IsTerminal(int(os.Stderr.Fd())) { // a log must not get the link
		say("this link opens the console, once: %s", g.Link())
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-signals:
			stop() // a second one ends the process
			cancel()
		case <-ctx.Done():
		}
	}()
	return g.Serve(ctx)
}
