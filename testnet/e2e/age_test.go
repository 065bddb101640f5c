package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestAge(t *testing.T) {
	t.Parallel()
	stranger := actor{t: t}.using("age") // who has no home
	s, dir := up(t), t.TempDir()
	s.alice.follows("age.md", dir)

	const name, text = "vault/a", "the plaintext"
	native := writeFile(t, dir, "native", stranger.using("age-keygen").ok().stdout)
	identity := writeFile(t, dir, "identity", s.alice.ok("age", "identity").stdout)
	recipient := s.alice.line("age", "recipient", name)
	opens := func(who actor, file string, flags ...string) {
		t.Helper()
		who.using("age").piping(file).ok(append(flags, "-d")...).prints(text)
	}

	s.ctl("kill", "n3")
	s.ctl("kill", "n4")
	file := stranger.piping(text).ok("-r", recipient, "-r", stranger.using("age-keygen").line("-y", native), "-r", s.bob.line("age", "recipient", "vault/b")).stdout
	opens(stranger, file, "-i", identity, "-i", native)
	stranger.piping(file).fails(1, "-d", "-i", identity).says("no quorum", "n3", "n4")
	s.ctl("start", "n3")

	opens(stranger, file, "-i", identity)
	opens(s.bob, file, "-j", "quorate")
	s.carol.using("age").piping(file).fails(1, "-d", "-i", identity).says("denied", name)
	s.admin.ok("grant", "carol", "read", "vault/b")
	opens(s.carol, file, "-i", identity)
	s.admin.ok("revoke", "carol")
	s.carol.using("age").piping(file).fails(1, "-d", "-i", identity).says("denied")
	s.admin.audits([]string{"carol read vault/b v0 denied", "carol read vault/b v0 ok", "carol read vault/b v0 denied"}, "--name", "vault/b", "--op", "read")

	nativeOnly := stranger.piping(text).ok("-e", "-i", native).stdout
	stranger.piping(nativeOnly).fails(1, "-d", "-i", identity).says("no identity matched")
	header, rest, _ := strings.Cut(file, "-> quorate\n")
	stranger.piping(header+"-> quorate\nAAAA"+rest[4:]).fails(1, "-d", "-i", identity).says("damaged")

	passphrase := writeFile(t, dir, "passphrase", "open sesame\n")
	s.bob.ok("passphrase", "set", "--from", passphrase)
	s.bob.using("age").piping(file).fails(1, "-d", "-j", "quorate").says("QUORATE_PASSPHRASE_FILE")
	s.bob.with("QUORATE_PASSPHRASE_FILE=passphrase").using("age").piping(file).fails(1, "-d", "-j", "quorate").says("absolute path")
	opens(s.bob.with("QUORATE_PASSPHRASE_FILE="+passphrase), file, "-j", "quorate")

	for i, old := range []string{"n4", "n3"} {
		_, address := s.newcomer(fmt.Sprint("m", i))
		s.admin.ok("member", "replace", old, address)
	}
	s.ctl("kill", "n3")
	opens(stranger, file, "-i", identity)
	s.alice.ok("age", "recipient", name).prints(recipient + "\n")
}
