package policy_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/protocols/policy"
)

// sample is the policy on the slides.
const sample = `<Extension add_hash>
provide pubsub.ext.hash
deny pubsub.ext.hash
deny pubsub.ext.encrypted
</Extension>
`

func section(name string, lines ...string) string {
	return "<Extension " + name + ">\n" + strings.Join(append(lines, "</Extension>\n"), "\n")
}

func check(topic, system string) (*policy.Plan, policy.Problems) {
	plan, problems := policy.Check(policy.Source{File: "topic", Text: topic}, policy.Source{File: "system", Text: system})
	return plan, slices.DeleteFunc(problems, func(p policy.Problem) bool { return p.Severity == policy.Note })
}

// summary is the severity and class of each problem, and where its rules are.
func summary(problems policy.Problems) (lines []string) {
	for _, p := range problems {
		line := fmt.Sprintf("%s %d", p.Severity, p.Class)
		for _, r := range p.Rules {
			line += fmt.Sprintf(" %s:%d", r.File, r.Line)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestOutcomes(t *testing.T) {
	const x = " pubsub.ext.x"
	for _, c := range []struct {
		name, topic, system string
		want                []string
	}{
		{"the default", "", "", nil},
		{"the slides' sample", sample, "", nil},
		{"the slides' scenario", sample + section("log_hash") + section("encryption") + section("decryption"), "", nil},
		{"show against deny", sample, "show pubsub.ext.hash", []string{"error 1 topic:3 system:1"}},
		{"an override settles it", sample, "show pubsub.ext.hash\n" + section("add_hash", "override deny pubsub.ext.hash"), nil},
		{"log_hash alone", section("log_hash", "require pubsub.ext.hash"), "", []string{"error 2 topic:2"}},
		{"log_hash before its provider", section("log_hash", "require pubsub.ext.hash") + sample, "", []string{"error 2 topic:2 topic:5"}},
		{"encryption before add_hash", section("encryption", "provide pubsub.ext.encrypted") + sample, "", []string{"error 2 topic:7 topic:2"}},
		{"require after write", section("a", "write"+x) + section("b", "require"+x), "", []string{"deferred 3 topic:5 topic:2"}},
		{"a check settles those after it", section("a", "write"+x) + section("b", "require"+x) + section("c", "deny"+x), "", []string{"deferred 3 topic:5 topic:2", "error 2 topic:8 topic:5"}},
		{"branches that join", section("a", "provide"+x) + section("d", "require"+x) + "order a -> b, c -> d", "", nil},
		{"branches that race", section("b", "provide"+x) + section("c", "require"+x) + "order a -> b, c", "", []string{"deferred 3 topic:5 topic:2"}},
		{"decryption goes without saying", section("a", "at subscriber", "deny pubsub.ext.encrypted") + section("encryption"), "", nil},
		{"a cycle", "order a -> b -> c\norder c -> a", "", []string{"error 2 topic:2 topic:1"}},
		{"an order of the system's", "order encryption", "order add_hash -> encryption", nil},
		{"a node's block stays there", section("a", "at nodes", "provide"+x) + section("b", "at subscriber", "require"+x), "", []string{"error 2 topic:7 topic:3"}},
		{"a built-in is moved", section("decryption", "at nodes") + section("encryption"), "", []string{"error 1 topic:2 built-in decryption:0", "error 2 built-in decryption:0 built-in encryption:0"}},
		{"encryption is crippled", "order encryption", section("encryption", "nowrite body"), []string{"warning 1 system:2 built-in encryption:0", "error 1 system:2 built-in encryption:0"}},
		{"a body changes before its hash", section("a", "modify body") + "order a -> add_hash -> encryption -> check_hash", "", nil},
		{"a body changes after its hash", section("a", "modify body") + "order add_hash -> a -> encryption -> check_hash", "", []string{"deferred 3 topic:2 built-in check_hash:0"}},
		{"a body changes before its check", section("a", "at subscriber", "modify body") + "order add_hash -> a -> check_hash", "", []string{"deferred 3 topic:3 built-in check_hash:0"}},
		{"a body changes after its check", section("a", "at subscriber", "modify body") + "order add_hash -> check_hash -> a", "", nil},
		{"a body changes once it is encrypted", section("encryption") + section("a", "modify body"), "", []string{"warning 2 topic:4 built-in encryption:0"}},
		{"every bad line", "<Extension a>\nshwo" + x + "\nshow hash\nat home\n<Extension b>\n</Extension>\n</Extension>", "", []string{"error 0 topic:1", "error 0 topic:2", "error 0 topic:3", "error 0 topic:4", "error 0 topic:7"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan, problems := check(c.topic, c.system)
			if got := summary(problems); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(c.want))) {
				t.Errorf("got %q, want %q:\n%s", got, c.want, problems)
			}
			if (plan == nil) != (len(problems.Errors()) > 0) || slices.ContainsFunc(problems, func(p policy.Problem) bool { return p.Fix == "" || p.Line == 0 }) {
				t.Errorf("the plan is %v with:\n%s", plan, problems)
			}
		})
	}
}

func TestLeastPrivilege(t *testing.T) {
	for _, c := range []struct {
		topic, system string
		want          policy.Permission
		warnings      int
	}{
		{"write", "provide", policy.Permission{Write: policy.Provide}, 1},
		{"provide", "nowrite", policy.Permission{}, 1},
		{"show", "hide", policy.Permission{}, 1},
		{"deny", "hide", policy.Permission{Needs: policy.Absent}, 1},
		{"show", "write", policy.Permission{Read: true, Write: policy.Write}, 0},
		{"hide", "override show", policy.Permission{Read: true}, 0},
		{"override write", "override nowrite", policy.Permission{}, 0},
	} {
		plan, problems := check(section("a", c.topic+" pubsub.ext.x"), c.system+" pubsub.ext.x")
		if plan == nil || plan.Steps[0].Blocks["pubsub.ext.x"] != c.want || len(problems) != c.warnings {
			t.Errorf("%s with %s gives %+v:\n%s", c.topic, c.system, plan, problems)
		}
	}
}

func TestSpellingMakesNoDifference(t *testing.T) {
	want, _ := check(sample, "")
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		strings.ToUpper(sample),
		"# the slides\n\n" + strings.ReplaceAll(sample, "\n", " ; # why\n\n\t"),
		strings.TrimSpace(sample),
	} {
		if got, problems := check(text, ""); !reflect.DeepEqual(got, want) || len(problems) > 0 {
			t.Errorf("%q gives %+v:\n%s", text, got, problems)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(sample+"order add_hash -> a, b -> encryption", "override show pubsub.ext.hash")
	f.Add(section("a", "at nodes", "write pubsub.ext.x")+section("b", "require pubsub.ext.x"), "order b -> c")
	f.Fuzz(func(t *testing.T, topic, system string) {
		if plan, problems := check(topic, system); (plan == nil) != (len(problems.Errors()) > 0) {
			t.Errorf("the plan is %v with:\n%s", plan, problems)
		}
	})
}
