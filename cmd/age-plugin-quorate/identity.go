package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"filippo.io/age"
	"filippo.io/age/plugin"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/agefile"
)

// maxNames bounds the requests that a stranger's file can make in the user's name.
const maxNames = 64

// identity is no secret. It points to a home, which the environment overrides.
type identity struct {
	ui   *plugin.Plugin
	home string
}

func (i identity) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	var capsules []*threshold.Capsule
	for _, s := range stanzas {
		if s.Type != agefile.Plugin {
			continue
		}
		capsule, err := threshold.ParseCapsule(s.Body)
		if err != nil || len(s.Args) > 0 {
			return nil, errors.New("the file's header is damaged, or from a later release: then upgrade quorate and age-plugin-quorate")
		}
		capsules = append(capsules, capsule)
	}
	switch {
	case len(capsules) == 0:
		return nil, age.ErrIncorrectIdentity
	case len(capsules) > maxNames:
		return nil, fmt.Errorf("the file has %d Quorate recipients, and the limit is %d", len(capsules), maxNames)
	}
	key, err := i.open(context.Background(), capsules)
	switch {
	case errors.Is(err, agefile.ErrOtherSwarm): // age goes on to its next identity
		i.tell(err.Error())
		return nil, age.ErrIncorrectIdentity
	case err != nil:
		return nil, errors.New(cli.Printable(err.Error()))
	}
	return key, nil
}

// open tries the capsules in turn, since the user may read only some of their names.
func (i identity) open(ctx context.Context, capsules []*threshold.Capsule) ([]byte, error) {
	// Age starts a plugin in the temporary folder, where any user could have put such a file.
	for _, variable := range []string{home.DirVariable, home.IdentityVariable, home.PassphraseVariable} {
		if path := os.Getenv(variable); path != "" && !filepath.IsAbs(path) {
			return nil, fmt.Errorf("%s is %q, and age runs its plugins in another folder: set it to an absolute path", variable, path)
		}
	}
	options := client.Options{OpenIdentity: i.openIdentity, OnWarning: func(text string) { i.tell("warning: " + text) }}
	if os.Getenv(home.DirVariable) == "" && os.Getenv(home.IdentityVariable) == "" {
		options.Home = i.home
	}
	c, err := client.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	var refused error
	for _, capsule := range capsules {
		switch key, err := c.OpenAgeFile(ctx, capsule); {
		case errors.Is(err, agefile.ErrOtherSwarm):
		case errors.Is(err, client.ErrDenied), errors.Is(err, client.ErrCorrupt):
			refused = cmp.Or(refused, err)
		default:
			return key, err
		}
	}
	return nil, cmp.Or(refused, agefile.ErrOtherSwarm)
}

// tell shows a message, if age has a way to.
func (i identity) tell(text string) { _ = i.ui.DisplayMessage(cli.Printable(text)) }

func (i identity) openIdentity(file home.Protected) (receipt.Key, error) {
	if key, lent := child.Borrow(file.Digest()); lent {
		return key, nil
	}
	if os.Getenv(home.PassphraseVariable) == "" {
		if passphrase, err := i.ui.RequestValue(cli.Printable("Passphrase for "+file.Path+":"), true); err == nil {
			return file.Open(passphrase)
		}
	}
	return file.OpenFromEnvironment() // which says what to set, if it is not
}
