// Package transparency makes the audit log checkable by those who do not keep it:
// an RFC 6962 tree, C2SP checkpoints that a quorum cosigns, proofs and archives.
// All its checks fail with [fault.ErrCorrupt].
package transparency

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
)

const (
	// OriginPrefix starts a checkpoint. The swarm's id follows.
	OriginPrefix = "quorate/swarm/"
	// MaxCheckpoint is more than a checkpoint of the largest swarm takes.
	MaxCheckpoint = 32 << 10
	// maxSize keeps tlog's arithmetic, which can loop for ever on overflow, in range.
	maxSize = 1 << 56
)

// The signature types of C2SP signed-note.
const (
	logSignature byte = 0x01
	cosignature  byte = 0x04
)

// Checkpoint is a tree's size and root, with the signatures on them checked.
type Checkpoint struct {
	tlog.Tree
	// Note is the checkpoint as text, with its signatures.
	Note []byte
	// Owners signed for the log, and Witnesses cosigned.
	Owners, Witnesses quorum.Set

	opened *note.Note
}

func corrupt(format string, args ...any) error { return fault.New(fault.ErrCorrupt, format, args...) }

// Origin returns the name of a swarm's log. A restore starts another.
func Origin(r *roster.Roster) string {
	if restored := r.Restored().Time; restored != 0 {
		return fmt.Sprintf("%s%x/restored/%d", OriginPrefix, r.Swarm(), restored)
	}
	return fmt.Sprintf("%s%x", OriginPrefix, r.Swarm())
}

func text(r *roster.Roster, tree tlog.Tree) string {
	return fmt.Sprintf("%s\n%d\n%s\n", Origin(r), tree.N, tree.Hash)
}

// noteKey is a node's identity as a [note.Verifier] and, with the private key, a
// [note.Signer]. What it signs has no zero byte, and so is no [receipt.Notary]'s message.
type noteKey struct {
	name    string
	kind    byte
	node    quorum.Node
	public  receipt.PublicKey
	private receipt.Key
	seconds uint64 // the time of a cosignature
}

func keyOf(r *roster.Roster, n quorum.Node, kind byte) noteKey {
	m := r.Members()[n]
	k := noteKey{name: Origin(r), kind: kind, node: n, public: m.Key}
	if kind == cosignature {
		k.name += "/" + strings.ReplaceAll(m.Name, "+", "%2B") // a note allows no plus
	}
	return k
}

func keysOf(r *roster.Roster) (keys []noteKey) {
	ever := quorum.First(len(r.Members()))
	for n := range r.OwnersAmong(ever).Nodes() {
		keys = append(keys, keyOf(r, n, logSignature))
	}
	for n := range ever.Nodes() {
		keys = append(keys, keyOf(r, n, cosignature))
	}
	return keys
}

// VerifierKeys returns the owners' and then the witnesses' keys, as other C2SP tools take them.
func VerifierKeys(r *roster.Roster) (keys []string) {
	for _, k := range keysOf(r) {
		keys = append(keys, fmt.Sprintf("%s+%08x+%s", k.name, k.KeyHash(), base64.StdEncoding.EncodeToString(k.typed())))
	}
	return keys
}

func (k noteKey) typed() []byte { return append([]byte{k.kind}, k.public[:]...) }

func (k noteKey) Name() string { return k.name }

func (k noteKey) KeyHash() uint32 {
	sum := sha256.Sum256(append([]byte(k.name+"\n"), k.typed()...))
	return binary.BigEndian.Uint32(sum[:])
}

func timestamped(seconds uint64, text []byte) []byte {
	return fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", seconds, text)
}

func (k noteKey) Sign(text []byte) ([]byte, error) {
	var stamp []byte
	if k.kind == cosignature {
		stamp, text = binary.BigEndian.AppendUint64(nil, k.seconds), timestamped(k.seconds, text)
	}
	return append(stamp, ed25519.Sign(k.private.Private(), text)...), nil
}

func (k noteKey) Verify(text, signature []byte) bool {
	if k.kind == cosignature {
		if len(signature) != 8+ed25519.SignatureSize {
			return false
		}
		text, signature = timestamped(binary.BigEndian.Uint64(signature), text), signature[8:]
	}
	return ed25519.Verify(k.public[:], text, signature)
}

func sign(n *note.Note, signers ...note.Signer) []byte {
	signed, err := note.Sign(n, signers...)
	if err != nil {
		panic(err) // the text is ours, and so are the names
	}
	return signed
}

// Propose returns an owner's checkpoint, for other owners to second and then for the
// witnesses to cosign.
func Propose(r *roster.Roster, owner quorum.Node, key receipt.Key, tree tlog.Tree) (Checkpoint, error) {
	signer := keyOf(r, owner, logSignature)
	signer.private = key
	return OpenProposal(r, sign(&note.Note{Text: text(r, tree)}, signer))
}

// OpenProposal checks a checkpoint that an owner has signed, however few have cosigned it.
func OpenProposal(r *roster.Roster, signed []byte) (Checkpoint, error) {
	if len(signed) > MaxCheckpoint || !strings.HasPrefix(string(signed), Origin(r)+"\n") {
		if r.Restored().Time != 0 {
			return Checkpoint{}, corrupt("it is not a checkpoint of the log that swarm %x began at its last restore", r.Swarm())
		}
		return Checkpoint{}, corrupt("it is not a checkpoint of swarm %x", r.Swarm())
	}
	keys := keysOf(r)
	verifiers := make([]note.Verifier, len(keys))
	for i, k := range keys {
		verifiers[i] = k
	}
	opened, err := note.Open(signed, note.VerifierList(verifiers...))
	if err != nil {
		return Checkpoint{}, corrupt("the checkpoint was altered: %v", err)
	}
	c := Checkpoint{Note: signed, opened: opened}
	if lines := strings.Split(opened.Text, "\n"); len(lines) > 2 {
		// What does not parse does not print the same either.
		c.N, _ = strconv.ParseInt(lines[1], 10, 64)
		c.Hash, _ = tlog.ParseHash(lines[2])
	}
	if c.N < 1 || c.N > maxSize || opened.Text != text(r, c.Tree) {
		return Checkpoint{}, corrupt("the checkpoint is malformed")
	}
	for _, k := range keys {
		switch {
		case !slices.ContainsFunc(opened.Sigs, k.made):
		case k.kind == cosignature:
			c.Witnesses |= quorum.Only(k.node)
		default:
			c.Owners |= quorum.Only(k.node)
		}
	}
	if c.Owners == 0 {
		return Checkpoint{}, corrupt("no owner has signed the checkpoint")
	}
	return c, nil
}

func (k noteKey) made(s note.Signature) bool { return s.Name == k.name && s.Hash == k.KeyHash() }

// Open checks a checkpoint that a quorum of the present members has cosigned. Two quorums
// share an honest witness, so of any two such checkpoints one extends the other.
func Open(r *roster.Roster, signed []byte) (Checkpoint, error) {
	return open(r, signed, roster.Term{Quorums: r.Quorums()})
}

// OpenSaved is [Open] for one that may be from before the members changed.
func OpenSaved(r *roster.Roster, signed []byte) (Checkpoint, error) {
	since := slices.IndexFunc(r.Terms(), func(t roster.Term) bool { return t.OldSince >= r.Restored().Epoch })
	return open(r, signed, r.Terms()[since:]...)
}

func open(r *roster.Roster, signed []byte, terms ...roster.Term) (Checkpoint, error) {
	c, err := OpenProposal(r, signed)
	if err == nil && !slices.ContainsFunc(terms, func(t roster.Term) bool { return t.Quorums.IsQuorum(c.Witnesses) }) {
		return Checkpoint{}, corrupt("%d nodes have cosigned the checkpoint, and it takes %d", (c.Witnesses & r.Quorums().All()).Len(), r.Quorums().New.Q())
	}
	return c, err
}

// Cosign returns the checkpoint's note with a witness's signature, made at that wall
// time. The witness must have checked, and durably noted, that the tree extends the
// last one that it signed.
func (c Checkpoint) Cosign(r *roster.Roster, witness quorum.Node, key receipt.Key, wall int64) []byte {
	signer := keyOf(r, witness, cosignature)
	signer.private, signer.seconds = key, uint64(max(wall, 0)/1e6)
	return sign(&note.Note{Text: c.opened.Text, Sigs: c.opened.Sigs}, signer)
}

// Seconded reports whether enough owners have signed for witnesses to cosign: f+1, or
// a majority of them if that is fewer. A witness can never go back, so a lone liar
// must not be able to show it a tree that the log will never have.
func (c Checkpoint) Seconded(r *roster.Roster) bool {
	return (c.Owners & r.Owners()).Len() > min(r.Quorums().Old.F(), r.Owners().Len()/2)
}

// With returns the checkpoint with a witness's cosignature, taken from its note.
func (c Checkpoint) With(r *roster.Roster, witness quorum.Node, cosigned []byte) (Checkpoint, error) {
	return c.with(r, keyOf(r, witness, cosignature), cosigned)
}

// WithOwner returns the checkpoint with another owner's signature, taken from its note.
func (c Checkpoint) WithOwner(r *roster.Roster, owner quorum.Node, signed []byte) (Checkpoint, error) {
	return c.with(r, keyOf(r, owner, logSignature), signed)
}

func (c Checkpoint) with(r *roster.Roster, key noteKey, signed []byte) (Checkpoint, error) {
	other, err := OpenProposal(r, signed)
	if err != nil {
		return c, err
	}
	at := slices.IndexFunc(other.opened.Sigs, key.made)
	if other.Tree != c.Tree || at < 0 {
		return c, corrupt("the node did not cosign this checkpoint")
	}
	c.opened = &note.Note{Text: c.opened.Text, Sigs: append(slices.Clip(c.opened.Sigs), other.opened.Sigs[at])}
	if c.Note = sign(c.opened); key.kind == cosignature {
		c.Witnesses |= quorum.Only(key.node)
	} else {
		c.Owners |= quorum.Only(key.node)
	}
	return c, nil
}
