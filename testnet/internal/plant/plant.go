// Package plant puts a bug into a copy of one production file, which the go command then
// builds in its place. So the product has no switch that turns a bug on.
package plant

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Bug returns the flag of the go command under which a file says wrong in the place of right.
func Bug(t *testing.T, file, right, wrong string) string {
	t.Helper()
	original, err := filepath.Abs(file)
	source, readErr := os.ReadFile(original)
	if count := strings.Count(string(source), right); count != 1 {
		t.Fatalf("%s has %q %d times, want once: %v", file, right, count, errors.Join(err, readErr))
	}
	dir := t.TempDir()
	planted, overlay := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: planted}})
	if err := errors.Join(err, os.WriteFile(planted, []byte(strings.Replace(string(source), right, wrong, 1)), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		t.Fatal(err)
	}
	return "-overlay=" + overlay
}
