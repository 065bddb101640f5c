package sim

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/quorate/quorate/testnet/internal/plant"
)

type plantedBug struct{ name, file, right, wrong, caught string }

var plantedBugs = []plantedBug{
	{
		"a quorum one too small", "quorum/set.go",
		"return (s.Len() + s.F() + 2) / 2", "return (s.Len() + s.F()) / 2", "G[1345]",
	},
	{
		"no Cancel", "lock/grant.go",
		"t.host.Cancel(&holder.Party, &wire.Cancel{Grant: holder.grant.Serial})", "", "G[24]",
	},
	{
		"a lease counted from the reply", "lock/attempt.go",
		"a.granted(p, &Vote{", "for i := range a.rounds { a.rounds[i].at = now }; a.granted(p, &Vote{", "G[14]",
	},
	{
		"no quiet period after a lossy restart", "lock/restore.go",
		"quiet = max(how.Quiet, milliseconds(how.Lost.GetLeaseMs()))", "quiet = how.Quiet", "G[1345]",
	},
	{
		"no settling", "caller/head.go",
		"if err == nil && head.Chosen {", "if err == nil && (head.Chosen || h.versionOf(head.Mark).complete(c) == nil) {", "G5",
	},
	{
		"an input that is not journaled", "access/force.go",
		"c.note(wire.Note_FORCED)", "", "G9",
	},
	{
		"a rank taken as the highest stamp", "quorum/quorum.go",
		"kthLargest(values, s.Old, s.Old.F()+1)", "kthLargest(values, s.Old, 1)", "G[23]",
	},
}

// These show only when the members change.
var plantedChangeBugs = []plantedBug{
	{
		"no wait for leases", "access/inherit.go",
		"now.Mono.Milliseconds() < leases[g.Serial]", "false", "G[1345]",
	},
	{
		"no fence floor inherited", "handover/locks.go",
		"counters[c.quorums().Old.Q()-1]", "0", "G[35]",
	},
	{
		"no durable hold inherited", "access/inherit.go",
		"holds.Durable = append(holds.Durable, reply)", "", "G[1345]",
	},
	{
		"a client that counts only the old quorum", "caller/caller.go",
		"r.Term(), r.Quorums(), r.Sharing()", "r.Term(), quorum.Of(r.Quorums().Old), r.Sharing()", "G[1-5]",
	},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for i, bug := range slices.Concat(plantedBugs, plantedChangeBugs) {
		t.Run(bug.name, func(t *testing.T) {
			overlay := plant.Bug(t, filepath.Join("..", "..", "protocols", bug.file), bug.right, bug.wrong)
			out, _ := exec.Command("go", "test", "-vet=off", overlay, "-run", "^TestSeeds$", ".", "-seeds", "10000", "-lines", "1",
				"-changes="+strconv.FormatBool(i >= len(plantedBugs))).CombinedOutput()
			found := regexp.MustCompile(`seed \d+ violates ` + bug.caught + `.*`).Find(out)
			if found == nil {
				t.Fatalf("no seed violates %s:\n%s", bug.caught, out)
			}
			t.Logf("%s", found)
		})
	}
}
