// Package events is a node's part in events. It takes parcels from publishers and from
// gossip, puts them on the record, retains them, and lists them to subscribers.
package events

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"golang.org/x/time/rate"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/clock"
	"github.com/quorate/quorate/node/keeper"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	requestTimeout = 10 * time.Second
	maxRequest     = 32 << 10
	// maxArrivals is how many parcels may wait for the disk.
	maxArrivals = 32
	// denialsPerSecond bounds what users without a ticket can add to the journal.
	denialsPerSecond = 20
)

// Config is what a service needs.
type Config struct {
	Self   quorum.Node
	Dir    string
	Store  *store.Store
	Keeper *keeper.Keeper
	Dialer *swarm.Dialer
	// Record returns once decisions are in the node's journal.
	Record     func(context.Context, []*wire.Reply) error
	Extensions []event.Extension
	Log        *slog.Logger
	// Problem says why the node must answer nobody, if it must.
	Problem func() string
	// Tamper is how a test makes the node list and hand out events falsely.
	Tamper func(*wire.EventFrame)
}

// Service serves the events of all topics.
type Service struct {
	Config

	ctx      context.Context // ends when Run does
	stop     context.CancelFunc
	arrivals chan *arrival // never closed
	gossip   atomic.Pointer[pubsub.Topic]
	denials  *rate.Limiter
	hellos   *lru.Cache[receipt.Hash, receipt.PublicKey]

	mu         sync.Mutex
	shelves    map[string]*shelf
	publishers map[event.Stream]*swarm.Queue
}

// New returns a service, which the caller must then run.
func New(config Config) *Service {
	hellos, err := lru.New[receipt.Hash, receipt.PublicKey](1024)
	if err != nil {
		panic(err) // only for a size below one
	}
	s := &Service{
		Config: config, hellos: hellos, arrivals: make(chan *arrival, maxArrivals), denials: rate.NewLimiter(denialsPerSecond, 10*denialsPerSecond),
		shelves: map[string]*shelf{}, publishers: map[event.Stream]*swarm.Queue{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Run stores what arrives, drops what has expired and repairs what was missed, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	context.AfterFunc(ctx, s.stop)
	var workers sync.WaitGroup
	workers.Go(s.sweepOften)
	workers.Go(s.repairOften)
	s.commitOften()
	workers.Wait()
}

// asker is the other end of a stream: a user, or else a member.
type asker struct {
	key, connection receipt.PublicKey
	member          bool
	topic           string
}

// sees reports whether the asker may know of a parcel with that recipient.
func (a asker) sees(to []byte) bool {
	return len(to) == 0 || a.member || string(to) == string(a.key[:])
}

// check says why the asker may not go on, if it may not. A member may see all ciphertext.
func (a asker) check(r *roster.Roster, right roster.Rights) error {
	if _, serving := r.Serving(a.connection); a.member && serving && right == roster.Subscribe {
		return nil
	}
	if user := r.User(a.key); !user.May(right, a.topic, clock.Now().Wall) {
		return user.Denial(right, a.topic)
	}
	return nil
}

// lasting marks a refusal that asking again will not change.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

func (s *Service) frame() *wire.EventFrame {
	return &wire.EventFrame{Epoch: uint64(s.Keeper.Roster().Epoch())}
}

func (s *Service) refusal(err error) *wire.EventFrame {
	frame := s.frame()
	_, frame.Lasting = errors.AsType[lasting](err)
	frame.Refusal, frame.Denied = fmt.Sprintf("%.2000s", err), errors.Is(err, fault.ErrDenied)
	return frame
}

// Serve handles one stream, whose connection has that key.
func (s *Service) Serve(stream *swarm.Stream, connection receipt.PublicKey) {
	defer stream.Bind(s.ctx)()
	var request wire.EventRequest
	stream.Within(requestTimeout)
	if stream.Receive(&request, maxRequest) != nil {
		return
	}
	stream.Within(0)
	if err := s.serve(stream, connection, &request); err != nil {
		_ = stream.Send(s.refusal(err)) // the stream may be what failed
	}
}

func (s *Service) serve(stream *swarm.Stream, connection receipt.PublicKey, request *wire.EventRequest) (err error) {
	if problem := s.Problem(); problem != "" {
		return errors.New(problem)
	}
	r := s.Keeper.Roster()
	a := asker{connection: connection, member: request.Hello == nil, topic: request.Topic}
	if !a.member {
		if a.key, err = s.identify(request.Hello, connection); err != nil {
			return lasting{err}
		}
	}
	if request.Epoch > uint64(r.Epoch()) {
		return errors.New("its roster is behind")
	}
	right, action := roster.Subscribe, wire.Action_SUBSCRIBE
	if request.GetPublish() != nil {
		right, action = roster.Publish, wire.Action_PUBLISH
	}
	if err := a.check(r, right); err != nil {
		return s.deny(a, right, action, err)
	}
	sh, err := s.shelf(a.topic)
	if err != nil {
		return err
	}
	switch kind := request.Kind.(type) {
	case *wire.EventRequest_Publish:
		s.publish(stream, a, kind.Publish)
		return nil
	case *wire.EventRequest_Follow:
		return s.follow(stream, a, sh, kind.Follow)
	case *wire.EventRequest_List:
		return s.list(stream, a, sh, event.Place(kind.List))
	case *wire.EventRequest_Fetch:
		return s.fetch(stream, a, sh, kind.Fetch)
	case *wire.EventRequest_Delivered:
		return s.delivered(stream, a, kind.Delivered)
	}
	return lasting{errors.New("it does not know that request")}
}

// identify returns the user that certified a connection's key. A subscriber opens a stream
// for each fetch, so the answer is remembered.
func (s *Service) identify(hello *wire.Hello, connection receipt.PublicKey) (receipt.PublicKey, error) {
	seen := receipt.Digest("hello", connection[:], wire.Encode(hello))
	if user, known := s.hellos.Get(seen); known {
		return user, nil
	}
	user, err := journal.CheckHello(s.Keeper.Roster().Notary(), hello, connection)
	if err == nil {
		s.hellos.Add(seen, user)
	}
	return user, err
}

// reply starts a record of something that a user did.
func (s *Service) reply(a asker, action wire.Action) *wire.Reply {
	session := journal.SessionOf(a.key, a.connection)
	return &wire.Reply{Session: session[:], Name: a.topic, Action: action, User: s.Keeper.Roster().NameOf(a.key)}
}

// deny puts a denial on the record, if it is about a topic that exists, and returns it.
func (s *Service) deny(a asker, right roster.Rights, action wire.Action, denial error) error {
	if _, err := s.Keeper.Roster().Topic(a.topic); err != nil || a.member {
		return denial
	}
	if !s.denials.Allow() {
		return errors.New("it has too many denials to record")
	}
	reply := s.reply(a, action)
	reply.Kind = &wire.Reply_Refusal{Refusal: &wire.Refusal{Cause: wire.Refusal_DENIED, Right: uint32(right)}}
	if err := s.Record(s.ctx, []*wire.Reply{reply}); err != nil {
		return err
	}
	return denial
}
