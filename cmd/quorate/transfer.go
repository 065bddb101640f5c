package main

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
)

// transfer is [app.withClient] for a command that moves content. Moving is not waiting, so
// the timeout bounds only a stall, and what f runs under [app.waiting].
func (a *app) transfer(f func(context.Context, *client.Client) error) error {
	cli.Relax()
	signals, stop := child.Notify()
	defer stop()
	return cli.Interruptible(signals, func(ctx context.Context) error {
		opening, cancel := a.waiting(ctx)
		defer cancel()
		c, err := client.Open(opening, a.options())
		if err != nil {
			return err
		}
		return errors.Join(f(ctx, c), c.Close())
	})
}

// openContent returns a file or, for a dash, stdin, with its size if that is known. It refuses
// one that is too large for an object before anything is read.
func openContent(path string) (in *os.File, size int64, err error) {
	if in = os.Stdin; path != "-" {
		if in, err = os.Open(path); err != nil {
			return nil, 0, err
		}
	} else if term.IsTerminal(int(in.Fd())) {
		say("reading the content from the terminal; end it with Ctrl-D")
	}
	if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	if err := client.CheckLength(size); err != nil {
		return nil, 0, errors.Join(err, in.Close())
	}
	return in, size, nil
}

// upload is [client.Client.Upload] with a progress bar.
func upload(ctx context.Context, c *client.Client, name string, in io.Reader, size int64) (content client.Content, err error) {
	bar := &largeProgress{what: "uploading", total: size}
	var uploaded client.Content
	err = abandonable(ctx, func() (err error) {
		defer bar.done()
		uploaded, err = c.Upload(ctx, name, io.TeeReader(in, bar))
		return err
	})
	if err != nil {
		return content, err
	}
	return uploaded, nil
}

// download writes the content of an object that was located, with a progress bar.
func download(ctx context.Context, c *client.Client, o client.Object, w io.Writer) error {
	return abandonable(ctx, func() error {
		r := c.Read(ctx, o)
		defer func() { _ = r.Close() }()
		if f, ok := w.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
			bar := &largeProgress{what: "downloading", total: r.Size()}
			defer bar.done()
			w = io.MultiWriter(w, bar)
		}
		_, err := io.Copy(w, r)
		return err
	})
}

// abandonable returns when f does, or when ctx ends: nothing interrupts a pipe that is stuck.
func abandonable(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// largeProgress is a bar that appears once the content has proved to be large.
type largeProgress struct {
	what         string
	total, count int64
	progress
}

func (p *largeProgress) Write(data []byte) (int, error) {
	if p.count += int64(len(data)); p.count > client.MaxSmall {
		if p.bar == nil {
			p.progress = newProgress(p.what, p.total)
		}
		_ = p.bar.Set64(p.count) // a file that grows only overruns the bar
	}
	return len(data), nil
}

func (p *largeProgress) done() {
	if p.bar != nil {
		p.progress.done()
	}
}
