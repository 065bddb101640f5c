package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/node/client"
)

// completionWait is all the time that the nodes get, so that no Tab key hangs a shell.
const completionWait = time.Second

// completeNames has the shell complete the first argument of the commands that take an object's name.
func (a *app) completeNames(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "put", "get", "ls", "rm", "history", "purge", "export", "lock", "locks", "unlock":
			cmd.ValidArgsFunction = a.nextSegments
		}
	}
}

// nextSegments offers the next segment of each object's name. It asks for no passphrase, and
// offers nothing rather than a part, which the shell would take for all.
func (a *app) nextSegments(cmd *cobra.Command, args []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	directive := cobra.ShellCompDirectiveNoFileComp
	ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(a.timeout, completionWait))
	defer cancel()
	c, err := client.Open(ctx, client.Options{Home: a.home, Peers: a.peers, Patience: a.timeout})
	if err != nil {
		return nil, directive
	}
	defer func() { _ = c.Close() }()
	for v, err := range c.List(ctx, typed) {
		if err != nil {
			return nil, directive
		}
		rest, matches := strings.CutPrefix(v.Name, typed)
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			rest = rest[:i+1]
		}
		if offer := typed + rest; matches && isPlainWord(offer) && (offers == nil || offers[len(offers)-1] != offer) {
			offers = append(offers, offer)
		}
	}
	if slices.ContainsFunc(offers, func(offer string) bool { return strings.HasSuffix(offer, "/") }) {
		directive |= cobra.ShellCompDirectiveNoSpace
	}
	return offers, directive
}

// isPlainWord reports whether every shell takes a name, which another user may have chosen, as it is.
func isPlainWord(name string) bool {
	return !strings.HasPrefix(name, "-") && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+@", r)
	})
}
