package main

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/home"
)

var errNoTerminal = errors.New("there is no terminal")

// ask reads a line from the terminal, with no echo. Stdin and stdout are left to the data.
func (a *app) ask(prompt string) (string, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return "", errNoTerminal
	}
	defer func() { _ = tty.Close() }()
	signals, stop := child.Notify()
	defer stop()
	before, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(tty.Fd()), before) }()

	var line string
	var late <-chan time.Time
	if a.timeout > 0 {
		late = time.After(a.timeout)
	}
	read := make(chan error, 1)
	go func() { // if it is left waiting, the process is about to exit
		var err error
		line, err = term.NewTerminal(tty, "").ReadPassword(cli.Printable(prompt))
		read <- err
	}()
	select {
	case sig := <-signals:
		return "", cli.Exit(child.SignalCode(sig))
	case <-late:
		return "", errors.New("no passphrase was typed within the --timeout")
	case err := <-read:
		if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D
			return "", cli.Exit(child.SignalCode(syscall.SIGINT))
		}
		return line, err
	}
}

// openIdentity opens a protected identity, once for the process and for all that it starts.
func (a *app) openIdentity(file home.Protected) (key receipt.Key, err error) {
	if a.opened != nil && a.opened.File == file.Digest() {
		return a.opened.Key, nil
	}
	key, lent := child.Borrow(file.Digest())
	if !lent {
		key, err = a.askToOpen(file)
	}
	if err == nil {
		a.opened = &child.Loan{File: file.Digest(), Key: key}
	}
	return key, err
}

func (a *app) askToOpen(file home.Protected) (receipt.Key, error) {
	if os.Getenv(home.PassphraseVariable) != "" {
		return file.OpenFromEnvironment()
	}
	passphrase, err := a.ask("Passphrase for " + file.Path + ": ")
	if errors.Is(err, errNoTerminal) {
		return file.OpenFromEnvironment() // which says what to set
	} else if err != nil {
		return receipt.Key{}, err
	}
	return file.Open(passphrase)
}

// lendIdentity spares the commands that this one starts the passphrase, until stop is called.
func (a *app) lendIdentity() (stop func(), err error) {
	if a.opened == nil {
		return func() {}, nil
	}
	return a.opened.Lend()
}

func (a *app) passphrase() *cobra.Command {
	set := &cobra.Command{
		Use: "set [--from FILE]", Short: "Set or change the passphrase", Args: cli.Args(0, 0),
		Example: "  quorate passphrase set\n  " + home.PassphraseVariable + "=old.txt quorate passphrase set --from new.txt",
	}
	from := set.Flags().String("from", "", "`FILE` with the new passphrase (default: ask on the terminal)")
	set.RunE = func(*cobra.Command, []string) error {
		return a.saveIdentity("the identity has its new passphrase. Copies made before are as they were", func() (string, error) { return a.newPassphrase(*from) })
	}
	return cli.Group("passphrase", "Protect this home's identity with a passphrase", set, &cobra.Command{
		Use: "rm", Short: "Remove the passphrase", Args: cli.Args(0, 0), Example: "  quorate passphrase rm",
		RunE: func(*cobra.Command, []string) error {
			return a.saveIdentity("the identity has no passphrase now", func() (string, error) { return "", nil })
		},
	})
}

func (a *app) newPassphrase(file string) (string, error) {
	if file != "" {
		return home.ReadPassphrase(file)
	}
	passphrase, err := a.ask("New passphrase: ")
	switch {
	case errors.Is(err, errNoTerminal):
		return "", cli.Usage("there is no terminal to ask on: pass --from FILE with the new passphrase")
	case err != nil:
		return "", err
	case passphrase == "":
		return "", cli.Usage("the passphrase is empty, so nothing was changed; to have none, run `quorate passphrase rm`")
	}
	again, err := a.ask("The same again: ")
	if err == nil && again != passphrase {
		err = cli.Usage("the two passphrases differ, so nothing was changed")
	}
	return passphrase, err
}

func (a *app) saveIdentity(done string, choose func() (string, error)) error {
	h, err := home.Find(a.home)
	if err != nil {
		return err
	}
	h.Open = a.askToOpen
	key, err := h.Identity()
	if err != nil {
		return err
	}
	passphrase, err := choose()
	if err == nil {
		err = h.SaveIdentity(key, passphrase)
	}
	if err == nil {
		say("%s", done)
	}
	return err
}
