package e2e

import (
	"context"
	"crypto/sha256"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quorate/quorate/node/home"
	p2p "github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/transparency"
	proof "github.com/quorate/quorate/protocols/verdict"
	"github.com/quorate/quorate/protocols/wire"
)

// orderArchive sends every owner an admin's order, as an altered client would, and returns their refusals.
func (s *swarm) orderArchive(ctx context.Context, admin string, end int64) (refusals []string) {
	r, connection := s.roster(), home.NewKey()
	dialer, err := p2p.NewDialer(connection)
	check(s.t, err)
	defer func() { check(s.t, dialer.Close()) }()
	inquiry := &wire.Inquiry{
		Hello: journal.NewSender(r.Notary(), s.key(admin), connection.Public()).Hello(0),
		Body:  wire.Encode(&wire.LogQuestion{Kind: &wire.LogQuestion_Archive{Archive: transparency.SignOrder(r, s.key(admin), end)}}),
	}
	for n := range r.Owners().Nodes() {
		outcome, err := dialer.Ask(ctx, r.Members()[n], p2p.LogProtocol, inquiry, hung, func(*wire.Outcome) bool { return true })
		if check(s.t, err); outcome.Code == wire.Outcome_DENIED {
			refusals = append(refusals, outcome.Detail)
		}
	}
	return refusals
}

func TestOneAdminOfTwoDestroysNoRecordAndSendsTheNodesNowhere(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	s.alice.put("doc", "one")
	written := []string{"alice write doc v1 ok"}
	s.bob.audits(written, "--op", "write")
	s.admin.ok("user", "add", "alice", s.alice.line("id"), "--admin")

	file := filepath.Join(t.TempDir(), "old.archive")
	change := s.admin.proposes("audit", "archive", "--before", "0s", "-o", file)
	archive := decode[logEvidence](s.alice.ok("verify", file, "--json"))[0]
	if refusals := s.orderArchive(t.Context(), "admin", archive.Last+1); len(refusals) != 1 || !strings.Contains(refusals[0], "2 admins") {
		t.Errorf("the owner's refusals are %q", refusals)
	}
	s.bob.audits(written, "--op", "write")
	s.alice.ok("approve", change).says("archive the entries up to")
	s.bob.audits(nil, "--op", "write")
	if copies := decode[logCopy](s.bob.ok("audit", "verify", "--json")); copies[0].Archived != archive.Last+1 {
		t.Errorf("after archiving up to entry %d: %+v", archive.Last, copies)
	}
	if len(s.orderArchive(t.Context(), "admin", archive.Last+2)) != 1 {
		t.Error("an approval covers more than was proposed")
	}

	var requests, signed atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); strings.Contains(r.Header.Get("Authorization"), bucketID) {
			signed.Add(1)
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	key := []string{server.URL + "/data", "--credentials", saved(t, "AWS_ACCESS_KEY_ID="+bucketID+"\nAWS_SECRET_ACCESS_KEY=secret\n")}
	s.admin.ok(append([]string{"bucket", "key"}, key...)...).says("untried")
	change = s.admin.proposes(append([]string{"bucket", "set"}, key...)...)
	if requests.Load() != 0 {
		t.Fatalf("one admin had the node send %d requests", requests.Load())
	}
	s.alice.ok("approve", change)
	if r := s.bob.piping(string(noise(1, 2<<20))).run("put", "large"); r.code == 0 || signed.Load() == 0 {
		t.Errorf("after the approval, a put gives %d and %d requests with the key: %s", r.code, signed.Load(), r.stderr)
	}
	s.admin.fails(2, append([]string{"bucket", "key"}, key...)...).says("too few nodes can use the bucket")
}

func TestRetiredProvidersConvictNobody(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.admin.ok("fn", "add", "same", "--jq", ".", "--providers", "all")
	r, input := s.roster(), []byte("1\n")
	dispute := &wire.Dispute{Function: r.Function("same").Wire()}
	digest := func(side string, data []byte) []byte {
		sum := sha256.Sum256(slices.Concat(make([]byte, len(attest.Salt{})), []byte(side), data))
		return sum[:]
	}
	for n, output := range [][]byte{input, nil, []byte("2\n"), []byte("2\n")} {
		if output != nil {
			work := attest.Engagement{Function: r.Function("same"), Node: quorum.Node(n)}.Sign(r.Notary(), s.key(r.Members()[n].Name), "e", 0, [][]byte{input}, [][]byte{output})
			dispute.Attestations = append(dispute.Attestations, &wire.Attestation{Work: work, Input: digest("i", input), Output: digest("o", output)})
		}
	}
	framing := proof.File(r, proof.Outvoted(r, dispute))
	file := saved(t, string(framing))
	s.admin.ok("verify", file)

	_, add := s.newcomer("m1")
	s.admin.ok("member", "replace", "n4", add)
	s.admin.fails(65, "verify", file).says("proves nothing now", "n3, n4")
	at(t, t.TempDir()).ok("verify", file).says("only while n3, n4 are members")

	// Nor does it count on the word of one member.
	s.ctl("kill", "n3")
	folder := filepath.Join(s.Home("n3"), "node", "verdicts")
	check(t, os.MkdirAll(folder, 0o700))
	check(t, os.WriteFile(filepath.Join(folder, "n1-bad-result.verdict"), framing, 0o600))
	s.ctl("start", "n3")
	s.ctl("kill", "n2") // so that every quorum includes n3
	if got := s.alice.verdicts(); len(got) != 0 {
		t.Errorf("the verdicts are %v", got)
	}
}

func TestRubbishUploadDoesNotKeepADeadNodeIn(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("rubbish", string(noise(1, 2<<20)))
	awaitFragments(t, 1, s.homes()...)
	paths, _ := fragments(t, s.homes()...)
	for _, path := range paths {
		spoil(t, path) // as if its author had sent that
	}
	sound := noise(2, 2<<20)
	s.alice.put("sound", string(sound))
	s.ctl("kill", "n4")
	m1, add := s.newcomer("m1")
	s.admin.ok("member", "replace", "n4", add)
	m1.await(&m1.stderr, "a large version is lost")
	awaitFragments(t, 1, m1.home)
	s.bob.holds("sound", sound)
	s.bob.fails(65, "get", "rubbish")
}

func TestPrefixChoosesNoCodeForExec(t *testing.T) {
	t.Parallel()
	s := up(t, "--nodes", "1")
	s.alice.put("app/TOKEN", "secret")
	s.bob.put("app/NODE-OPTIONS", "--require=./mine.js")
	s.alice.fails(2, "exec", "--env-prefix", "app/", "--", "echo", "ran").says("$NODE_OPTIONS", "--env NODE_OPTIONS=")
	s.alice.ok("exec", "--env-prefix", "app/", "--env", "NODE_OPTIONS=app/NODE-OPTIONS", "--", "printenv", "TOKEN", "NODE_OPTIONS").prints("secret\n--require=./mine.js\n")
}

func TestRevokeFailsUnlessAQuorumHasSyncedIt(t *testing.T) {
	t.Parallel()
	s := up(t, "--owners", "1")
	s.leader()
	for _, n := range []string{"n3", "n4"} {
		check(t, os.Remove(filepath.Join(s.Home(n), "node", "store", "MANIFEST"))) // its next sync fails
	}
	s.admin.fails(69, "revoke", "bob", "--timeout", "3s")
}
