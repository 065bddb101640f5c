package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/quorate/quorate/node/client"
)

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// holds checks an object's content, and does not print it if that is wrong.
func (a actor) holds(name string, want []byte, flags ...string) result {
	a.t.Helper()
	r := a.ok(append([]string{"get", name}, flags...)...)
	if r.stdout != string(want) {
		a.t.Fatalf("%s has %d bytes that are not the %d which were put", name, len(r.stdout), len(want))
	}
	return r
}

// fragments lists the files of large objects in some nodes' homes, with their total size.
func fragments(t *testing.T, homes ...string) (paths []string, size int64) {
	t.Helper()
	for _, home := range homes {
		entries, err := os.ReadDir(filepath.Join(home, "node", "fragments"))
		check(t, err)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				paths, size = append(paths, filepath.Join(home, "node", "fragments", entry.Name())), size+info.Size()
			}
		}
	}
	return paths, size
}

func (s *swarm) homes() (homes []string) {
	for _, n := range s.nodes() {
		homes = append(homes, s.Home(n))
	}
	return homes
}

// awaitFragments waits until each node has that many, and no upload is under way.
func awaitFragments(t *testing.T, count int, homes ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("each node has %d fragments", count), func() bool {
		return !slices.ContainsFunc(homes, func(home string) bool {
			paths, _ := fragments(t, home)
			return len(paths) != count || count > 0 && filepath.Base(paths[0])[0] == '.'
		})
	})
}

// midway yields data, and runs f when half of it has been read.
func midway(data []byte, f func()) io.Reader {
	return io.MultiReader(bytes.NewReader(data[:len(data)/2]), readerFunc(func([]byte) (int, error) {
		f()
		return 0, io.EOF
	}), bytes.NewReader(data[len(data)/2:]))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func spoil(t *testing.T, path string) {
	t.Helper()
	content := readFile(t, path)
	for at := 1000; at < len(content)-10000; at += 100 << 10 {
		content[at] ^= 1
	}
	check(t, os.WriteFile(path, content, 0o600))
}

func TestLargeObjectIsCodedStreamedAndReadInRanges(t *testing.T) {
	t.Parallel()
	s := up(t)
	data, out := noise(1, 20<<20+12345), filepath.Join(t.TempDir(), "out")
	s.alice.ok("put", "big", saved(t, string(data)))
	s.bob.ok("get", "big", "-o", out)
	if !bytes.Equal(readFile(t, out), data) {
		t.Fatal("the file came back changed")
	}
	awaitFragments(t, 1, s.homes()...)
	paths, size := fragments(t, s.homes()...)
	if ratio := float64(size) / float64(len(data)); ratio < 2 || ratio > 2.01 {
		t.Errorf("four nodes store %.3f times the size", ratio)
	}
	for _, path := range paths {
		if content := readFile(t, path); bytes.Contains(content, data[:32]) || bytes.Contains(content, []byte("age-encryption")) {
			t.Errorf("%s has plaintext, or the header with the capsule", path)
		}
	}

	bob := s.client("bob")
	r, err := bob.GetReader(t.Context(), "big")
	check(t, err)
	s.alice.put("big", "replaced")
	for _, span := range [][2]int{{0, 1}, {1<<20 - 1, 2}, {7<<20 + 5, 3 << 20}, {len(data) - 9, 9}, {65535, 65538}} {
		got := make([]byte, span[1])
		if _, err := r.ReadAt(got, int64(span[0])); err != nil || !bytes.Equal(got, data[span[0]:][:span[1]]) {
			t.Errorf("the range %v is wrong: %v", span, err)
		}
	}
	if n, err := r.ReadAt(make([]byte, 10), int64(len(data)-4)); n != 4 || !errors.Is(err, io.EOF) {
		t.Errorf("a range past the end gave %d bytes and %v", n, err)
	}
	check(t, r.Close())
	s.bob.holds("big", data, "--version", "1")

	// Writes that fail leave nothing behind, and neither does a user without a ticket.
	small := data[:3<<20]
	s.alice.piping(string(small)).fails(73, "put", "big", "--if-version", "1")
	s.carol.piping(string(small)).fails(77, "put", "big").says("write")
	s.carol.fails(77, "get", "big", "--version", "1")
	if _, err := bob.PutFrom(t.Context(), "big", io.MultiReader(bytes.NewReader(small), iotest.ErrReader(io.ErrUnexpectedEOF))); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("an input that was cut short gave %v", err)
	}
	awaitFragments(t, 1, s.homes()...)
	s.bob.gets("big", "replaced")

	// An upload counts against the quota before it has a record.
	s.admin.ok("quota", "set", "bob", "5MiB")
	if lines := s.admin.audit("--op", "quota"); len(lines) == 0 {
		t.Error("the audit log shows no change of a quota")
	}
	pending, err := bob.Upload(t.Context(), "pending", bytes.NewReader(small))
	check(t, err)
	if _, err := bob.Upload(t.Context(), "pending", bytes.NewReader(data)); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("an upload past the quota gave %v", err)
	}
	s.bob.piping(string(small)).fails(2, "put", "pending").says("over the quota")
	_, err = bob.Put(t.Context(), "pending", nil, client.Uploaded(pending))
	check(t, err)
	s.admin.ok("quota", "reset", "bob")

	hold, err := bob.Lock(t.Context(), "held")
	check(t, err)
	_, err = hold.Put(t.Context(), small)
	o, getErr := hold.Get(t.Context())
	if check(t, errors.Join(err, getErr, hold.Release(t.Context()))); !bytes.Equal(o.Data, small) {
		t.Error("a hold read other bytes than it wrote")
	}
}

func TestLargeObjectOutlivesKilledNodesAndDamagedFragments(t *testing.T) {
	t.Parallel()
	s := up(t)
	data, alice := noise(2, 24<<20), s.client("alice")
	_, err := alice.PutFrom(t.Context(), "big", midway(data, func() { s.ctl("kill", "n1") }))
	check(t, err)
	s.bob.holds("big", data)
	s.ctl("start", "n1")
	awaitFragments(t, 1, s.homes()...)

	r, err := alice.GetReader(t.Context(), "big")
	check(t, err)
	got := make([]byte, len(data))
	_, err = io.ReadFull(r, got[:1<<20])
	s.ctl("kill", "n2")
	s.ctl("pause", "n3")
	_, restErr := io.ReadFull(r, got[1<<20:])
	if check(t, errors.Join(err, restErr, r.Close())); !bytes.Equal(got, data) {
		t.Fatal("the rebuilt fragment and one other gave wrong bytes")
	}
	s.ctl("resume", "n3")
	s.ctl("start", "n2")

	paths, _ := fragments(t, s.homes()...)
	sound := readFile(t, paths[1])
	spoil(t, paths[1])
	s.bob.holds("big", data).says("node n2 gave wrong bytes")
	eventually(t, "the damaged fragment is mended", func() bool { return bytes.Equal(readFile(t, paths[1]), sound) })

	// An upload that was never committed goes after a day, and one that was stays.
	_, err = alice.Upload(t.Context(), "abandoned", bytes.NewReader(data[:2<<20]))
	check(t, err)
	awaitFragments(t, 2, s.homes()...)
	all, _ := fragments(t, s.homes()...)
	for _, path := range all {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)))
	}
	awaitFragments(t, 1, s.homes()...)
	s.bob.holds("big", data)

	for _, path := range paths[:3] {
		spoil(t, path)
	}
	dir := t.TempDir()
	s.bob.fails(65, "get", "big", "-o", filepath.Join(dir, "out")).says("do not make up what its author signed")
	if left, _ := fs.Glob(os.DirFS(dir), "*"); len(left) > 0 {
		t.Errorf("a failed get left %v", left)
	}
}

func TestLargeObjectsFollowTheMembers(t *testing.T) {
	t.Parallel()
	s := up(t)
	data, alice := noise(3, 6<<20+1), s.client("alice")
	s.alice.put("big", string(data))
	s.alice.put("big", string(data[1:]))
	var added, homes []string
	for _, name := range []string{"m1", "m2", "m3", "m4"} {
		d, arg := s.newcomer(name)
		added, homes = append(added, arg), append(homes, d.home)
	}

	// One node is replaced under an upload, which the three that stay carry through.
	_, err := alice.PutFrom(t.Context(), "spanning", midway(data, func() { s.admin.ok("member", "replace", "n4", added[3]) }))
	check(t, err)
	// Seven have another code, so that upload must fail, and cleanly.
	_, err = alice.PutFrom(t.Context(), "refused", midway(data, func() { s.admin.ok("member", "add", "--owner", added[0], added[1], added[2]) }))
	if !errors.Is(err, client.ErrNoQuorum) {
		t.Errorf("an upload across a change of the code gave %v", err)
	}
	s.bob.fails(66, "get", "refused")
	s.alice.put("among-seven", string(data[2:]))
	awaitFragments(t, 4, append(s.homes()[:3], homes...)...)

	s.admin.ok("member", "rm", "n1", "n2", "n3", "--force")
	s.ctl("down")
	s.bob.holds("big", data, "--version", "1")
	s.bob.holds("big", data[1:])
	s.bob.holds("spanning", data)
	s.bob.holds("among-seven", data[2:])
	awaitFragments(t, 4, homes...)
	if _, size := fragments(t, homes...); float64(size) > 2.01*4*float64(len(data)) {
		t.Errorf("the four new nodes store %d bytes", size)
	}
}
