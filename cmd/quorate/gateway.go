package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/console"
	"github.com/quorate/quorate/node/gateway"
	"github.com/quorate/quorate/node/home"
)

func (a *app) gateway() *cobra.Command {
	cmd := &cobra.Command{
		Use: "gateway [--tfstate NAME -- CMD...]", Short: "Serve objects, locks, OpenTofu state and the console over HTTP, on loopback",
		Long: `Serve objects, locks, OpenTofu state and the console over HTTP, on loopback, and
print the address. Whoever has the token in the home's gateway.token acts as you.

With --tfstate, serve only that state, for as long as CMD runs, and exit with its
code. OpenTofu and Terraform then need only an empty backend "http" {}.`,
		Example: `  quorate gateway --listen 127.0.0.1:7480
  quorate gateway --tfstate infra/prod -- tofu apply`,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:0", "loopback `ADDRESS` to listen on; port 0 is any that is free")
	state := cmd.Flags().String("tfstate", "", "`NAME` of the state to give to CMD, in the TF_HTTP_* variables")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch err := gateway.CheckAddress(*listen); {
		case err != nil:
			return err
		case !cmd.Flags().Changed("tfstate") && len(args) == 0:
			cli.Relax()
			return a.serveGateway(*listen)
		case !cmd.Flags().Changed("tfstate") || len(args) == 0 || cmd.ArgsLenAtDash() != 0:
			return cli.Usage("--tfstate NAME, then --, then the command go together; usage: %s", cmd.UseLine())
		}
		name, err := gateway.CleanStateName(*state)
		if err != nil {
			return err
		}
		return a.runWithState(*listen, name, args)
	}
	return cmd
}

// gatewayConfig describes the gateway of a client.
func gatewayConfig(c *client.Client, token string) gateway.Config {
	return gateway.Config{Client: c, Token: token, Pages: console.Pages(), Console: console.New(c), OnNotice: func(text string) { say("%s", text) }}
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
	config.Timeout = a.timeout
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

// runWithState runs a command beside a gateway of its own, whose token opens only that state.
func (a *app) runWithState(address, name string, args []string) error {
	signals, stop := child.Notify()
	defer stop()
	c, err := a.openForGateway(signals)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	endLoan, err := a.lendIdentity()
	if err != nil {
		return err
	}
	defer endLoan()
	notice := func(text string) { say("%s", text) }
	g, err := gateway.Listen(address, gateway.Config{Client: c, Token: rand.Text(), Timeout: a.timeout, OnlyState: name, OnNotice: notice})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- g.Serve(ctx) }()
	code, err := child.Command{Args: args, Env: g.StateVariables(name), Signals: signals, Notice: notice}.Run()
	cancel()
	return cmp.Or[error](err, <-served, cli.Exit(code))
}
