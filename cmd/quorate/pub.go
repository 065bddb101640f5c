package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/policy"
)

// pairs reads the values of a flag that takes K=V.
func pairs(flag string, values []string) (map[string]string, error) {
	attributes := map[string]string{}
	for _, pair := range values {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, cli.Usage("--%s takes KEY=VALUE, not %q", flag, pair)
		}
		if old, repeated := attributes[key]; repeated && old != value {
			return nil, cli.Usage("--%s names %q twice, and an event has only one value for each key", flag, key)
		}
		attributes[key] = value
	}
	_, err := event.New(nil, attributes)
	return attributes, err
}

// publication is one run of pub.
type publication struct {
	*app
	attributes map[string]string
	publisher  *client.Publisher
	delivered  atomic.Pointer[client.Delivery] // the one that reaches furthest
	news       chan struct{}                   // receives when that has changed; never closed
}

func (a *app) pub() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pub TOPIC", Short: "Publish stdin as one event, or as one for each line", Args: cli.Args(1, 1),
		Example: "  echo 'biopsy: benign' | quorate pub hospital/results --attr ward=7\n  quorate pub hospital/results --to registry --lines < results.jsonl",
	}
	attrs := cmd.Flags().StringArray("attr", nil, "add the attribute `KEY=VALUE`, which nodes can read")
	to := cmd.Flags().String("to", "", "let only `USER` open the events")
	lines := cmd.Flags().Bool("lines", false, "publish each line as an event, as it comes")
	wait := cmd.Flags().Bool("wait", false, "then wait until a subscriber has taken the last event")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		p := &publication{app: a, news: make(chan struct{}, 1)}
		if p.attributes, err = pairs("attr", *attrs); err != nil {
			return err
		}
		if cmd.Flags().Changed("to") && *to == "" {
			return cli.Usage("--to is empty: name a user, or leave it out to publish to all subscribers")
		}
		if term.IsTerminal(int(os.Stdin.Fd())) {
			say("reading from the terminal; end with Ctrl-D")
		}
		send := p.sendLines
		if !*lines {
			body, err := io.ReadAll(io.LimitReader(os.Stdin, client.MaxEvent+1))
			if err == nil {
				_, err = event.New(body, nil)
			}
			if err != nil {
				return err
			}
			send = func(ctx context.Context) error { return p.publisher.Publish(ctx, body, p.attributes) }
		}
		return a.withClient(func(ctx context.Context, c *client.Client) (err error) {
			if p.publisher, err = c.Publisher(ctx, args[0], client.PublishOptions{To: *to, OnDelivery: p.hear}); err != nil {
				return err
			}
			defer func() { _ = p.publisher.Close(ctx) }() // the flush has told of any failure
			if *wait {
				if err := checkNotifies(ctx, c, args[0]); err != nil {
					return err
				}
			}
			if err := p.run(ctx, args[0], send); err != nil || !*wait {
				return err
			}
			return p.await(ctx)
		})
	}
	return cmd
}

func checkNotifies(ctx context.Context, c *client.Client, name string) error {
	name, _ = client.CleanName(name) // the publisher has taken it
	topics, err := c.Topics(ctx)
	if err == nil && !slices.ContainsFunc(topics, func(t client.Topic) bool {
		return t.Name == name && slices.Contains(t.Extensions, policy.NotifyDelivery)
	}) {
		return cli.Usage("the topic %q does not run %s, so --wait would never end", name, policy.NotifyDelivery)
	}
	return err
}

func (p *publication) run(ctx context.Context, topic string, send func(context.Context) error) error {
	// A read of stdin cannot be interrupted, so it is left behind.
	sent := make(chan error, 1)
	go func() { sent <- send(ctx) }()
	var err error
	select {
	case err = <-sent:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if flushErr := p.publisher.Flush(ctx); flushErr != nil {
		return fmt.Errorf("%w\n%d events are published, and later ones may or may not be", flushErr, p.publisher.Published())
	}
	count := p.publisher.Published()
	switch {
	case err != nil && count > 0:
		return fmt.Errorf("%w\nthe %d events before it are published", err, count)
	case err != nil:
		return err
	case p.json:
		type published struct {
			Topic  string `json:"topic"`
			Events uint64 `json:"events"`
		}
		return report(p.app, each(published{topic, count}), "", nil)
	case count == 1:
		say("published 1 event on %s", topic)
	default:
		say("published %d events on %s", count, topic)
	}
	return nil
}

// sendLines takes LF or CRLF, and passes over a byte order mark and empty lines.
func (p *publication) sendLines(ctx context.Context) error {
	in := bufio.NewScanner(os.Stdin)
	in.Buffer(make([]byte, 64<<10), client.MaxEvent+len("\ufeff\r\n"))
	number := 1
	for ; in.Scan(); number++ {
		line := in.Bytes()
		if number == 1 {
			if strings.HasPrefix(in.Text(), "\xff\xfe") || strings.HasPrefix(in.Text(), "\xfe\xff") {
				return fault.New(client.ErrCorrupt, "the input is in UTF-16, whose lines cannot be told apart: save it as UTF-8")
			}
			line = []byte(strings.TrimPrefix(string(line), "\ufeff"))
		}
		if len(line) == 0 {
			continue
		}
		if _, err := p.publisher.Send(ctx, line, p.attributes); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(in.Err(), bufio.ErrTooLong) {
		return cli.Usage("line %d is over the limit of %d KiB for an event", number, client.MaxEvent>>10)
	}
	return in.Err()
}

func (p *publication) hear(d client.Delivery) {
	if best := p.delivered.Load(); best == nil || d.Last > best.Last {
		p.delivered.Store(&d)
	}
	select {
	case p.news <- struct{}{}:
	default:
	}
}

func (p *publication) await(ctx context.Context) error {
	for last := p.publisher.Published(); last > 0; {
		if d := p.delivered.Load(); d != nil && d.Last >= last {
			say("delivered to %s", d.User)
			break
		}
		select {
		case <-p.news:
		case <-ctx.Done():
			return fmt.Errorf("the events are published, but no subscriber has yet taken the last: %w", ctx.Err())
		}
	}
	return nil
}
