package child

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	// maxTempDir keeps a socket's path within the 104 bytes that macOS allows.
	maxTempDir = 70
	// acceptPause is the rest after a failed accept, such as for want of file descriptors.
	acceptPause = 10 * time.Millisecond
)

// server listens for a command's descendants. Its socket is in a folder that
// only this system user can enter.
type server struct {
	handler  func(context.Context, net.Conn)
	socket   string
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// serve carries out requests under the holds.
func serve(holds []Hold) (*server, error) { return listen(held(holds).handle) }

type held []Hold

func listen(handler func(context.Context, net.Conn)) (*server, error) {
	parent := os.TempDir()
	if len(parent) > maxTempDir || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "quorate-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for the lock's socket: %w; set TMPDIR to a writable folder", err)
	}
	s := &server{handler: handler, socket: filepath.Join(dir, "hold")}
	if s.listener, err = net.Listen("unix", s.socket); err != nil {
		_ = os.Remove(dir)
		return nil, fmt.Errorf("open the lock's socket: %w; set TMPDIR to a local folder", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

// close returns once no request is using the holds.
func (s *server) close() {
	s.cancel()
	_ = s.listener.Close()
	s.running.Wait()
	_ = os.Remove(filepath.Dir(s.socket))
}

func (s *server) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := s.listener.Accept()
		if err == nil {
			s.running.Go(func() { s.handler(ctx, conn) })
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(acceptPause):
		}
	}
}

func (h held) handle(ctx context.Context, conn net.Conn) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	received, err := decode[call](conn)
	if err != nil {
		return
	}
	// A caller that goes away takes its request with it.
	watcher.Go(func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	})
	object, err := h.apply(ctx, received)
	if ctx.Err() != nil {
		return // the caller is gone, or learns from the silence that the hold has ended
	}
	answer := reply{Version: object.Version, Data: object.Data, Large: object.Large}
	if err != nil {
		answer = reply{Failure: newFailure(err, err.Error())}
	}
	_ = json.NewEncoder(conn).Encode(answer)
}

func (h held) apply(ctx context.Context, c call) (client.Object, error) {
	i := slices.IndexFunc(h, func(hold Hold) bool { return hold.Name() == c.Name })
	if i < 0 {
		return client.Object{}, fault.New(client.ErrLockLost, "the enclosing quorate lock does not hold %q; leave %s as it was set", c.Name, holdsVariable)
	}
	if err := firstLoss(h); err != nil {
		return client.Object{}, err
	}
	if !c.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.Deadline)
		defer cancel()
	}
	return c.apply(ctx, h[i])
}
