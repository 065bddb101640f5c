// Package bulk is a node's part in large objects. It keeps the node's fragment of each
// in a file, serves and vouches for it, rebuilds it from the other nodes, and collects
// what no record names.
package bulk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/bulk/bucket"
	"github.com/quorate/quorate/node/bulk/remote"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/internal/wake"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/access"
	"github.com/quorate/quorate/protocols/bulk"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	patience = 10 * time.Second
	// rosterPatience is how long a request waits for the roster that it was made under.
	rosterPatience = 2 * time.Second
	// maxDoubts is how many fragments may wait to be checked. Further hints are dropped.
	maxDoubts = 64
	// wayGiven is how long a rebuild waits for each part, while users are reading.
	wayGiven = 500 * time.Millisecond
)

// Config is what a service needs.
type Config struct {
	Self quorum.Node
	Key  receipt.Key
	// Dir is for fragments, and KeyDir for the keys to buckets.
	Dir, KeyDir string
	Store       *store.Store
	Keeper      *keeper.Keeper
	Dialer      *swarm.Dialer
	// Stored returns what counts against a user's quota.
	Stored func(receipt.PublicKey) uint64
	// Problem says why the node must answer nobody, if it must.
	Problem func() string
	// Flush returns once every record that the node has taken is in the store.
	Flush func(context.Context) error
	Log   *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Config
	ctx     context.Context // ends when the node stops
	peers   *remote.Nodes
	doubts  chan bulk.Ref // never closed
	passing chan struct{} // holds a token for each part of a bucket that is in memory
	keys    keys
	ledger  ledger
	busy    atomic.Int64 // until when users count as reading, on the monotonic clock

	rebuilding sync.Mutex // held through a rebuild
	removing   sync.Mutex // held between a look at a fragment's file, and what depends on it
}

// Open returns a service, which works until ctx ends and which the caller must then run.
func Open(ctx context.Context, config Config) (*Service, error) {
	s := &Service{
		Config: config, ctx: ctx, doubts: make(chan bulk.Ref, maxDoubts), passing: make(chan struct{}, maxPassing),
		keys:   keys{open: map[string]*bucket.Bucket{}, refused: map[string]bool{}, borrowed: map[string]time.Time{}},
		ledger: ledger{bulks: map[bulk.ID]debt{}, users: map[receipt.PublicKey]uint64{}},
	}
	s.peers = remote.New(remote.Config{Dialer: s.Dialer, Roster: s.Keeper.Roster, Patience: patience, Self: s.Self, Local: s.readLocal})
	return s, s.openFolder()
}

var errMalformed = errors.New("the request is malformed")

// asker is the other end of a stream: a user, or else a member.
type asker struct {
	key    receipt.PublicKey
	member bool
}

// Serve handles one stream, whose connection has that key.
func (s *Service) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	defer stream.Bind(s.ctx)()
	var request wire.BulkRequest
	stream.Within(patience)
	if stream.Receive(&request, remote.MaxMessage) != nil {
		return
	}
	answer, err := s.serve(stream, connection, &request)
	if err != nil {
		answer = &wire.BulkAnswer{Failure: wire.BulkAnswer_REFUSED, Detail: fmt.Sprintf("%.1000s", err)}
		if errors.Is(err, remote.ErrLacking) {
			answer.Failure = wire.BulkAnswer_LACKING
		} else if errors.Is(err, fault.ErrDenied) {
			answer.Failure = wire.BulkAnswer_DENIED
		} else if errors.Is(err, fault.ErrInvalid) {
			answer.Failure = wire.BulkAnswer_INVALID
		}
	}
	if answer != nil {
		_ = stream.Send(answer) // the stream may be what failed
	}
}

// serve returns the last answer, unless it has sent that itself.
func (s *Service) serve(stream *swarm.Stream, connection receipt.PublicKey, request *wire.BulkRequest) (_ *wire.BulkAnswer, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, rosterPatience)
	defer cancel()
	r := s.Keeper.Await(ctx, func(r *roster.Roster) bool { return uint64(r.Epoch()) >= request.Epoch })
	a := asker{connection, request.Hello == nil}
	if !a.member {
		if a.key, err = journal.CheckHello(r.Notary(), request.Hello, connection); err != nil {
			return nil, err
		}
	}
	if uint64(r.Epoch()) < request.Epoch {
		return nil, errors.New("its roster is behind")
	}
	if err := s.admit(a, request); err != nil {
		return nil, err
	}
	ref := bulk.Ref{BulkRef: request.Ref}
	switch kind := request.Kind.(type) {
	case *wire.BulkRequest_Survey:
		return s.survey(kind.Survey)
	case *wire.BulkRequest_Upload:
		return new(wire.BulkAnswer), s.receive(stream, ref, bulk.Code(kind.Upload), func(id bulk.ID, more uint64) error {
			return cmp.Or(s.admit(a, request), s.charge(a, id, more))
		})
	case *wire.BulkRequest_Store:
		return new(wire.BulkAnswer), s.store(stream, a, ref, kind.Store)
	case *wire.BulkRequest_Key:
		return new(wire.BulkAnswer), s.setKey(s.ctx, kind.Key)
	case *wire.BulkRequest_Borrow:
		return s.lendKey(kind.Borrow)
	case *wire.BulkRequest_Read:
		return nil, s.givingWay(a, func() error { return s.read(stream, ref, kind.Read) })
	case *wire.BulkRequest_Vouch:
		return s.vouch(r, ref)
	case *wire.BulkRequest_Discard:
		// The bucket is every node's, so one that lags must not act alone.
		if ref.Bucket != 0 && !s.abandoned(ref.ID(), false) {
			return nil, errors.New("not every member says that no record names it")
		}
		return new(wire.BulkAnswer), s.discard(ref)
	case *wire.BulkRequest_Mend:
		select {
		case s.doubts <- ref:
		default:
		}
		return new(wire.BulkAnswer), nil
	}
	return nil, errors.New("it does not know that request: upgrade it")
}

// admit says why a request may not go on, if it may not.
func (s *Service) admit(a asker, request *wire.BulkRequest) (err error) {
	r, ref := s.Keeper.Roster(), bulk.Ref{BulkRef: request.Ref}
	_, serving := r.Serving(a.key)
	may := !a.member
	switch request.Kind.(type) {
	case *wire.BulkRequest_Survey, *wire.BulkRequest_Borrow:
		may = a.member && serving
	case *wire.BulkRequest_Key:
		may = !a.member && r.IsAdmin(a.key)
	case *wire.BulkRequest_Upload, *wire.BulkRequest_Store, *wire.BulkRequest_Discard:
		err = a.entitled(r, ref, roster.Write, false)
	case *wire.BulkRequest_Vouch:
		err = a.entitled(r, ref, roster.Write, true)
	default:
		may, err = !a.member || serving, a.entitled(r, ref, access.RightsFor(wire.Action_SETTLE), true)
	}
	if !may {
		return errors.New("the asker may not ask that")
	} else if problem := s.Problem(); problem != "" && !r.IsRecovery(a.key) { // a restore loads while the node is closed
		return errors.New(problem)
	}
	return err
}

// entitled checks a ref, and the asker's right to it. Ciphertext is open to members, admins,
// and whoever may see a small body of the name. Only its author makes a bulk, but a restore
// may bring one back.
func (a asker) entitled(r *roster.Roster, ref bulk.Ref, anyOf roster.Rights, whole bool) error {
	switch user := r.User(a.key); {
	case ref.Check(whole) != nil || !names.Valid(ref.Name):
		return errMalformed
	case a.member, r.IsRecovery(a.key), r.IsAdmin(a.key) && anyOf != roster.Write:
	case !user.May(anyOf, ref.Name, clock.Now().Wall), anyOf == roster.Write && string(ref.Author) != string(a.key[:]):
		return user.Denial(anyOf&-anyOf, ref.Name)
	}
	return nil
}

func partOf(p *wire.BulkPart) bulk.Part {
	return bulk.Part{Kind: p.GetKind(), Index: int(p.GetIndex())}
}

// givingWay slows another node's rebuild while users read, and never stops it.
func (s *Service) givingWay(a asker, read func() error) error {
	if a.member && int64(clock.Now().Mono) < s.busy.Load() {
		wake.Sleep(s.ctx, wayGiven)
	}
	err := read()
	if !a.member && err == nil {
		s.busy.Store(int64(clock.Now().Mono + wayGiven))
	}
	return err
}

// read sends an answer and then a part. A fragment is left to its reader to verify.
func (s *Service) read(stream *swarm.Stream, ref bulk.Ref, wanted *wire.BulkPart) error {
	part := partOf(wanted)
	if ref.PartSize(part) == 0 {
		return errMalformed
	} else if ref.Bucket != 0 {
		return s.pass(stream, ref, part)
	}
	f, err := s.openFor(ref, part, bulk.Code(wanted.GetCode()))
	if err != nil {
		return err
	}
	defer f.close()
	if stream.Send(&wire.BulkAnswer{Cover: uint64(f.Cover)}) == nil {
		buffer := buffers.Get().(*buffer)
		defer buffers.Put(buffer)
		_, _ = io.CopyBuffer(stream, f.Section(part), buffer[:]) // the reader sees that it is short
	}
	return nil
}

func (s *Service) readLocal(ref bulk.Ref, part bulk.Part, code bulk.Code) (bulk.Piece, error) {
	piece := bulk.Piece{Node: s.Self, Chunk: part.Index}
	f, err := s.openFor(ref, part, code)
	if err != nil {
		return piece, err
	}
	defer f.close()
	piece.Cover = f.Cover
	piece.Data, err = f.Read(part)
	return piece, err
}

// vouch also renews the time for which the bulk is kept without a record.
func (s *Service) vouch(r *roster.Roster, ref bulk.Ref) (_ *wire.BulkAnswer, err error) {
	codes := bulk.AnyCode
	if ref.Bucket != 0 {
		err = s.inBucket(ref)
	} else if codes = s.renew(r, ref); codes == 0 {
		err = remote.ErrLacking
	}
	if err != nil {
		return nil, err
	}
	return &wire.BulkAnswer{Receipt: ref.Vouch(r.Notary(), s.Self, s.Key, codes, clock.Now().Wall)}, nil
}

// renew touches the node's fragments of a bulk, and returns their codes.
func (s *Service) renew(r *roster.Roster, ref bulk.Ref) (codes uint64) {
	s.removing.Lock()
	defer s.removing.Unlock()
	for _, layout := range s.layouts(r) {
		if s.has(ref, layout.Code) && touch(s.path(ref.ID(), layout.Code)) == nil {
			codes |= layout.Code.Bit()
		}
	}
	return codes
}

// layouts returns those in which this node should have a fragment.
func (s *Service) layouts(r *roster.Roster) (own []bulk.Layout) {
	for _, layout := range bulk.Layouts(r.Quorums()) {
		if layout.Cover.Has(s.Self) {
			own = append(own, layout)
		}
	}
	return own
}

func (s *Service) survey(id []byte) (*wire.BulkAnswer, error) {
	if len(id) != len(bulk.ID{}) {
		return nil, errMalformed
	}
	ref, err := s.recorded(bulk.ID(id))
	answer := &wire.BulkAnswer{Recorded: ref.BulkRef != nil}
	r := s.Keeper.Roster()
	for _, b := range r.Buckets() {
		info, err := os.Stat(s.markerPath(bulk.ID(id), uint64(b.Epoch)))
		answer.Fresh = answer.Fresh || err == nil && time.Since(info.ModTime()) <= grace
	}
	for _, layout := range s.layouts(r) {
		if answer.Recorded && s.has(ref, layout.Code) {
			answer.Codes |= layout.Code.Bit()
		}
	}
	return answer, err
}
