package drill

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/quorate/quorate/testnet/internal/plant"
)

// With this bug, all is well for every client: the audit log only leaves out reads.
func TestThePlantedBugIsCaught(t *testing.T) {
	bin := t.TempDir()
	overlay := plant.Bug(t, "../../node/query/index.go", "prefix := seriesOf(r).prefix()", `if r.Op == "read" { continue }; prefix := seriesOf(r).prefix()`)
	if out, err := exec.Command("go", "build", overlay, "-o", bin, "../../cmd/quorate", "../../cmd/quorate-testnet").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.Command(filepath.Join(bin, "quorate-testnet"), "drill", t.TempDir(), "--seed", "1", "--duration", "10s").CombinedOutput()
	if found := regexp.MustCompile(`VIOLATION: G8.*`).Find(out); err == nil || found == nil {
		t.Errorf("the drill ends with %v:\n%s", err, out)
	} else {
		t.Logf("%s", found)
	}
}
