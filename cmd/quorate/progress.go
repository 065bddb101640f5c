package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress is a bar on stderr that counts bytes. Off a terminal it shows nothing.
type progress struct{ bar *progressbar.ProgressBar }

// newProgress returns a bar for that many bytes or, if total is not positive, a spinner.
func newProgress(what string, total int64) progress {
	// A bar that is full clears itself, and the work may go on after the last byte.
	if total++; total <= 1 {
		total = -1
	}
	return progress{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription(what), progressbar.OptionShowBytes(true), progressbar.OptionSetWidth(20), progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())}
}

// Write counts data, so the bar can go in an [io.TeeReader] or [io.MultiWriter]. It never
// fails, even past the total.
func (p progress) Write(data []byte) (int, error) {
	_ = p.bar.Add(len(data))
	return len(data), nil
}

// above returns a writer that first clears the bar's line, for when w is the same terminal.
func (p progress) above(w io.Writer) io.Writer { return clearing{p.bar, w} }

type clearing struct {
	bar *progressbar.ProgressBar
	w   io.Writer
}

func (c clearing) Write(data []byte) (int, error) {
	_ = c.bar.Clear()
	return c.w.Write(data)
}

// describe replaces the text before the bar.
func (p progress) describe(what string) { p.bar.Describe(what) }

// done clears the bar's line.
func (p progress) done() { _ = p.bar.Finish() }
