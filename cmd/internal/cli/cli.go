// Package cli is what the commands share: exit codes, signals and usage errors.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/version"
	"github.com/quorate/quorate/protocols/fault"
)

// Exit is an exit code that needs no message.
type Exit int

func (e Exit) Error() string { return "exit status " + strconv.Itoa(int(e)) }

// codes is in order of precedence, since an error can be of several kinds.
var codes = []struct {
	kind error
	code int
}{
	{fault.ErrLockLost, 74}, {fault.ErrDenied, 77}, {fault.ErrInvalid, 2}, {fault.ErrCorrupt, 65}, {fault.ErrNotFound, 66},
	{fault.ErrNoQuorum, 69}, {fault.ErrConflict, 73}, {fault.ErrBusy, 75},
}

func exitCode(err error) int {
	if start, ok := errors.AsType[*child.StartError](err); ok {
		return start.ExitCode()
	}
	for _, c := range codes {
		if errors.Is(err, c.kind) {
			return c.code
		}
	}
	return 1
}

// Usage returns an error that exits with 2.
func Usage(format string, args ...any) error { return fault.New(fault.ErrInvalid, format, args...) }

// Args checks the number of a command's arguments. A negative most is no limit.
func Args(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return Usage("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// Group returns a command that only has others under it. Its example is that of the first.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, Example: commands[0].Example, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(os.Stderr)
				_ = cmd.Help()
				return Exit(2)
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return Usage("unknown command %q; did you mean `%s %s`?", args[0], cmd.CommandPath(), similar[0])
			}
			return Usage("unknown command %q; see `%s --help`", args[0], cmd.CommandPath())
		},
	}
	group.AddCommand(commands...)
	return group
}

// Main runs a command line, and exits.
func Main(root *cobra.Command) {
	// Cobra's own flag would also answer `quorate gte NAME --version 1`, with exit code 0.
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Println(root.Name(), version.String())
		return
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return Usage("%v; see `%s --help`", err, cmd.CommandPath()) })
	addCompletion(root)
	err := root.Execute()
	if exit, ok := errors.AsType[Exit](err); ok {
		os.Exit(int(exit))
	} else if err != nil {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), Printable(strings.TrimSuffix(line, "\n")))
		}
		os.Exit(exitCode(err))
	}
}

// Printable escapes whatever in text could act on a terminal.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) || r == '\u200c' || r == '\u200d' { // joiners are part of many scripts
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Interruptible runs f with a context that a signal ends. The exit code is then
// that of the signal. Later signals stay on the channel.
func Interruptible(signals <-chan os.Signal, f func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	caught := make(chan os.Signal, 1)
	go func() {
		defer close(caught)
		select {
		case sig := <-signals:
			caught <- sig
			cancel()
		case <-ctx.Done():
		}
	}()
	err := f(ctx)
	cancel()
	if sig := <-caught; sig != nil && (err == nil || errors.Is(err, context.Canceled)) {
		return Exit(child.SignalCode(sig))
	}
	return err
}
