package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

func TestAliceWritesBobReadsAndCarolIsDenied(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("prod/db", "swordfish\n").prints("")
	if r := s.bob.gets("prod/db", "swordfish\n"); r.stderr != "" {
		t.Errorf("a plain get says %q", r.stderr)
	}
	for right, commands := range map[string][][]string{
		"read":  {{"get", "prod/db"}, {"get", "prod/db", "--no-lock"}, {"get", "prod/db", "--version", "1"}, {"history", "prod/db"}},
		"write": {{"put", "prod/db"}, {"rm", "prod/db"}},
		"lock":  {{"lock", "prod/db", "--", "echo", "in"}},
		"audit": {{"audit", "log", "--name", "prod/db"}},
	} {
		for _, args := range commands {
			s.carol.fails(77, args...).says("carol lacks the "+right+` right on "prod/db"`, "quorate grant carol "+right)
		}
	}
	s.carol.fails(77, "ls")
	s.carol.fails(77, "get", "prod/absent") // and not 66, which would tell her what exists
	s.admin.fails(77, "get", "prod/db")
	s.alice.fails(77, "grant", "carol", "read", "*").says("only an admin")
	s.bob.gets("prod/db", "swordfish\n")
}

func TestRevocationHoldsThoughANodeWasDownForIt(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("prod/db", "swordfish")
	s.carol.fails(77, "get", "prod/db")
	s.admin.ok("grant", "carol", "read", "prod/")
	s.carol.gets("prod/db", "swordfish")
	capsule := s.stored("prod/db").Capsule.Bytes()
	if a := s.talk("carol", 3).ask(shareOf("prod/db", capsule)); !a.hasShare() {
		t.Fatalf("n4 does not know of the ticket: %v", a.Reply)
	}

	s.ctl("kill", "n4")
	s.admin.ok("revoke", "carol")
	epoch := s.admin.status().Epoch

	// With the others frozen, nobody can tell n4 what it missed. Its share is one of
	// the three that she needs, and she gets no other.
	for _, n := range []string{"n1", "n2", "n3"} {
		s.ctl("pause", n)
	}
	s.ctl("start", "n4")
	connection := home.NewKey()
	behind := s.dial(3, connection, journal.NewSender(s.roster().Notary(), s.key("carol"), connection.Public()))
	if a := behind.ask(shareOf("prod/db", capsule)); !a.hasShare() {
		t.Fatalf("n4 was to have missed the revocation, and answers %v", a.Reply)
	}
	s.ctl("resume", "n2")
	s.ctl("resume", "n3")
	s.carol.fails(77, "get", "prod/db").says(`lacks the read right on "prod/db"`)
	s.carol.fails(77, "get", "prod/db", "--no-lock")
	s.carol.fails(77, "get", "prod/db", "--version", "1")

	// Gossip alone brings n4 up to date: the test sends it no roster.
	eventually(t, "n4 denies her too", func() bool {
		return behind.ask(shareOf("prod/db", capsule)).GetRefusal().GetCause() == wire.Refusal_DENIED
	})
	s.bob.gets("prod/db", "swordfish")
	if n4 := s.admin.status().Nodes[3]; n4.Epoch != epoch {
		t.Errorf("n4 is at epoch %d, want %d", n4.Epoch, epoch)
	}
}

func TestTicketCoversOnlyItsRightsAndScope(t *testing.T) {
	t.Parallel()
	s := up(t)
	for _, name := range []string{"app", "app/a", "app/deep/b", "apple", "key", "key/sub"} {
		s.alice.put(name, name)
	}
	s.admin.ok("grant", "carol", "read", "app/")
	s.admin.ok("grant", "carol", "read", "key")
	s.admin.ok("grant", "carol", "write", "drop/")
	for _, name := range []string{"app/a", "app/deep/b", "key"} {
		s.carol.gets(name, name)
		s.carol.fails(77, "put", name)
	}
	s.carol.put("drop/note", "for alice")
	s.alice.gets("drop/note", "for alice")
	for _, name := range []string{"app", "apple", "key/sub", "drop/note"} {
		s.carol.fails(77, "get", name)
	}

	s.carol.ok("ls").prints("app/a\napp/deep/b\nkey\n")
	s.carol.ok("ls", "ap").prints("app/a\napp/deep/b\n")
	s.carol.ok("ls", "app/d").prints("app/deep/b\n")
	s.carol.fails(77, "ls", "drop/")

	s.admin.fails(2, "revoke", "carol", "app/deep/").says("nothing was revoked", `"app/"`)
	s.admin.fails(66, "revoke", "carol", "other/")
	s.admin.ok("revoke", "carol", "app/")
	s.carol.fails(77, "get", "app/a")
	s.carol.ok("ls").prints("key\n")
}

type user struct {
	Name, ID string
	Admin    bool
	Tickets  []struct {
		Rights []string
		Scope  string
		Until  time.Time
	}
}

func (a actor) user(name string) (u user, found bool) {
	a.t.Helper()
	users := decode[user](a.ok("user", "ls", "--json"))
	if i := slices.IndexFunc(users, func(u user) bool { return u.Name == name }); i >= 0 {
		return users[i], true
	}
	return u, false
}

func TestTicketExpires(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("secret", "swordfish")
	before := time.Now().Truncate(time.Microsecond)
	s.admin.ok("grant", "carol", "read", "secret", "--for", "720h")
	s.carol.gets("secret", "swordfish")
	carol, _ := s.admin.user("carol")
	if len(carol.Tickets) != 1 {
		t.Fatalf("carol has the tickets %+v, want one", carol.Tickets)
	}
	if from := carol.Tickets[0].Until.Add(-720 * time.Hour); from.Before(before) || from.After(time.Now()) {
		t.Errorf("the ticket ends at %v, want 720h after it was given", carol.Tickets[0].Until)
	}

	before = time.Now()
	s.admin.ok("grant", "carol", "read", "secret", "--for", "1s") // in place of the long one
	eventually(t, "the ticket has expired", func() bool {
		r := s.carol.run("get", "secret")
		if r.code != 77 {
			r.exits(0).prints("swordfish")
		}
		return r.code == 77
	})
	if lasted := time.Since(before); lasted < time.Second {
		t.Errorf("a ticket for 1s ended after %v", lasted)
	}
	if carol, _ := s.admin.user("carol"); len(carol.Tickets) != 0 {
		t.Errorf("an expired ticket is still listed: %+v", carol.Tickets)
	}
}
