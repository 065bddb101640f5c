package e2e

import (
	"path/filepath"
	"testing"
)

func TestREADMEStartsASwarm(t *testing.T) {
	t.Parallel()
	check(t, watchCommands())
	home := t.TempDir()
	dir := filepath.Join(home, "quorate-net")
	ifAbandoned(t, `"$1" down "$2"`, filepath.Join(bin, "quorate-testnet"), dir)
	t.Cleanup(func() { testnetCommand(t).run("down", dir) })
	actor{t: t}.with("HOME="+home).follows("../README.md", home)
}

func TestVersionFlag(t *testing.T) {
	t.Parallel()
	check(t, watchCommands())
	a := at(t, t.TempDir())
	release := a.line("version")
	a.ok("--version").prints("quorate " + release + "\n")
	testnetCommand(t).ok("--version").prints("quorate-testnet " + release + "\n")
	a.fails(2, "gte", "name", "--version", "1").says("unknown command")
}

// The tour itself is given by .ci/run, from the checkout and from the package.
func TestTourNamesWhatItLacks(t *testing.T) {
	t.Parallel()
	check(t, watchCommands())
	testnetCommand(t).with("PATH="+bin).fails(1, "tour").says("needs bash")
	alone := filepath.Join(t.TempDir(), "quorate-testnet")
	a := actor{t: t}.using("sh")
	a.fails(1, "-ec", `cp "$0" "$1"; "$1" tour`, filepath.Join(bin, "quorate-testnet"), alone).says("must lie beside")
}
