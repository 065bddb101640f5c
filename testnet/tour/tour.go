// Package tour holds the guided tour, so that the binaries can give it without a checkout.
package tour

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

//go:embed tour.sh
var script string

// Exec replaces this process with the tour of the binaries in dir. It returns only if that cannot start.
func Exec(dir string) error {
	if _, err := exec.LookPath(filepath.Join(dir, "quorate")); err != nil {
		return fmt.Errorf("quorate must lie beside quorate-testnet: %w", err)
	}
	bash, err := exec.LookPath("bash")
	if err != nil {
		return fmt.Errorf("the tour needs bash: %w", err)
	}
	return fmt.Errorf("run %s: %w", bash, syscall.Exec(bash, []string{"bash", "-c", script, "tour", dir}, os.Environ()))
}
