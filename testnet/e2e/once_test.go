package e2e

import (
	"strings"
	"syscall"
	"testing"
)

func once(name, key, script string) []string {
	return []string{"lock", name, "--once", key, "--", "sh", "-c", script}
}

func TestOnceRunsOneOfManyCallersAndRemembersThroughACrash(t *testing.T) {
	t.Parallel()
	s := up(t)
	var callers []*process
	for i := range 8 {
		callers = append(callers, []actor{s.alice, s.bob}[i%2].start(once("job", "2027-01-31", "echo ran")...))
	}
	var runs string
	for _, p := range callers {
		r := p.wait().exits(0)
		if runs += r.stdout; r.stdout == "" {
			r.says("already succeeded", "2027-01-31")
		}
	}
	if runs != "ran\n" {
		t.Errorf("the callers printed %q", runs)
	}

	for _, n := range s.nodes() {
		s.ctl("kill", n)
	}
	s.ctl("up")
	s.ctl("kill", "n1")
	s.bob.ok(once("job", "2027-01-31", "echo ran")...).prints("")
	s.bob.ok(once("job", "2027-02-01", "echo ran")...).prints("ran\n")
	s.bob.ok(once("other", "2027-01-31", "echo ran")...).prints("ran\n")
	s.bob.ok(once("job", "2027-01-31", "echo ran")...).prints("") // a later key does not replace it
	s.bob.ok("lock", "job", "--", "echo", "ran").prints("ran\n")
}

func TestOnceRecordsOnlyASuccessUnderTheHold(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.fails(3, once("job", "k", "exit 3")...)
	s.alice.fails(127, "lock", "job", "--once", "k", "--", "no-such-program")
	s.alice.hold("job", "--once", "k").signal(syscall.SIGTERM).wait().exits(143)
	cutOff := s.alice.contend("job", "--once", "k", "--ttl", "4s").enters() // its command exits with 0 on TERM
	s.bob.ok("unlock", "--force", "job")
	cutOff.wait().exits(74)
	s.bob.ok(once("job", "k", "echo ran")...).prints("ran\n")
	s.alice.ok(once("job", "k", "exit 3")...)

	// With several names, a run counts only if it is on record under each.
	s.bob.ok("lock", "job", "more", "--once", "k", "--durable", "--", "echo", "ran").prints("ran\n")
	s.bob.ok(once("more", "k", "echo ran")...).prints("")

	s.alice.fails(2, once("job", "", "echo ran")...)
	s.alice.fails(2, once("job", strings.Repeat("k", 2000), "echo ran")...)
	s.alice.fails(2, "lock", "job", "--once", "k", "--read", "--", "echo", "ran").says("exclusive")
}

func TestOnceNeedsOnlyTheLockRightAndIsNoObject(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("app/doc", "one")
	s.carol.fails(77, once("app/doc", "k", "echo ran")...)
	for _, name := range []string{"app/doc", "app/job"} {
		s.admin.ok("grant", "carol", "lock", name)
		s.carol.ok(once(name, "k", "echo ran")...).prints("ran\n")
		s.carol.ok(once(name, "k", "echo ran")...).prints("")
	}
	s.carol.fails(77, "put", "app/doc")

	s.alice.gets("app/doc", "one")
	s.alice.fails(66, "get", "app/job")
	if versions := s.alice.history("app/doc"); len(versions) != 1 {
		t.Errorf("the object has the versions %+v", versions)
	}
	for _, prefix := range []string{"", "app/"} {
		if objects := decode[version](s.alice.ok("ls", prefix, "--json")); len(objects) != 1 || objects[0].Name != "app/doc" {
			t.Errorf("ls %q shows %+v", prefix, objects)
		}
	}
	s.alice.ok("rm", "app/doc")
	s.carol.ok(once("app/doc", "k", "echo ran")...).prints("")

	want := []string{"carol lock app/job v0 ok", "carol once app/job v1 ok", "carol lock app/job v0 ok"}
	for _, e := range s.alice.audits(want, "--user", "carol", "--name", "app/job") {
		if e.Op == "once" && e.Detail != "key k" {
			t.Errorf("%q has the detail %q", e, e.Detail)
		}
	}
}
