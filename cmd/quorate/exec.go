package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/child"
	"github.com/quorate/quorate/node/moving"
	"github.com/quorate/quorate/protocols/values"
)

// runsCode matches the variables by which loaders, shells, common interpreters and quorate
// itself find code or keys.
var runsCode = regexp.MustCompile(`^((LD|DYLD|QUORATE)_.*|PATH|HOME|SHELL|IFS|BASH_ENV|SHELLOPTS|BASHOPTS|PS4|PROMPT_COMMAND|ZDOTDIR|GCONV_PATH|GLIBC_TUNABLES|` +
	`OPENSSL_(CONF|ENGINES|MODULES)|PYTHON(PATH|HOME|STARTUP|WARNINGS|USERBASE)|PERL5?(LIB|OPT|DB)|RUBY(LIB|OPT)|NODE_(OPTIONS|PATH)|` +
	`(JAVA_TOOL|JDK_JAVA|_JAVA)_OPTIONS|CLASSPATH|GIT_(SSH|SSH_COMMAND|EXEC_PATH|ASKPASS|CONFIG.*))$`)

func (a *app) exec() *cobra.Command {
	cmd := &cobra.Command{
		Use: "exec [--env VAR=NAME]... [--env-prefix PREFIX] -- CMD...", Short: "Run a command with secrets in its environment",
		Long: `Read the objects, and then become the command, with them in its environment.
Signals reach it directly, and its exit code is the command's own. If an object
cannot be read, the command does not run. If the identity has a passphrase, the
command runs as a child instead, and its own quorate calls are not asked for it.`,
		Example: "  quorate exec --env PGPASSWORD=prod/db-password -- psql\n  quorate exec --env-prefix prod/app/ -- ./server",
	}
	single := cmd.Flags().StringArray("env", nil, "set a variable to an object's content, as in `VAR=NAME`")
	prefixes := cmd.Flags().StringArray("env-prefix", nil, "set a variable for each object under `PREFIX`; a later prefix wins, and --env over all")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != 0 || len(args) == 0 || len(*single)+len(*prefixes) == 0 {
			return cli.Usage("give --env or --env-prefix, then --, then the command; usage: %s", cmd.UseLine())
		}
		names := map[string]string{}
		for _, pair := range *single {
			variable, name, ok := strings.Cut(pair, "=")
			if _, twice := names[variable]; !ok || twice || !values.IsVariable(variable) {
				return cli.Usage("--env takes VAR=NAME, once for each VAR, which has letters, digits and _; %q is not that", variable)
			}
			names[variable] = name
		}
		// It is found first, and by this process's PATH, so that no secret is read in vain.
		program, err := exec.LookPath(args[0])
		if err != nil {
			return &child.StartError{Program: args[0], Err: err}
		}
		variables, err := a.variables(*prefixes, names)
		if err != nil {
			return err
		}
		environment, err := variables.Environment(os.Environ())
		if err != nil {
			return err
		}
		if a.opened != nil {
			err = a.runLending(args, variables)
		} else {
			err = &child.StartError{Program: args[0], Err: syscall.Exec(program, args, environment)}
		}
		if errors.Is(err, syscall.E2BIG) {
			return cli.Usage("the values are over this system's limit for an environment; pass the large ones in files, with `quorate get -o`")
		}
		return err
	}
	return cmd
}

// runLending runs the command as a child, since a loan of the identity ends with this process.
func (a *app) runLending(args []string, variables values.Set) error {
	added, err := variables.Environment(nil)
	if err != nil {
		return err
	}
	signals, stop := child.Notify()
	defer stop()
	endLoan, err := a.lendIdentity()
	if err != nil {
		return err
	}
	defer endLoan()
	code, err := child.Command{Args: args, Env: added, Signals: signals}.Run()
	return cmp.Or[error](err, cli.Exit(code))
}

func (a *app) variables(prefixes []string, names map[string]string) (values.Set, error) {
	all := values.Set{}
	return all, a.withMover(func(ctx context.Context, m moving.Mover) error {
		for _, prefix := range prefixes {
			set, err := m.Export(ctx, prefix)
			if err == nil {
				set, err = set.Variables()
			}
			if err != nil {
				return err
			}
			for _, variable := range slices.Sorted(maps.Keys(set)) {
				if _, named := names[variable]; !named && runsCode.MatchString(variable) {
					return cli.Usage("an object under %q would set $%s, with which whoever may write there could run code as you; if you mean it, name it with --env %[2]s=NAME", prefix, variable)
				}
			}
			maps.Copy(all, set)
		}
		set, err := m.Read(ctx, names)
		maps.Copy(all, set)
		return err
	})
}
