package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/history"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/testnet"
)

// among times the first read of each of a thousand objects, in a swarm of its own that has
// count in all and has just started. It also logs how long a restart and a listing take,
// and checks every listed name, also beside a node that hides some and invents others.
func among(count int) ourRun {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		for i := range names {
			if _, err := s.Put(ctx, s.name(i), s.value); err != nil {
				return nil, err
			}
		}
		if err := s.net.Down(ctx); err != nil {
			return nil, err
		}
		if err := s.plant(count/names - 1); err != nil {
			return nil, err
		}
		log.Printf("%s: the stores are filled", s.prefix)
		if err := s.net.Up(ctx, testnet.Shape{}); err != nil {
			return nil, err
		}
		if err := s.net.Kill(ctx, nodes[0]); err != nil {
			return nil, err
		}
		start := time.Now()
		if err := s.net.Start(ctx, nodes[0]); err != nil {
			return nil, err
		}
		log.Printf("%s: a killed owner serves again after %v", s.prefix, time.Since(start).Round(time.Millisecond))
		time.Sleep(3 * time.Second) // the nodes' repair is then under way
		next := 0
		for range *trials {
			figure, err := s.trial(ctx, &load{func(ctx context.Context, _, _ int) error {
				next++
				return s.readName(ctx, s.name(next*7%names))
			}, []int{0}}, time.Hour, names / *trials)
			if err != nil {
				return nil, err
			}
			figures = append(figures, figure)
		}
		if err := s.timeListing(ctx, count, "all nodes honest"); err != nil {
			return nil, err
		}
		// With another node down, every quorum has the liar in it.
		if err := s.net.Up(ctx, testnet.Shape{Cheats: map[string]string{"n2": "false-list"}}); err != nil {
			return nil, err
		}
		err = errors.Join(s.net.Kill(ctx, "n4"), s.timeListing(ctx, count, "one node lying and one down"))
		return figures, errors.Join(err, s.net.Up(ctx, testnet.Shape{Cheats: map[string]string{"n2": "none"}}))
	}
}

// plant writes that many more objects after each real one, straight into the stopped nodes'
// stores. Each has a signed record, as a node that joined later would hold it, and no body.
func (s *session) plant(each int) (err error) {
	alice := home.At(s.net.Home("alice"))
	key, keyErr := alice.Identity()
	r, rosterErr := alice.Roster()
	if err := errors.Join(keyErr, rosterErr); err != nil {
		return err
	}
	var stores []*store.Store
	for _, node := range nodes {
		opened, openErr := store.Open(filepath.Join(s.net.Home(node), "node", "store"), slog.New(slog.DiscardHandler))
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, opened.Close()) }()
		stores = append(stores, opened)
	}
	// In byte order, which spares the stores most of their compactions.
	folders := make([]string, names)
	for i := range folders {
		folders[i] = s.name(i) + "/"
	}
	slices.Sort(folders)
	digest := history.CapsuleDigest(nil)
	var writers errgroup.Group
	writers.SetLimit(3)
	for _, folder := range folders {
		writers.Go(func() (err error) {
			var ops []store.Op
			for i := range each {
				record := history.Sign(r.Notary(), key, &wire.Hist{
					Name: planted(folder, i), Version: 1, Fence: 1, Body: digest, Capsule: digest, Size: uint64(*size), Epoch: uint64(r.Epoch()), Time: time.Now().UnixMicro(),
				})
				o, _ := history.Learn(history.Adopt(nil, record.Mark(), &wire.Copy{Record: record.Signed}, nil), record.Mark(), history.Certify(record.Mark(), nil))
				ops = append(ops, access.ObjectOp(record.Name, o))
			}
			for _, to := range stores {
				err = errors.Join(err, to.Write(ops...))
			}
			return err
		})
	}
	return writers.Wait()
}

func planted(folder string, i int) string { return fmt.Sprintf("%s%04d", folder, i) }

func (s *session) timeListing(ctx context.Context, count int, when string) error {
	var want []string
	for i := range names {
		want = append(want, s.name(i))
		for j := range count/names - 1 {
			want = append(want, planted(s.name(i)+"/", j))
		}
	}
	slices.Sort(want)
	ls := s.command(ctx, "alice", "ls")
	out, err := ls.StdoutPipe()
	start := time.Now()
	if err != nil {
		return err
	} else if err := ls.Start(); err != nil {
		return err
	}
	var first time.Duration
	var got []string
	for lines := bufio.NewScanner(out); lines.Scan(); got = append(got, lines.Text()) {
		first = cmp.Or(first, time.Since(start))
	}
	if err := ls.Wait(); err != nil || !slices.Equal(got, want) {
		return errors.Join(err, fmt.Errorf("with %s, ls printed %d names that are not the %d stored", when, len(got), count))
	}
	log.Printf("%s: with %s, ls prints its first name after %v and its last after %v", s.prefix, when, first.Round(time.Millisecond), time.Since(start).Round(time.Millisecond))
	return nil
}
