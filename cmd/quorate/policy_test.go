package main

import "testing"

func TestAPolicyCannotActOnATerminal(t *testing.T) {
	got := printableLines("# \x1b[2J\rgone\r\n\tshow body\n")
	if want := "# \\x1b[2J\\rgone\n    show body\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
