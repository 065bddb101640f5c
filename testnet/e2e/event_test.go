package e2e

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
)

// received is a line of `quorate sub --json`.
type received struct {
	Sender, To, Stream, Body, Hash, Salt, Logged, Gap string
	Seq, First, Last                                  uint64
	Attributes                                        map[string]string
}

// subscribe returns a `quorate sub` that is ready.
func (a actor) subscribe(args ...string) *process {
	a.t.Helper()
	p := a.start(append([]string{"sub"}, args...)...)
	p.await(&p.stderr, "subscribed")
	return p
}

func (a actor) pub(topic, body string, flags ...string) {
	a.t.Helper()
	a.piping(body).ok(append([]string{"pub", topic}, flags...)...)
}

// logged waits for a line of the audit log with that user, operation and outcome, and with texts in its detail.
func (a actor) logged(topic, user, op, outcome string, texts ...string) (found entry) {
	a.t.Helper()
	eventually(a.t, fmt.Sprint("the log has ", user, " ", op, " ", outcome, texts), func() bool {
		return slices.ContainsFunc(a.audit("--name", topic, "--op", op, "--user", user), func(e entry) bool {
			found = e
			return e.Outcome == outcome && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(e.Detail, text) })
		})
	})
	return found
}

func TestAHospitalPublishesToARegistry(t *testing.T) {
	t.Parallel()
	s := up(t)
	const topic = "hospital/results"
	secret := rand.Text()
	s.alice.piping("x").fails(66, "pub", topic).says("topic add")
	s.alice.fails(77, "topic", "add", topic)
	s.admin.ok("topic", "add", topic)
	s.admin.fails(73, "topic", "add", topic)
	s.alice.pub(topic, "before anybody listened")

	s.carol.piping("x").fails(77, "pub", topic).says("publish right")
	s.carol.fails(77, "sub", topic, "--from-start").says("subscribe right")
	s.alice.piping("x").fails(77, "pub", topic, "--to", "carol")
	s.alice.logged(topic, "carol", "publish", "denied")
	s.alice.logged(topic, "carol", "subscribe", "denied")
	s.alice.piping(strings.Repeat("x", 512<<10+1)).fails(2, "pub", topic).says("limit of 512 KiB")
	s.admin.ok("grant", "carol", "subscribe", "hospital/")

	bob := s.bob.subscribe(topic, "--json", "--count", "4")
	ward := s.bob.subscribe(topic, "--where", "ward=7", "--count", "1")
	carol := s.carol.subscribe(topic)
	s.alice.pub(topic, "\ufeffpositive\r\n\r\npositive\r\n", "--lines", "--attr", "ward=3")
	s.alice.piping("for bob "+secret).ok("pub", topic, "--to", "bob", "--wait").says("delivered to bob")
	s.alice.pub(topic, secret, "--attr", "ward=7")
	ward.wait().exits(0).prints(secret + "\n")
	carol.await(&carol.stdout, secret)

	got := decode[received](bob.wait().exits(0))
	for i, want := range []string{"positive", "positive", "for bob " + secret, secret} {
		e := got[i]
		salt, err := hex.DecodeString(e.Salt)
		check(t, err)
		mac := hmac.New(sha256.New, salt)
		mac.Write([]byte(want))
		if e.Body != want || e.Sender != "alice" || e.Hash != hex.EncodeToString(mac.Sum(nil)) {
			t.Errorf("event %d is %+v, want %q from alice with its hash", i, e, want)
		}
		s.alice.logged(topic, "alice", "publish", "ok", e.Stream, "hash "+e.Logged)
	}
	if got[0].Hash == got[1].Hash || got[0].Attributes["ward"] != "3" {
		t.Errorf("two equal bodies gave %+v and %+v, so a hash can be guessed", got[0], got[1])
	}
	line := s.alice.logged(topic, "alice", "publish", "ok", "to bob", "hash "+got[2].Hash)
	key, _, _ := strings.Cut(line.Detail[strings.Index(line.Detail, "key "):], ",")
	s.alice.logged(topic, "bob", "subscribe", "ok", key)
	s.alice.logged(topic, "bob", "deliver", "ok", got[2].Stream, "from alice")

	s.admin.ok("revoke", "carol")
	s.alice.pub(topic, "after the revocation")
	carol.wait().exits(77).prints("positive\npositive\n" + secret + "\n")
	s.bob.ok("sub", topic, "--count", "1").prints("after the revocation\n")

	// Whatever a user's own software does, nodes give shares by the label and the ticket.
	s.admin.ok("grant", "carol", "read", "*")
	r, bobKey := s.roster(), s.key("bob").Public()
	for _, c := range []struct {
		user   string
		action wire.Action
		kind   wire.Label_Kind
		to     []byte
		opens  bool
	}{
		{"bob", wire.Action_SUBSCRIBE, wire.Label_TOPIC, bobKey[:], true},
		{"alice", wire.Action_SUBSCRIBE, wire.Label_TOPIC, bobKey[:], false},
		{"carol", wire.Action_SUBSCRIBE, wire.Label_TOPIC, nil, false},
		{"carol", wire.Action_READ, wire.Label_TOPIC, nil, false},
		{"bob", wire.Action_SUBSCRIBE, wire.Label_OBJECT, nil, false},
	} {
		capsule, err := r.Key().Encapsulate(rand.Reader, history.Label(r, c.kind, topic, c.to), make([]byte, threshold.SecretSize))
		check(t, err)
		m := fetch(topic, &wire.Fetch{Share: true, Capsule: history.CapsuleDigest(capsule.Bytes())})
		m.Action = c.action
		if a := s.talk(c.user, 0).ask(m, &wire.Extra{Capsule: capsule.Bytes()}); a.hasShare() != c.opens {
			t.Errorf("%+v is answered with %v", c, a.Reply)
		}
	}

	// A topic without encryption shows that the search would find a body.
	exposed := rand.Text()
	s.admin.piping("order access_control").ok("topic", "add", "open", "--policy", "-").says("nothing encrypts")
	s.alice.pub("open", exposed)
	s.alice.piping("x").fails(2, "pub", "open", "--to", "bob")
	s.alice.ok("audit", "verdicts").prints("")
	for _, n := range s.nodes() {
		s.ctl("kill", n)
	}
	files, found := s.files(), 0
	for _, n := range s.nodes() {
		files[n+"'s log"] = readFile(t, s.LogPath(n))
	}
	for path, data := range files {
		if reveals(data, []byte(secret)) {
			t.Errorf("%s holds the body of an event", path)
		}
		if strings.Contains(path, "/events/") && reveals(data, []byte(exposed)) {
			found++
		}
	}
	if found < 3 {
		t.Errorf("%d nodes hold the event that was not encrypted, want a quorum", found)
	}
}

func TestEventsOutliveANodeAndASubscriber(t *testing.T) {
	t.Parallel()
	const topic, total = "feed", 100_000
	s := up(t)
	s.admin.ok("topic", "add", topic)
	var all strings.Builder
	for i := range total {
		fmt.Fprintf(&all, "event %06d %s\n", i, strings.Repeat("x", 100))
	}
	want, count, log := all.String(), fmt.Sprint(total), filepath.Join(t.TempDir(), "events.log")

	steady := s.bob.subscribe(topic, "--name", "steady", "--count", count)
	stalled := s.bob.subscribe(topic, "--name", "stalled", "--count", count).signal(syscall.SIGSTOP)
	stopped := s.bob.subscribe(topic, "--name", "stopped")
	killed := s.bob.subscribe(topic, "-o", log)
	publisher := s.alice.piping(want).start("pub", topic, "--lines")
	steady.await(&steady.stdout, "event 005000")
	check(t, syscall.Kill(s.pid("n2"), syscall.SIGKILL))
	stopped.await(&stopped.stdout, "event 010000")
	before := stopped.signal(syscall.SIGTERM).wait().exits(143).stdout
	killed.signal(syscall.SIGKILL).wait()
	s.bob.subscribe(topic, "-o", log)

	publisher.wait().exits(0).says(count + " events")
	steady.wait().exits(0).prints(want)
	s.alice.pub(topic, "the end")
	s.bob.ok("sub", topic, "--name", "stopped", "--count", fmt.Sprint(total+1-strings.Count(before, "\n"))).prints(want[len(before):] + "the end\n")
	eventually(t, "the file is whole", func() bool { return strings.HasSuffix(string(readFile(t, log)), "the end\n") })
	if string(readFile(t, log)) != want+"the end\n" {
		t.Error("the subscriber that was killed did not write each event once")
	}
	stalled.signal(syscall.SIGCONT).wait().exits(0).prints(want)

	// The node that was away copies what it missed.
	s.ctl("start", "n2")
	eventually(t, "n2 has repaired itself", func() bool { return s.eventBytes("n2") >= int64(len(want)) && s.eventBytes("n2") >= s.eventBytes("n1") })
	s.ctl("kill", "n1")
	s.alice.ok("sub", topic, "--from-start", "--count", count).prints(want)
	s.alice.ok("audit", "verdicts").prints("")
	s.ctl("kill", "n3")
	s.alice.piping("x").fails(69, "pub", topic, "--timeout", "500ms").says("n1", "n3")
}

func TestEventsOutliveALiarAndALostDisk(t *testing.T) {
	t.Parallel()
	const topic = "feed"
	s := up(t, "--cheat", "n3=bad-events")
	s.admin.ok("topic", "add", topic)
	token := s.admin.line("invite")
	// A small parcel comes with the listing, and a large one is fetched.
	var want string
	publishes := func() {
		for _, size := range []int{1, 8 << 10} {
			body := fmt.Sprint(len(want), strings.Repeat("x", size))
			s.alice.pub(topic, body)
			want += body + "\n"
		}
	}
	readsAll := func() {
		t.Helper()
		r := s.bob.ok("sub", topic, "--from-start", "--count", fmt.Sprint(strings.Count(want, "\n"))).prints(want)
		if strings.Contains(r.stderr, "gap") {
			t.Errorf("a liar's word makes a gap:\n%s", r.stderr)
		}
	}
	s.ctl("kill", "n4")
	publishes()
	readsAll()

	// Of the quorum that takes these events, one hides them, one loses them, and one goes away.
	s.ctl("up", "--cheat", "n3=hide-events")
	s.ctl("kill", "n4")
	publishes()
	s.ctl("kill", "n1")
	s.ctl("start", "n4")
	s.ctl("kill", "n2")
	check(t, os.RemoveAll(filepath.Join(s.Home("n2"), "node")))
	wiped := runNode(t, s.Home("n2"), "--join", token, "--listen", s.roster().Members()[1].Address)
	wiped.await(&wiped.stderr, "serving")
	s.bob.fails(69, "sub", topic, "--from-start", "--timeout", "2s").says("catching up")
	s.ctl("start", "n1")
	wiped.await(&wiped.stderr, "caught up with")
	readsAll()
	s.alice.ok("audit", "verdicts").prints("")
}

func (s *swarm) eventBytes(node string) (size int64) {
	paths, err := filepath.Glob(filepath.Join(s.Home(node), "node", "events", "*"))
	check(s.t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

func TestPoliciesAndRetention(t *testing.T) {
	t.Parallel()
	s := up(t)
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "p.policy")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	const sample = "<Extension add_hash>\r\nprovide pubsub.ext.hash\r\ndeny pubsub.ext.hash\r\ndeny pubsub.ext.encrypted\r\n</Extension>\r\n"
	good, late, show := file("\ufeff"+sample), file("<Extension encryption>\n</Extension>\n"+sample), file("SHOW pubsub.ext.hash\n")
	nobody := at(t, t.TempDir())
	nobody.ok("policy", "check", good)
	for _, want := range []string{good + ":3: error (class 1)", show + ":1: SHOW pubsub.ext.hash", "fix: "} {
		if out := nobody.run("policy", "check", good, "--system", show).exits(65).stdout; !strings.Contains(out, want) {
			t.Errorf("the report lacks %q:\n%s", want, out)
		}
	}
	s.admin.fails(65, "topic", "add", "bad", "--policy", late).says(late+":6: error (class 2)", "order add_hash -> encryption")
	s.admin.ok("policy", "set", show)
	s.alice.run("policy", "check", good).exits(65)
	s.admin.fails(65, "topic", "add", "bad")
	s.admin.ok("topic", "ls").prints("")
	s.admin.ok("policy", "set", os.DevNull)

	s.admin.ok("topic", "add", "small", "--retain-size", "1MiB")
	s.admin.fails(65, "policy", "set", show).says("on the topic small")
	s.bob.subscribe("small").signal(syscall.SIGTERM).wait()
	const total = 40
	s.alice.pub("small", strings.Repeat(strings.Repeat("x", 200<<10)+"\n", total), "--lines")
	sub := s.bob.start("sub", "small", "--json")
	sub.await(&sub.stdout, fmt.Sprintf(`"seq":%d,`, total))
	next, gaps := uint64(1), 0
	for _, e := range decode[received](sub.signal(syscall.SIGTERM).wait().says("gap: events 1 to")) {
		if e.Gap != "" {
			gaps++
		}
		if max(e.Seq, e.First) != next {
			t.Fatalf("event %d is neither delivered nor in a gap", next)
		}
		next = max(e.Seq, e.Last) + 1
	}
	if gaps == 0 || s.eventBytes("n1") > 4<<20 {
		t.Errorf("8 MiB on a topic that retains 1 MiB left %d gaps, and %d bytes on a node", gaps, s.eventBytes("n1"))
	}
	if r := s.bob.ok("sub", "small", "--from-start", "--count", "1"); strings.Contains(r.stderr, "gap") {
		t.Errorf("what expired before a subscriber began is no gap:\n%s", r.stderr)
	}
}

func TestEventsOutliveEveryNode(t *testing.T) {
	t.Parallel()
	const topic = "feed"
	s := up(t)
	s.admin.ok("topic", "add", topic)
	s.bob.subscribe(topic, "--name", "away").signal(syscall.SIGTERM).wait()
	live := s.bob.subscribe(topic)
	publisher, err := s.client("alice").Publisher(t.Context(), topic, client.PublishOptions{})
	check(t, err)
	var want strings.Builder
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for i := 0; ; i++ {
			fmt.Fprintln(&want, i)
			err := publisher.Publish(t.Context(), []byte(fmt.Sprint(i)), nil)
			select {
			case <-time.After(20 * time.Millisecond):
				if err == nil {
					continue
				}
			case <-stop:
			}
			stopped <- errors.Join(err, publisher.Close(t.Context()))
			return
		}
	}()
	for i, old := range s.nodes() {
		_, newcomer := s.newcomer(fmt.Sprint("m", i))
		s.admin.ok("member", "replace", old, newcomer)
	}
	s.ctl("down")
	close(stop)
	check(t, <-stopped)

	count := fmt.Sprint(strings.Count(want.String(), "\n"))
	live.await(&live.stdout, want.String())
	live.signal(syscall.SIGTERM).wait().prints(want.String())
	s.bob.ok("sub", topic, "--name", "away", "--count", count).prints(want.String())
}
