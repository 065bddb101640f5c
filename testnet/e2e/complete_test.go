package e2e

import "testing"

func TestCompletion(t *testing.T) {
	t.Parallel()
	s := up(t)
	for _, name := range []string{"prod/db/password", "prod/db/user", "prod/key", "prod/$(id)", "other"} {
		s.alice.put(name, "x")
	}
	s.alice.ok("completion", "bash").shows("__complete")
	s.alice.ok("__complete", "hist").shows("history")
	s.alice.ok("__complete", "get", "--timeout", "1m", "prod/").prints("prod/db/\nprod/key\n:6\n")
	s.alice.ok("__complete", "rm", "--timeout", "1m", "o").prints("other\n:4\n")
	s.alice.ok("__complete", "put", "name", "").prints(":0\n")
	s.carol.ok("__complete", "get", "--timeout", "1m", "prod/").prints(":4\n")
	at(t, t.TempDir()).ok("__complete", "get", "").prints(":4\n")
	s.ctl("down")
	s.alice.ok("__complete", "get", "prod/").prints(":4\n")
}
