package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func plant(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for path, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, path), []byte(content), 0o600))
	}
	return dir
}

func hasTree(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			got[path] = string(readFile(t, dir, path))
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("%s holds %.40q, want %.40q", dir, got, want)
	}
}

func TestTreesValuesAndEnvironmentsMoveInAndOut(t *testing.T) {
	t.Parallel()
	s := up(t)
	for name, test := range map[string]func(*testing.T, actor, actor){"trees": movesTrees, "values": movesValues, "exec": execsWithSecrets} {
		t.Run(name, func(t *testing.T) { test(t, at(t, s.Home("alice")), at(t, s.Home("carol"))) })
	}
}

func movesTrees(t *testing.T, alice, carol actor) {
	files := map[string]string{"empty": "", "a b/-é/.hidden": "\x00\xff", strings.Repeat("n", 255): "long", "large": strings.Repeat(rand.Text(), 120000)}
	for i := range 70 {
		files[fmt.Sprint("many/", i)] = rand.Text()
	}
	in, outside := plant(t, files), plant(t, map[string]string{"private": "not for the swarm"})
	check(t, os.Symlink(outside, filepath.Join(in, "folder-link")))
	check(t, os.Symlink(filepath.Join(outside, "private"), filepath.Join(in, "file-link")))
	check(t, syscall.Mkfifo(filepath.Join(in, "pipe"), 0o600))
	alice.put("site-other", "not under site/")
	alice.ok("put", "-r", "site", in).says(`"folder-link" is a symbolic link`, `"file-link"`, `"pipe" is a special file`, "wrote 74 objects")
	out := filepath.Join(t.TempDir(), "new", "folder")
	alice.ok("get", "-r", "site/", "-o", out)
	hasTree(t, out, files)
	private(t, out, "large")
	carol.fails(77, "put", "-r", "site", in).says("0 of the 74")
	carol.fails(77, "get", "-r", "site", "-o", out)
	alice.fails(66, "get", "-r", "nothing", "-o", out)
	alice.fails(2, "get", "-r", "site").says("-o DIR")

	alice.fails(2, "put", "-r", "bad", plant(t, map[string]string{"a": "", "z\n": ""})).says("control character", "nothing was written")
	alice.ok("ls", "bad").prints("")

	trap := t.TempDir()
	check(t, os.Symlink(outside, filepath.Join(trap, "many")))
	alice.fails(2, "get", "-r", "site", "-o", trap).says("in the way", "symbolic link")
	for prefix, other := range map[string]string{"clash/folder/": "x/y/z", "clash/case/": "x/Y"} {
		alice.put(prefix+"x/y", "one")
		alice.put(prefix+other, "two")
		alice.fails(2, "get", "-r", prefix, "-o", trap).says("collide", other, "nothing was written")
	}
	hasTree(t, trap, nil)
	hasTree(t, outside, map[string]string{"private": "not for the swarm"})
}

func movesValues(t *testing.T, alice, carol actor) {
	want := map[string]string{"PRICE": "$HOME and $(id) `id`", "KEY": "-----BEGIN\nit's \"\\ $x `y`\n", "EMPTY": "", "HASH": "p#ss"}
	file := "\ufeff# secrets\r\nexport PRICE=$HOME and $(id) `id`\r\n\r\nKEY=\"-----BEGIN\\nit's \\\"\\\\ $x `y`\\n\"\r\nEMPTY=\r\nHASH=p#ss # note\r\n"
	alice.piping(file).ok("import", "app", "--format", "dotenv")
	dotenv := alice.ok("export", "app/", "--format", "dotenv").stdout
	alice.piping(dotenv).ok("import", "copy/", "--format", "dotenv")
	text := alice.ok("export", "copy", "--format", "json").stdout
	var got map[string]string
	if check(t, json.Unmarshal([]byte(text), &got)); !maps.Equal(got, want) {
		t.Errorf("the values come back as %q", got)
	}
	if sourced, err := exec.Command("sh", "-c", dotenv+`printf %s "$PRICE$KEY"`).Output(); err != nil || string(sourced) != want["PRICE"]+want["KEY"] {
		t.Errorf("a shell reads the export as %q (%v)", sourced, err)
	}

	changed := alice.piping(`{"HASH": "new", "db/pass-word": "x"}`)
	changed.fails(73, "import", "app/", "--format", "json").says("app/HASH", "--overwrite", "nothing was written")
	alice.piping("A=1\nnot an assignment\n").fails(65, "import", "app/", "--format", "dotenv").says("line 2")
	alice.piping(`{"A": "1", "../up": "2"}`).fails(2, "import", "app/", "--format", "json").says("nothing was written")
	alice.fails(2, "import", "app/").says("--format")
	alice.ok("export", "app/", "--format", "json").prints(text)
	changed.ok("import", "app/", "--format", "json", "--overwrite")
	alice.gets("app/HASH", "new")
	alice.fails(65, "export", "app/", "--format", "dotenv").says("db/pass-word", "--format json").prints("")
	alice.put("app/binary", "\xff")
	alice.fails(65, "export", "app/", "--format", "json").says("binary").prints("")
	carol.fails(77, "export", "app/", "--format", "json").prints("")
}

func execsWithSecrets(t *testing.T, alice, carol actor) {
	alice.piping(`{"TOKEN": "a $b\n", "db-url": "postgres:", "HOME": "/nowhere"}`).ok("import", "env", "--format", "json")
	alice.put("other", "wins")
	alice.piping("input").run("exec", "--env-prefix", "env", "--env", "HOME=other", "--", "sh", "-c", `printf '%s|' "$TOKEN" "$db_url" "$HOME"; cat; exit 7`).
		exits(7).prints("a $b\n|postgres:|wins|input")
	alice.ok("lock", "other", "--", filepath.Join(bin, "quorate"), "exec", "--env", "X=other", "--", "printenv", "X").prints("wins\n")
	p := alice.start("exec", "--env", "X=other", "--", "sh", "-c", `trap 'exit 9' TERM; echo in; while :; do sleep 0.05; done`)
	p.await(&p.stdout, "in\n")
	p.signal(syscall.SIGTERM).wait().exits(9)

	alice.put("zero", "a\x00b")
	alice.fails(65, "exec", "--env", "X=zero", "--", "echo", "ran").says("zero byte").prints("")
	alice.fails(66, "exec", "--env", "X=absent", "--", "echo", "ran").prints("")
	alice.fails(66, "exec", "--env-prefix", "absent/", "--", "echo", "ran").prints("")
	carol.fails(77, "exec", "--env", "X=other", "--", "echo", "ran").prints("")
	alice.fails(127, "exec", "--env", "X=other", "--", "no-such-program")
	alice.fails(2, "exec", "--env", "other", "--", "true").says("VAR=NAME")
}
