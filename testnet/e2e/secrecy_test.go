package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quorate/quorate/crypto/seal"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// shares works out each node's share of a capsule from its share file.
func (s *swarm) shares(capsule *threshold.Capsule) (shares []threshold.Share) {
	s.t.Helper()
	for _, n := range s.nodes() {
		key, err := threshold.ParseKeyShare(readFile(s.t, s.Home(n), "node", "share.key"))
		check(s.t, err)
		value, err := key.Share(capsule)
		check(s.t, err)
		shares = append(shares, threshold.Share{Index: key.Index(), Value: value})
	}
	return shares
}

// reveals reports whether data holds a secret, raw or as a program would print it.
func reveals(data, secret []byte) bool {
	spellings := []string{string(secret), hex.EncodeToString(secret), strings.Trim(fmt.Sprintf("%d", secret), "[]"), strings.Trim(strconv.Quote(string(secret)), `"`)}
	for skip := range 3 { // base64 depends on where in a longer text the secret starts
		whole := secret[skip:]
		spellings = append(spellings, base64.StdEncoding.EncodeToString(whole[:len(whole)/3*3]))
	}
	return slices.ContainsFunc(spellings, func(text string) bool { return bytes.Contains(data, []byte(text)) })
}

// files returns the content of every file under the nodes' homes, by relative path.
func (s *swarm) files() map[string][]byte {
	s.t.Helper()
	files := map[string][]byte{}
	for _, n := range s.nodes() {
		check(s.t, filepath.WalkDir(s.Home(n), func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Type().IsRegular() {
				data := readFile(s.t, path)
				// The store's logs are mostly room to grow. A secret may end in zeros, too.
				end := min(len(bytes.TrimRight(data, "\x00"))+64, len(data))
				files[strings.TrimPrefix(path, s.Dir+"/")] = bytes.Clone(data[:end])
			}
			return err
		}))
	}
	return files
}

func TestNoNodeHoldsThePlaintextOrAKey(t *testing.T) {
	t.Parallel()
	s := up(t)
	const name = "prod/db-password"
	secret := rand.Text()
	s.alice.put(name, secret)
	s.alice.put("large", strings.Repeat(secret, 10000))
	s.bob.gets(name, secret)
	s.bob.gets("large", strings.Repeat(secret, 10000))
	s.bob.ok("lock", name, "--", "quorate", "get", name).prints(secret)
	s.carol.fails(77, "get", name)
	s.alice.audits([]string{"alice write " + name + " v1 ok"}, "--name", name, "--op", "write")

	capsule := s.stored(name).Capsule
	shares := s.shares(capsule)
	objectKey, err := s.roster().Key().Combine(capsule, shares)
	check(t, err)
	recovery, err := home.ReadRecovery(s.Home("recovery.key"))
	check(t, err)

	// A killed node leaves its write-ahead logs, where nothing is compressed yet.
	for _, n := range s.nodes() {
		s.ctl("kill", n)
	}
	files := s.files()
	where := func(secret []byte) (paths []string) {
		for path, data := range files {
			if reveals(data, secret) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	if !slices.ContainsFunc(where([]byte(name)), func(path string) bool { return strings.Contains(path, "/store/") }) {
		t.Fatal("the search does not even find the object's name in a store")
	}
	secrets := map[string][]byte{
		"the plaintext": []byte(secret), "the object's key": objectKey, "the swarm key's seed": recovery.Seed[:], "alice's key": s.key("alice").Private().Seed(),
	}
	for i, n := range s.nodes() {
		secrets[n+"'s share of the object's key"] = shares[i].Value
		own := n + "/node/share.key"
		if paths := where(files[own][2:]); !slices.Equal(paths, []string{own}) {
			t.Errorf("%s's share of the swarm key is in %v, want only its own file", n, paths)
		}
	}
	for what, secret := range secrets {
		if paths := where(secret); paths != nil {
			t.Errorf("%s is in %v", what, paths)
		}
	}
	if paths := where(capsule.Bytes()); len(paths) < 3 || slices.ContainsFunc(paths, func(path string) bool { return filepath.Base(path) != "blobs" }) {
		t.Errorf("the capsule is in %v, want a quorum's blob files, where it can be erased, and nowhere else", paths)
	}
}

func TestAnyQuorumOfSharesOpensACapsuleAndNoFewerDo(t *testing.T) {
	t.Parallel()
	for nodes, q := range map[int]int{4: 3, 7: 5} {
		t.Run(fmt.Sprint(q, " of ", nodes), func(t *testing.T) {
			t.Parallel()
			s := up(t, "--nodes", strconv.Itoa(nodes))
			s.alice.put("secret", "swordfish")
			stored, key := s.stored("secret"), s.roster().Key()
			shares := s.shares(stored.Capsule)
			// The true key only counts too few shares. Under its first q-1 commitments
			// they are really combined, which works if the polynomial is too short.
			lenient, err := threshold.ParsePublicKey(key.Bytes()[:32*(q-1)])
			check(t, err)

			for set := range quorum.Set(1 << nodes) {
				var some []threshold.Share
				for n := range set.Nodes() {
					some = append(some, shares[n])
				}
				objectKey, err := key.Combine(stored.Capsule, some)
				if len(some) >= q {
					check(t, err)
					if data, err := seal.Open(stored.Body, objectKey); err != nil || string(data) != "swordfish" {
						t.Errorf("shares %b open %q, %v", set, data, err)
					}
				} else if err == nil {
					t.Errorf("shares %b open the capsule", set)
				}
				if _, err := lenient.Combine(stored.Capsule, some); len(some) == q-1 && !errors.Is(err, threshold.ErrWrongShares) {
					t.Errorf("interpolating shares %b: %v, want wrong shares", set, err)
				}
			}
		})
	}
}

func shareOf(name string, capsule []byte) (*wire.Message, *wire.Extra) {
	return fetch(name, &wire.Fetch{Share: true, Capsule: history.CapsuleDigest(capsule)}), &wire.Extra{Capsule: capsule}
}

func TestCapsuleMovedToAnotherNameYieldsNoShare(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.admin.ok("grant", "carol", "read,write", "public/")
	s.alice.put("secret/a", "swordfish")
	s.alice.put("public/a", "hello")
	secret, public := s.stored("secret/a"), s.stored("public/a")
	relabelled := bytes.Replace(secret.Capsule.Bytes(), []byte("secret/a"), []byte("public/a"), 1)
	r := s.roster()

	for n, want := range s.shares(public.Capsule) {
		carol := s.talk("carol", quorum.Node(n))
		if a := carol.ask(shareOf("public/a", public.Capsule.Bytes())); !bytes.Equal(a.extra.GetShare(), want.Value) {
			t.Fatalf("n%d gives no true share for a capsule under its own name: %v", n+1, a.Reply)
		}
		for _, try := range []struct {
			how, name string
			capsule   []byte
			cause     wire.Refusal_Cause
		}{
			{"under its own name", "secret/a", secret.Capsule.Bytes(), wire.Refusal_DENIED},
			{"under a name that she may read", "public/a", secret.Capsule.Bytes(), wire.Refusal_INVALID},
			{"with its label rewritten", "public/a", relabelled, wire.Refusal_INVALID},
		} {
			if a := carol.ask(shareOf(try.name, try.capsule)); a.hasShare() || a.GetRefusal().GetCause() != try.cause {
				t.Errorf("n%d answers the secret's capsule %s with %v, want %v and no share", n+1, try.how, a.Reply, try.cause)
			}
		}

		// Nor can she store it as an object of her own, to read it from there.
		const name, hold, fence = "public/b", 2, 1 << 30
		request := &wire.Message_Request{Request: &wire.Request{LeaseMs: 60000, Fence: fence}}
		grant := carol.ask(&wire.Message{Id: hold, Name: name, Action: wire.Action_WRITE, Kind: request}, nil).GetGrant()
		storeAndRead := func(sealed history.Sealed) (stored, read answer) {
			hist := &wire.Hist{Name: name, Version: 1, Fence: fence, Size: uint64(len("swordfish")), Epoch: uint64(r.Epoch())}
			hist.Body, hist.Capsule = sealed.Digests()
			record := history.Sign(r.Notary(), s.key("carol"), hist)
			store := &wire.Message_Store{Store: &wire.Store{Hold: hold, Mark: record.Mark(), Record: record.Signed}}
			stored = carol.ask(&wire.Message{Id: 3, Name: name, Action: wire.Action_WRITE, Kind: store}, &wire.Extra{Body: sealed.Body, Grant: grant.GetSerial()})
			return stored, carol.ask(fetch(name, &wire.Fetch{Version: 1, Hash: record.Hash[:], Share: true}), nil)
		}
		if stored, read := storeAndRead(secret); stored.GetRefusal() == nil || read.hasShare() {
			t.Errorf("n%d answers a copy of the secret with %v, and its read with %v", n+1, stored.Reply, read.Reply)
		}
		own, err := history.Seal(r, name, []byte("her own"))
		check(t, err)
		if stored, read := storeAndRead(own); !read.hasShare() {
			t.Errorf("n%d answers her own object with %v, and its read with %v", n+1, stored.Reply, read.Reply)
		}
	}
}

func TestRequestReplayedByANodeYieldsNoShare(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.alice.put("secret", "swordfish")
	capsule := s.stored("secret").Capsule
	s.ctl("kill", "n4") // the test takes its place, with its key
	n4 := s.key("n4")
	n4Key := n4.Public()
	asItself := journal.NewSender(s.roster().Notary(), n4, n4Key)

	for i, want := range s.shares(capsule)[:3] {
		n := quorum.Node(i)
		alice := s.talk("alice", n)
		request := alice.sign(shareOf("secret", capsule.Bytes()))
		readdressed := new(wire.ClientFrame)
		check(t, readdressed.UnmarshalVT(wire.Encode(request)))
		readdressed.Envelope.User, readdressed.Envelope.Connection = n4Key[:], n4Key[:]

		for _, try := range []struct {
			how   string
			hello *journal.Sender
			frame *wire.ClientFrame
		}{
			{"after her hello", alice.sender, request},
			{"after its own hello", asItself, request},
			{"in its own name", asItself, readdressed},
		} {
			if a := s.dial(n, n4, try.hello).send(try.frame); a.Reply != nil {
				t.Errorf("n%d answers alice's request, replayed by n4 %s, with %v", n+1, try.how, a.Reply)
			}
		}
		if a := s.dial(n, n4, asItself).ask(shareOf("secret", capsule.Bytes())); a.hasShare() || a.GetRefusal().GetCause() != wire.Refusal_DENIED {
			t.Errorf("n%d answers n4's own request with %v, want a denial", n+1, a.Reply)
		}

		if a := alice.send(request); !bytes.Equal(a.extra.GetShare(), want.Value) {
			t.Errorf("n%d answers the very same request from alice with %v, want its share", n+1, a.Reply)
		}
		if a := alice.send(request); a.Reply != nil {
			t.Errorf("n%d answers one request twice: %v", n+1, a.Reply)
		}
	}
}
