//go:build !linux

package cli

// Relax does nothing here.
func Relax() {}
