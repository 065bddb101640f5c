package e2e

import (
	"strings"
	"testing"
)

func TestBadShareIsBypassedAndItsNodeNamed(t *testing.T) {
	t.Parallel()
	for _, liar := range []string{"n2", "n4"} {
		t.Run(liar, func(t *testing.T) {
			t.Parallel()
			s := up(t, "--cheat", liar+"=bad-share")
			accusation := "node " + liar + ` gave a false key share for "secret"`
			accusesNoOther := func(r result) {
				t.Helper()
				if strings.Count(r.stderr, "warning") != strings.Count(r.stderr, accusation) {
					t.Errorf("want no warning but about %s:\n%s", liar, r.stderr)
				}
			}
			s.alice.put("secret", "swordfish")
			for _, flags := range [][]string{nil, {"--no-lock"}, {"--version", "1"}} {
				accusesNoOther(s.bob.gets("secret", "swordfish", flags...))

				// While an honest node is frozen, the liar's share has to be tried.
				s.ctl("pause", "n1")
				get := s.bob.start(append([]string{"get", "secret", "--timeout", "1m"}, flags...)...)
				get.await(&get.stderr, accusation)
				s.ctl("resume", "n1")
				accusesNoOther(get.wait().exits(0).prints("swordfish"))
			}
		})
	}
}

func TestTooManyBadSharesFailVerificationAndPrintNothing(t *testing.T) {
	t.Parallel()
	s := up(t, "--cheat", "n2=bad-share", "--cheat", "n4=bad-share")
	s.alice.put("secret", "swordfish")
	s.bob.fails(65, "get", "secret").says("node n2 gave a false", "node n4 gave a false", "only 2 nodes gave a true key share")

	s.ctl("up", "--cheat", "n2=none")
	s.bob.gets("secret", "swordfish")
}
