package e2e

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const bucketID, bucketSecret = "quorate-test", "kept#out;of/the+roster"

// seaweed is a SeaweedFS server on loopback, with one bucket.
type seaweed struct {
	t   *testing.T
	url string
	s3  *minio.Client
}

func runSeaweed(t *testing.T) seaweed {
	t.Helper()
	dir := t.TempDir()
	config := saved(t, fmt.Sprintf(`{"identities": [{"name": "q", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, bucketID, bucketSecret))
	args := []string{
		"server", "-dir", dir, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB", "256", "-volume.max", "32",
		"-volume.preStopSeconds", "0", "-s3", "-s3.config", config, "-s3.port.iceberg", "0", "-filer.localSocket", "filer.sock", "-s3.localSocket", "s3.sock",
	}
	var endpoint string
	var listeners []net.Listener
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		endpoint, listeners = l.Addr().String(), append(listeners, l)
		args = append(args, "-"+flag, strings.TrimPrefix(endpoint, "127.0.0.1:"))
	}
	for _, l := range listeners {
		check(t, l.Close())
	}
	var log output
	cmd := exec.CommandContext(t.Context(), installed(t, "weed"), args...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &log, []string{"HOME=" + dir, "TMPDIR=" + dir}
	check(t, cmd.Start())
	ifAbandoned(t, `kill -9 "$1"`, fmt.Sprint(cmd.Process.Pid))
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("the log of weed:\n%s", log.String())
		}
	})
	s3, err := minio.New(endpoint, &minio.Options{Creds: credentials.NewStaticV4(bucketID, bucketSecret, ""), Region: "us-east-1", MaxRetries: 1})
	check(t, err)
	eventually(t, "SeaweedFS serves", func() bool { return s3.MakeBucket(t.Context(), "data", minio.MakeBucketOptions{}) == nil })
	eventually(t, "SeaweedFS stores", func() bool {
		_, err := s3.PutObject(t.Context(), "data", "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		return err == nil
	})
	check(t, s3.RemoveObject(t.Context(), "data", "ready", minio.RemoveObjectOptions{}))
	return seaweed{t, "http://" + endpoint + "/data/swarm", s3}
}

// objects returns all that the bucket holds.
func (w seaweed) objects() map[string][]byte {
	w.t.Helper()
	objects := map[string][]byte{}
	for info := range w.s3.ListObjectsIter(w.t.Context(), "data", minio.ListObjectsOptions{Recursive: true}) {
		check(w.t, info.Err)
		object, err := w.s3.GetObject(w.t.Context(), "data", info.Key, minio.GetObjectOptions{})
		check(w.t, err)
		objects[info.Key], err = io.ReadAll(object)
		check(w.t, err)
	}
	return objects
}

func (w seaweed) count() (n int) {
	for range w.s3.ListObjectsIter(w.t.Context(), "data", minio.ListObjectsOptions{Recursive: true}) {
		n++
	}
	return n
}

func (w seaweed) put(key string, content []byte) {
	w.t.Helper()
	_, err := w.s3.PutObject(w.t.Context(), "data", key, bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	check(w.t, err)
}

func TestBucketHoldsOnlyCiphertextAndIsTrustedWithNothing(t *testing.T) {
	t.Parallel()
	s, w := up(t), runSeaweed(t)
	const size = 9<<20 + 7 // two segments of chunks, a page and the top
	first, second, other := noise(1, size), noise(2, size), noise(3, size)
	s.alice.put("on-nodes", string(first[:2<<20]))

	key := saved(t, "\ufeff[default]\r\naws_access_key_id = "+bucketID+"\r\n\r\naws_secret_access_key = "+bucketSecret+"\r\n")
	s.alice.fails(77, "bucket", "set", w.url, "--credentials", key)
	s.admin.fails(2, "bucket", "set", w.url)
	s.admin.fails(2, "bucket", "set", "s3://data", "--credentials", key).says("https://HOST/BUCKET")
	s.admin.piping("AWS_ACCESS_KEY_ID=x").fails(65, "bucket", "set", w.url, "--credentials", "-")
	s.admin.piping("export AWS_ACCESS_KEY_ID=x\nexport AWS_SECRET_ACCESS_KEY='y'").fails(2, "bucket", "set", w.url, "--credentials", "-").says("too few nodes can use the bucket")
	s.bob.ok("bucket", "show").prints("the nodes\n")
	s.admin.ok("bucket", "set", w.url+"/", "--credentials", key)
	s.bob.ok("bucket", "show").prints(w.url + "\n")

	// folderOf runs a write, and returns where it went.
	folderOf := func(write func()) string {
		before := w.objects()
		write()
		for key := range w.objects() {
			if before[key] == nil {
				return filepath.Dir(key)
			}
		}
		t.Fatal("nothing went to the bucket")
		return ""
	}
	old := folderOf(func() { s.alice.put("doc", string(first)) })
	swapped := folderOf(func() { s.alice.put("other", string(other)) })
	alice := s.client("alice")
	head := folderOf(func() {
		_, err := alice.PutFrom(t.Context(), "doc", midway(second, func() { s.ctl("kill", "n4") }))
		check(t, err)
	})
	s.bob.holds("doc", second)
	s.bob.holds("on-nodes", first[:2<<20])
	stored := w.objects()
	for key, content := range stored {
		if bytes.Contains(content, first[:32]) || bytes.Contains(content, []byte("age-encryption")) {
			t.Errorf("%s has plaintext, or the header with the capsule", key)
		}
	}
	check(t, filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && slices.Contains([]string{"roster", "blobs"}, entry.Name()) && bytes.Contains(readFile(t, path), []byte(bucketSecret)) {
			t.Errorf("%s has the bucket's secret", path)
		}
		return nil
	}))

	segments := []string{"/chunks-000000", "/chunks-000001", "/page-0000", "/top"}
	replace := func(from string) func() {
		return func() {
			for _, segment := range segments {
				w.put(head+segment, stored[from+segment])
			}
		}
	}
	chunks := head + segments[0]
	altered := slices.Clone(stored[chunks])
	altered[5<<20] ^= 1
	for what, tamper := range map[string]func(){
		"rolled back": replace(old),
		"swapped":     replace(swapped),
		"altered":     func() { w.put(chunks, altered) },
		"cut short":   func() { w.put(chunks, stored[chunks][:3<<20+5]) },
		"removed":     func() { check(t, w.s3.RemoveObject(t.Context(), "data", chunks, minio.RemoveObjectOptions{})) },
	} {
		tamper()
		if r := s.bob.run("get", "doc").exits(65).says("the bucket does not have"); !bytes.HasPrefix(second, []byte(r.stdout)) {
			t.Errorf("a body that was %s gave wrong bytes", what)
		}
		replace(head)()
	}

	// A newcomer gets the key from the others: without it, three nodes could not vouch.
	m1, arg := s.newcomer("m1")
	s.admin.ok("member", "replace", "n4", arg)
	s.alice.piping(string(other)).fails(73, "put", "doc", "--if-version", "1")
	_, err := alice.Upload(t.Context(), "abandoned", bytes.NewReader(other))
	check(t, err)
	eventually(t, "what was not committed is collected", func() bool {
		markers, _ := fragments(t, append(s.homes()[:3], m1.home)...)
		for _, path := range markers {
			_ = os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)) // it may just have gone
		}
		return w.count() == len(stored)
	})
	s.ctl("kill", "n1")
	s.alice.put("later", string(other))
	s.admin.ok("bucket", "unset")
	s.alice.put("later", string(first))
	if count := w.count(); count != len(stored)+len(segments) {
		t.Errorf("the bucket has %d objects", count)
	}
	s.bob.holds("later", other, "--version", "1")
	s.bob.holds("doc", first, "--version", "1")
	s.ctl("start", "n1")
	s.alice.ok("purge", "later", "--before", "2")
	eventually(t, "the purged version has left the bucket", func() bool { return w.count() == len(stored) })

	// A restore puts back what the bucket has lost, also through a survivor that has the record.
	file := filepath.Join(t.TempDir(), "monday.backup")
	s.admin.ok("backup", file, "--without-log")
	check(t, w.s3.RemoveObject(t.Context(), "data", chunks, minio.RemoveObjectOptions{}))
	s.destroy("n1", "n3")
	s.admin.ok("restore", file, "--recovery", s.recoveryFile(), "--down-for", "1m", s.survivor("n2"), arg)
	s.alice.holds("doc", second)
}
