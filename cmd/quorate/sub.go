package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
)

func (a *app) sub() *cobra.Command {
	cmd := &cobra.Command{
		Use: "sub TOPIC", Short: "Print each event's body and a newline, from where you last stopped", Args: cli.Args(1, 1),
		Long: `Print the body of each event, and then a newline.

The first time, it starts with the events that are published from now on. After that it
resumes where it stopped. Each --name and each set of --where has a place of its own.`,
		Example: "  quorate sub hospital/results --where ward=7\n  quorate sub hospital/results --from-start --count 10 --json\n  quorate sub hospital/results -o results.log",
	}
	flags := cmd.Flags()
	where := flags.StringArray("where", nil, "take only events with the attribute `KEY=VALUE`")
	fromStart := flags.Bool("from-start", false, "start with the oldest event that is retained")
	fromNow := flags.Bool("from-now", false, "pass over all that was published before")
	count := flags.Uint64("count", 0, "stop after `N` events")
	name := flags.String("name", "", "keep the place under `NAME`, apart from other subscribers in this home")
	file := flags.StringP("output", "o", "", "append to `FILE`, with each event exactly once through any crash")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		options := client.SubscribeOptions{Name: cmp.Or(*name, "default")}
		switch {
		case *fromStart && *fromNow:
			return cli.Usage("choose one of --from-start and --from-now")
		case flags.Changed("count") && *count == 0:
			return cli.Usage("--count must be more than zero; leave it out to go on for good")
		case *file != "" && *name != "":
			return cli.Usage("--output keeps its place beside the file, so it takes no --name")
		case *fromStart:
			options.Start = client.FromStart
		case *fromNow:
			options.Start = client.FromNow
		}
		if options.Where, err = pairs("where", *where); err != nil {
			return err
		}
		p := &printer{json: a.json, out: bufio.NewWriterSize(os.Stdout, 64<<10), terminal: term.IsTerminal(int(os.Stdout.Fd()))}
		if *file != "" && *file != "-" {
			if p.log, err = client.OpenEventLog(*file); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, p.log.Close()) }()
			p.out.Reset(p.log)
			p.terminal, options.Name, options.Cursor = false, "", p.log.Cursor()
		}
		return a.withClient(func(ctx context.Context, c *client.Client) (err error) {
			p.subscription, err = c.Subscribe(ctx, args[0], options)
			if *name == "" && errors.Is(err, client.ErrNoCursor) {
				say("warning: this subscriber will not resume where it stops: %v", err)
				options.Name = ""
				p.subscription, err = c.Subscribe(ctx, args[0], options)
			}
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, p.subscription.Close()) }()
			if err := p.commit(); err != nil {
				return err
			}
			say("subscribed to %s", args[0])
			return p.run(ctx, *count)
		})
	}
	return cmd
}

// printer writes a subscription's events, and commits only what it has written.
type printer struct {
	subscription   *client.Subscription
	out            *bufio.Writer
	log            *client.EventLog // nil for stdout
	json, terminal bool
}

func (p *printer) run(ctx context.Context, count uint64) error {
	var printed uint64
	var failure error
	for away := false; failure == nil && (count == 0 || printed < count); {
		e, err := p.subscription.Next(ctx)
		gap, isGap := errors.AsType[*client.Gap](err)
		switch {
		case err == nil:
			printed, away, failure = printed+1, false, p.print(e)
		case isGap:
			failure = p.printGap(gap)
		case errors.Is(err, client.ErrNoQuorum) && ctx.Err() == nil:
			if !away {
				say("warning: still trying: %v", err)
			}
			away = true
			continue
		default:
			failure = err
		}
		if failure == nil && !p.subscription.Ready() && printed != count {
			failure = cmp.Or(p.commit(), ctx.Err())
		}
	}
	if errors.Is(failure, context.DeadlineExceeded) && !errors.Is(failure, client.ErrNoQuorum) {
		if failure = nil; count > 0 {
			failure = fmt.Errorf("the time was up after %d of %d events", printed, count)
		}
	}
	return cmp.Or(p.commit(), failure)
}

func (p *printer) commit() error {
	err := p.out.Flush()
	if err == nil && p.log != nil {
		err = p.log.Commit(p.subscription.Cursor())
	}
	if err != nil {
		return err
	}
	return p.subscription.Commit()
}

func (p *printer) print(e client.Event) error {
	if p.json {
		return p.printJSON(e)
	}
	if p.terminal {
		lines := strings.Split(string(e.Body), "\n")
		for i, line := range lines {
			lines[i] = cli.Printable(line)
		}
		e.Body = []byte(strings.Join(lines, "\n"))
	}
	_, _ = p.out.Write(e.Body) // a failure shows again below
	return p.out.WriteByte('\n')
}

func (p *printer) encoder() *json.Encoder {
	var out io.Writer = p.out
	if p.terminal {
		out = inertJSON{out}
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// inertJSON takes whole lines of JSON, and escapes what that format lets act on a terminal.
type inertJSON struct{ io.Writer }

func (w inertJSON) Write(line []byte) (int, error) {
	var escaped []byte
	for _, r := range string(line) {
		if r == '\n' || strconv.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	_, err := w.Writer.Write(escaped)
	return len(line), err
}

func (p *printer) printJSON(e client.Event) error {
	line := struct {
		Topic      string            `json:"topic"`
		Sender     string            `json:"sender"`
		To         string            `json:"to,omitempty"`
		Stream     string            `json:"stream"`
		Seq        uint64            `json:"seq"`
		Time       time.Time         `json:"time"`
		Attributes map[string]string `json:"attributes,omitempty"`
		Body       *string           `json:"body,omitempty"`
		Binary     []byte            `json:"body_base64,omitempty"`
		Blocks     map[string][]byte `json:"blocks,omitempty"`
		Hash       string            `json:"hash,omitempty"`
		Salt       string            `json:"salt,omitempty"`
		Logged     string            `json:"logged,omitempty"`
	}{
		e.Topic, e.Sender, e.Recipient, e.Stream, e.Seq, e.Time, e.Attributes, nil, e.Body, e.Blocks,
		hex.EncodeToString(e.Hash), hex.EncodeToString(e.Salt), hex.EncodeToString(e.Logged),
	}
	if utf8.Valid(e.Body) {
		line.Body, line.Binary = new(string(e.Body)), nil
	}
	return p.encoder().Encode(line)
}

func (p *printer) printGap(g *client.Gap) error {
	if say("warning: %v", g); !p.json {
		return nil
	}
	return p.encoder().Encode(struct {
		Gap    string    `json:"gap"`
		Sender string    `json:"sender,omitempty"`
		Stream string    `json:"stream,omitempty"`
		First  uint64    `json:"first,omitempty"`
		Last   uint64    `json:"last,omitempty"`
		Time   time.Time `json:"time"`
	}{g.Reason, g.Sender, g.Stream, g.First, g.Last, g.Time})
}
