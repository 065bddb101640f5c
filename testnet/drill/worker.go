package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/testnet"
	"github.com/quorate/quorate/testnet/internal/register"
)

// worker is a client process. It works until it is killed.
type worker struct {
	*client.Client
	user, label string
	count       atomic.Uint64
	history     *os.File
}

func work(ctx context.Context, net testnet.Net, host string) (err error) {
	w := &worker{user: users[host], label: fmt.Sprint(host, "-", now().Milliseconds())}
	if w.history, err = os.OpenFile(historyPath(net.Dir), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	err = persist(ctx, "connect", func(ctx context.Context) (err error) {
		w.Client, err = client.Open(ctx, client.Options{Home: net.Home(w.user)})
		return err
	})
	if err != nil {
		return err
	}

	for _, step := range []func(context.Context){w.access, w.access, w.access, w.hold, w.hold, w.publish, w.compute} {
		go func() {
			for ctx.Err() == nil {
				step(ctx)
				sleep(ctx, rand.N(120*time.Millisecond))
			}
		}()
	}
	server := &http.Server{Addr: metricsAddress(host), Handler: promhttp.Handler(), ReadTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.ListenAndServe()
}

// name returns one of a few that all clients share. They move on now and then, which keeps each history short.
func name() string { return fmt.Sprintf("drill/%d/%d", now()/(20*time.Second), rand.N(4)) }

// impatient bounds an operation, at times so tightly that it is given up part-way.
func impatient(ctx context.Context) (context.Context, context.CancelFunc) {
	if rand.N(20) == 0 {
		return context.WithTimeout(ctx, rand.N(15*time.Millisecond))
	}
	return context.WithTimeout(ctx, 4*time.Second)
}

func (w *worker) begin(verb, name string) *record {
	return &record{ID: fmt.Sprint(w.label, "-", w.count.Add(1)), User: w.user, Name: name, Verb: verb, Start: now()}
}

func (w *worker) note(r *record) {
	if err := json.NewEncoder(w.history).Encode(r); err != nil {
		panic(err) // an operation that is not on record would void the checks
	}
}

// end notes how an operation ended.
func (w *worker) end(r *record, err error) {
	r.End = now()
	is := func(kind error) bool { return errors.Is(err, kind) }
	switch {
	case err == nil:
		r.Outcome = register.Succeeded
	case is(client.ErrCorrupt) || is(client.ErrDenied) || is(client.ErrInvalid):
		r.Problem = err.Error()
	case slices.ContainsFunc([]error{client.ErrNoQuorum, client.ErrBusy, client.ErrLockLost, context.DeadlineExceeded}, is):
	case is(client.ErrNotFound):
		r.Outcome = register.NotFound
	case is(client.ErrConflict):
		r.Outcome = register.Conflict
	default:
		r.Problem = err.Error()
	}
	w.note(r)
}

// object is a name, with or without a hold on it.
type object interface {
	Get(context.Context, ...client.ReadOption) (client.Object, error)
	Put(context.Context, []byte, ...client.WriteOption) (uint64, error)
	Remove(context.Context, ...client.WriteOption) (uint64, error)
}

func (w *worker) do(ctx context.Context, o object, r *record) *record {
	ctx, cancel := impatient(ctx)
	defer cancel()
	var options []client.WriteOption
	if r.IfVersion != nil {
		options = append(options, client.IfVersion(*r.IfVersion))
	}
	var err error
	switch r.Verb {
	case "get":
		var got client.Object
		if got, err = o.Get(ctx); err == nil {
			r.Result = register.State{Version: got.Number, Value: valueOf(got.Data)}
		}
	case "put":
		r.Value = r.ID
		w.note(r)
		r.Result.Version, err = o.Put(ctx, content(r.Value), options...)
	case "rm":
		w.note(r)
		r.Result.Version, err = o.Remove(ctx, options...)
	}
	w.end(r, err)
	return r
}

// access reads, writes or deletes an object, or writes it if it has not changed since a read.
func (w *worker) access(ctx context.Context) {
	o := client.Unheld{Client: w.Client, Name: name()}
	verb := [...]string{"get", "get", "get", "get", "get", "put", "put", "put", "put", "rm"}[rand.N(10)]
	if r := w.do(ctx, o, w.begin(verb, o.Name)); verb == "get" && r.Outcome == register.Succeeded && rand.N(3) == 0 {
		swap := w.begin("put", o.Name)
		swap.IfVersion = &r.Result.Version
		w.do(ctx, o, swap)
	}
}

// hold takes a lock with a short lease, reads under it, and writes too if it is exclusive.
func (w *worker) hold(ctx context.Context) {
	r, options := w.begin("lock", name()), []client.LockOption{client.Lease(time.Second + rand.N(time.Second))}
	if group := [...]string{"", "", "", "", "read", "red", "blue"}[rand.N(7)]; group != "" {
		options = append(options, client.InGroup(group))
	}
	waiting, cancel := impatient(ctx)
	defer cancel()
	h, err := w.Lock(waiting, r.Name, options...)
	if err != nil {
		w.end(r, err)
		return
	}
	promised := func() (at, until time.Duration) {
		at = now()
		if left := h.Remaining(); left > 0 {
			return at, at + left
		}
		return at, r.Until
	}
	r.Outcome, r.Group, r.Fence = register.Succeeded, h.Group(), h.Fence()
	r.End, r.Until = promised()
	w.note(r)

	read := w.begin("get", r.Name)
	read.Start = r.Start // a hold pins the object as it enters
	if w.do(ctx, h, read); r.Group == "" {
		write := w.do(ctx, h, w.begin("put", r.Name))
		if read.Outcome == register.Succeeded && write.Outcome == register.Succeeded && write.Result.Version != read.Result.Version+1 {
			r.Problem = fmt.Sprintf("under one hold, version %d followed %d", write.Result.Version, read.Result.Version)
		}
	}
	sleep(ctx, rand.N(20*time.Millisecond))
	r.Until = min(promised())
	w.note(r)
	releasing, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	_ = h.Release(releasing) // the lease ends it otherwise
}

// publish sends a stream of events, each of which names the stream and its own place.
func (w *worker) publish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	r := w.begin("publish", topic)
	p, err := w.Publisher(ctx, topic, client.PublishOptions{})
	for err == nil && r.Result.Version < 50 {
		if err = p.Publish(ctx, fmt.Append(nil, r.ID, " ", r.Result.Version+1), nil); err == nil {
			r.Result.Version++
			w.note(r)
			sleep(ctx, rand.N(400*time.Millisecond))
		}
	}
	if p != nil {
		err = cmp.Or(err, p.Close(ctx))
	}
	w.end(r, err)
}

// compute runs the function. Even a run that fails must have given only right outputs.
func (w *worker) compute(ctx context.Context) {
	sleep(ctx, rand.N(12*time.Second))
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	var in, want, got strings.Builder
	for range 300 {
		n := rand.N(1_000_000)
		fmt.Fprintln(&in, n)
		fmt.Fprintln(&want, 2*n+1)
	}
	r := w.begin("run", function)
	_, err := w.Run(ctx, []string{function}, strings.NewReader(in.String()), &got, client.RunOptions{})
	if !strings.HasPrefix(want.String(), got.String()) || err == nil && got.Len() != want.Len() {
		r.Problem = "the output is wrong"
	}
	w.end(r, err)
}
