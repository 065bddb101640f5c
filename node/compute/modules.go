package compute

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	partSize = 256 << 10
	// fetchTime is how long one provider may take to hand over a module.
	fetchTime = 30 * time.Second
	// unclaimed is how long a module is kept while no function has it.
	unclaimed = 7 * 24 * time.Hour
)

func (s *Service) modulePath(hash receipt.Hash) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%x.wasm", hash))
}

// Upload gives a provider a module, for the admin of that hello, and returns once it is synced.
func Upload(ctx context.Context, dialer *swarm.Dialer, to roster.Member, hello *wire.Hello, module []byte, patience time.Duration) error {
	hash := sha256.Sum256(module)
	stream, err := request(ctx, dialer, to, &wire.ModuleRequest{Hello: hello, Hash: hash[:], Size: uint64(len(module))}, patience)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer stream.Bind(ctx)()
	if err := sendModule(stream, module); err != nil {
		return err
	}
	return outcome(stream, requestTimeout)
}

// request returns a stream on which a provider has agreed to a request.
func request(ctx context.Context, dialer *swarm.Dialer, to roster.Member, m *wire.ModuleRequest, patience time.Duration) (*swarm.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := dialer.Open(ctx, to, swarm.ModuleProtocol)
	if err != nil {
		return nil, err
	}
	defer stream.Bind(ctx)()
	if err = stream.Send(m); err == nil {
		err = outcome(stream, patience)
	}
	if err != nil {
		stream.Reset()
		return nil, err
	}
	return stream, nil
}

func outcome(stream *swarm.Stream, patience time.Duration) error {
	var o wire.Outcome
	stream.Within(patience)
	if err := stream.Receive(&o, maxRequest); err != nil || o.Code == wire.Outcome_OK {
		return err
	}
	return fmt.Errorf("it refused: %.200q", o.Detail)
}

func sendModule(stream *swarm.Stream, module []byte) error {
	for {
		part := &wire.FilePart{Data: module[:min(len(module), partSize)], Last: len(module) <= partSize}
		if err := stream.Send(part); err != nil || part.Last {
			return err
		}
		module = module[partSize:]
	}
}

// receiveModule stores what comes on a stream, if it has that hash.
func (s *Service) receiveModule(stream *swarm.Stream, hash receipt.Hash) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	return home.WriteFileWith(s.modulePath(hash), func(f *os.File) error { return copyModule(f, stream, hash) })
}

// Download takes a module from a provider, for the admin of that hello.
func Download(ctx context.Context, dialer *swarm.Dialer, from roster.Member, hello *wire.Hello, hash receipt.Hash, patience time.Duration) ([]byte, error) {
	stream, err := request(ctx, dialer, from, &wire.ModuleRequest{Hello: hello, Hash: hash[:]}, patience)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer stream.Bind(ctx)()
	var module bytes.Buffer
	err = copyModule(&module, stream, hash)
	return module.Bytes(), err
}

func copyModule(to io.Writer, stream *swarm.Stream, hash receipt.Hash) error {
	sum := sha256.New()
	for size := 0; ; {
		var part wire.FilePart
		stream.Within(requestTimeout)
		if err := stream.Receive(&part, 2*partSize); err != nil {
			return err
		}
		if size += len(part.Data); size > attest.MaxModule {
			return errors.New("the module is over the limit")
		}
		if _, err := io.MultiWriter(to, sum).Write(part.Data); err != nil {
			return err
		}
		if part.Last {
			break
		}
	}
	if receipt.Hash(sum.Sum(nil)) != hash {
		return errors.New("the module does not match its hash")
	}
	return nil
}

// ServeModule takes a module from an admin, or gives one to a member or an admin.
func (s *Service) ServeModule(stream *swarm.Stream, connection receipt.PublicKey) {
	var m wire.ModuleRequest
	stream.Within(requestTimeout)
	if stream.Receive(&m, maxRequest) != nil || len(m.Hash) != sha256.Size {
		return
	}
	conclude := func(err error) bool {
		o := new(wire.Outcome)
		if err != nil {
			o.Code, o.Detail = wire.Outcome_REFUSED, err.Error()
		}
		return stream.Send(o) == nil && err == nil
	}
	r, hash := s.Keeper.Roster(), receipt.Hash(m.Hash)
	give := func() {
		if module, err := s.readModule(hash); conclude(err) {
			_ = sendModule(stream, module) // it asks another
		}
	}
	if n, ok := r.Member(connection); ok && r.Quorums().All().Has(n) {
		give()
		return
	}
	key, err := journal.CheckHello(r.Notary(), m.Hello, connection)
	if err == nil {
		if r = s.rosterAt(m.Hello.Epoch); !r.IsAdmin(key) && !r.IsRecovery(key) || m.Size > attest.MaxModule {
			err = fmt.Errorf("only an admin may give it a module, of at most %d MiB", attest.MaxModule>>20)
		}
	}
	if err == nil && m.Size == 0 {
		give()
	} else if conclude(err) {
		conclude(s.receiveModule(stream, hash))
		s.sweep()
	}
}

func (s *Service) readModule(hash receipt.Hash) ([]byte, error) {
	module, err := os.ReadFile(s.modulePath(hash))
	if err != nil || sha256.Sum256(module) != hash {
		return nil, errors.New("it has no sound copy of the module")
	}
	return module, nil
}

// module returns where a function's module is, having fetched it from another provider if
// this one was away when it was added, or its copy is damaged.
func (s *Service) module(ctx context.Context, f *roster.Function) (*wire.Program, error) {
	r, path := s.Keeper.Roster(), s.modulePath(f.Program)
	_, err := s.readModule(f.Program)
	for n := range (f.Providers & r.Quorums().All() &^ quorum.Only(s.Self)).Nodes() {
		if err != nil && s.Dialer.Connected(r.Members()[n]) && s.fetch(ctx, r.Members()[n], f.Program) == nil {
			err = nil
		}
	}
	return &wire.Program{Module: path, Cache: path + ".native"}, err
}

func (s *Service) fetch(ctx context.Context, from roster.Member, hash receipt.Hash) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	stream, err := request(ctx, s.Dialer, from, &wire.ModuleRequest{Hash: hash[:]}, requestTimeout)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer stream.Bind(ctx)()
	return s.receiveModule(stream, hash)
}

// sweep removes old modules that no function has, with their native code. What it fails
// to remove, it tries again after the next upload.
func (s *Service) sweep() {
	claimed := map[string]bool{}
	for _, f := range s.Keeper.Roster().Functions() {
		claimed[s.modulePath(f.Program)] = true
	}
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		path := filepath.Join(s.Dir, entry.Name())
		if info, err := entry.Info(); err == nil && !claimed[strings.TrimSuffix(path, ".native")] && time.Since(info.ModTime()) > unclaimed {
			_ = os.RemoveAll(path)
		}
	}
}
