package attest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	// MaxRecord bounds a record, and also all that one function makes of one line of input.
	MaxRecord = 1 << 20
	// MaxBatch is how many records go to a provider at once.
	MaxBatch = 4096
	// BatchBytes, and then one more record, fit in a frame.
	BatchBytes = 2 << 20
	// MaxModule is the size of the largest WASI module.
	MaxModule = 32 << 20

	maxWork                     = 256
	workPurpose receipt.Purpose = "function work"
)

// An input or an output is lines of JSON, each with its newline. An output may instead
// be errorMark and the function's error, which is a result like any other.
const errorMark = '!'

// ErrorOutput returns the output that stands for a function's error.
func ErrorOutput(message string) []byte {
	const most = 500
	return append([]byte{errorMark}, message[:min(len(message), most)]...)
}

// Salt keys the digests of one run, since a plain hash of a short record can be guessed.
// Only the portal and the providers have it. An input's digest binds it, so a user gains
// nothing by giving providers different ones.
type Salt [16]byte

// leaves computes the leaves of a batch's tree.
type leaves struct {
	salt   Salt
	buffer []byte
	leaf   [2 * sha256.Size]byte
}

func (l *leaves) digest(side byte, data []byte) [sha256.Size]byte {
	l.buffer = append(append(append(l.buffer[:0], l.salt[:]...), side), data...)
	return sha256.Sum256(l.buffer)
}

func (l *leaves) of(input, output []byte) []byte {
	in, out := l.digest('i', input), l.digest('o', output)
	return append(append(l.leaf[:0], in[:]...), out[:]...)
}

func (s Salt) tree(inputs, outputs [][]byte) receipt.Tree {
	l, hashes := leaves{salt: s}, make([]receipt.Hash, len(outputs))
	for i, output := range outputs {
		hashes[i] = receipt.Leaf(l.of(inputs[i], output))
	}
	return receipt.NewTree(hashes)
}

// Engagement is one provider's work on one function, for one run.
type Engagement struct {
	Function *roster.Function
	Node     quorum.Node
	Salt     Salt
}

// Sign vouches, with one signature, for the outputs of the first one or more inputs.
func (e Engagement) Sign(notary receipt.Notary, key receipt.Key, engine string, wall int64, inputs, outputs [][]byte) *wire.Signed {
	function, root := e.Function.Digest(), e.Salt.tree(inputs, outputs).Root()
	body := wire.Encode(&wire.Work{Function: function[:], Node: uint32(e.Node), Root: root[:], Count: uint32(len(outputs)), Engine: engine, Wall: wall})
	return &wire.Signed{Body: body, Signature: notary.Sign(key, workPurpose, body)}
}

// Accept fills in a job's answer, if the provider has signed it.
func (e Engagement) Accept(r *roster.Roster, job *Job, results *wire.Results) error {
	outputs := results.Outputs
	answered := len(outputs)
	if results.Limit != "" {
		answered++
	}
	if answered == 0 || answered > len(job.Inputs) || slices.ContainsFunc(outputs, func(o []byte) bool { return len(o) > MaxRecord }) {
		return errors.New("its answer does not fit the batch")
	}
	if len(outputs) > 0 {
		work, err := openWork(r, e.Function, results.Work)
		if err != nil {
			return err
		}
		tree := e.Salt.tree(job.Inputs, outputs)
		if root := tree.Root(); work.Node != uint32(e.Node) || int(work.Count) != len(outputs) || !bytes.Equal(work.Root, root[:]) {
			return errors.New("it signed other results than it gave")
		}
		job.Engine, job.work, job.tree, job.salt = work.Engine, results.Work.Detached(), tree, e.Salt
	}
	job.Outputs, job.Limit = outputs, results.Limit[:min(len(results.Limit), 200)]
	return nil
}

func openWork(r *roster.Roster, f *roster.Function, signed *wire.Signed) (*wire.Work, error) {
	work, function := new(wire.Work), f.Digest()
	if signed.SizeVT() > maxWork || work.UnmarshalVT(signed.GetBody()) != nil || len(work.Root) != sha256.Size || !bytes.Equal(work.Function, function[:]) {
		return nil, errors.New("a receipt is malformed, or is for another function")
	}
	if work.Node >= uint32(len(r.Members())) || !f.Providers.Has(quorum.Node(work.Node)) ||
		!r.Notary().Verify(r.Members()[work.Node].Key, workPurpose, signed.Body, signed.Signature) {
		return nil, errors.New("a receipt is not signed by a provider of the function")
	}
	return work, nil
}

// attestation returns the proof of a vote, or nil if its job did not go through [Engagement.Accept].
func (v vote) attestation() *wire.Attestation {
	if v.job.work == nil {
		return nil
	}
	l := leaves{salt: v.job.salt}
	leaf := l.of(v.job.Inputs[v.index], v.output())
	return &wire.Attestation{Work: v.job.work, Index: uint32(v.index), Path: v.job.tree.Path(v.index), Input: leaf[:sha256.Size], Output: leaf[sha256.Size:]}
}

// Answer is what a provider provably made of an input.
type Answer struct {
	Work *wire.Work
	// Output is a digest.
	Output []byte
}

// Node returns the provider.
func (a Answer) Node() quorum.Node { return quorum.Node(a.Work.Node) }

// OpenDispute returns a dispute's function, and its two or more answers, each by another
// provider and all to one input.
func OpenDispute(r *roster.Roster, d *wire.Dispute) (*roster.Function, []Answer, error) {
	f, ok := roster.ParseFunction(d.GetFunction())
	if !ok || len(d.Attestations) < 2 {
		return nil, nil, errors.New("a dispute is malformed")
	}
	var answers []Answer
	var nodes quorum.Set
	for _, a := range d.Attestations {
		work, err := openWork(r, f, a.GetWork())
		if err != nil {
			return nil, nil, err
		}
		if len(a.Input) != sha256.Size || !receipt.Includes(receipt.Hash(work.Root), work.Count, a.Index, slices.Concat(a.Input, a.Output), a.Path) {
			return nil, nil, errors.New("a result is not the one that its provider signed")
		}
		answer := Answer{work, a.Output}
		if nodes.Has(answer.Node()) || !bytes.Equal(a.Input, d.Attestations[0].Input) {
			return nil, nil, errors.New("the results are not those of different providers for one input")
		}
		answers, nodes = append(answers, answer), nodes|quorum.Only(answer.Node())
	}
	return f, answers, nil
}

// OpenInputs returns the records of an encoded batch, which point into it.
func OpenInputs(frame []byte) (records [][]byte, err error) {
	// The decoder would first allocate for millions of empty records.
	for len(frame) > 0 {
		field, kind, tag := protowire.ConsumeTag(frame)
		if tag < 0 || field != 1 || kind != protowire.BytesType {
			return nil, errors.New("the batch is malformed")
		}
		record, size := protowire.ConsumeBytes(frame[tag:])
		if size < 0 || len(record) > MaxRecord || len(records) == MaxBatch {
			return nil, errors.New("the batch is malformed, or over a limit")
		}
		records, frame = append(records, record), frame[tag+size:]
	}
	return records, nil
}
