package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsEditorsAndMailLeaveThem(t *testing.T) {
	t.Parallel()
	s, dir := up(t, "--nodes", "1"), t.TempDir()
	utf16 := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		check(t, err)
		return encoded
	}
	saved := func(text string) string {
		check(t, os.WriteFile(filepath.Join(dir, "saved"), []byte(text), 0o600))
		return filepath.Join(dir, "saved")
	}
	part := filepath.Join(dir, "part")
	s.admin.ok("recovery", "split", "--recovery", filepath.Join(s.Dir, "recovery.key"), "--recovery-shares", "2/2", "-o", part)
	for _, save := range []func(string) string{
		utf16,
		func(text string) string { return "\ufeff" + text },
		strings.NewReplacer("\n", "\r").Replace,
		strings.NewReplacer("\n", " \n\n\t").Replace,
	} {
		s.admin.ok("recovery", "check", "--recovery", saved(strings.ReplaceAll(save(string(readFile(t, s.Dir, "recovery.key"))), "Y K", "Y\u00a0K")))
		s.admin.ok("recovery", "check", "--recovery", saved(save(string(readFile(t, part+".1")))), "--recovery", part+".2")
		// The URL is looked at once the key is read.
		s.admin.fails(2, "bucket", "key", "none", "--credentials", saved(save("AWS_ACCESS_KEY_ID=a\nAWS_SECRET_ACCESS_KEY=b\n"))).says("a bucket's URL")
	}

	token := s.admin.line("invite")
	at(t, t.TempDir()).ok("join", "\ufeff"+token[:50]+"\r\n  "+token[50:]+"\r\n")
	s.admin.ok("fn", "add", "next", "--jq", "\ufeff# one more\r\n. + 1\r\n", "--providers", "all")
	s.alice.piping("1\n").ok("run", "next").prints("2\n")
	s.admin.ok("topic", "add", "topic")
	s.alice.piping(utf16("one\ntwo\n")).fails(65, "pub", "topic", "--lines").says("UTF-16")
	s.carol.ok("passphrase", "set", "--from", saved("horse\n"))
	s.carol.with("QUORATE_PASSPHRASE_FILE="+saved("horse \n")).fails(77, "status").says("a space at its start or end")
}
