package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/client"
)

// asAdmin fills the swarm with objects, and then gives the milliseconds that change reports.
func asAdmin(objects int, change func(context.Context, *session, *client.Client, int) (time.Duration, error)) ourRun {
	return func(ctx context.Context, s *session) (figures []float64, err error) {
		if err := s.fill(ctx, objects); err != nil {
			return nil, err
		}
		admin, err := client.Open(ctx, client.Options{Home: s.net.Home("admin")})
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, admin.Close()) }()
		for trial := range *trials {
			took, err := change(ctx, s, admin, trial)
			if err != nil {
				return nil, err
			}
			if err := s.readName(ctx, s.name(0)); err != nil {
				return nil, err
			}
			figures = append(figures, milliseconds(took))
		}
		return figures, nil
	}
}

func timeChange(ctx context.Context, admin *client.Client, change client.MemberChange) (time.Duration, error) {
	start := time.Now()
	err := admin.ChangeMembers(ctx, change)
	return time.Since(start), err
}

func reshare(ctx context.Context, _ *session, admin *client.Client, _ int) (time.Duration, error) {
	return timeChange(ctx, admin, client.MemberChange{})
}

// addMember times the adding of a fifth node, which runs in this process, and removes it again.
func addMember(ctx context.Context, s *session, admin *client.Client, trial int) (took time.Duration, err error) {
	name := fmt.Sprintf("m%d-%d", trial, time.Now().Unix())
	n, err := node.Start(node.Config{Home: s.net.Home(name), Join: admin.Invite(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, err
	}
	took, err = timeChange(ctx, admin, client.MemberChange{Add: []client.Newcomer{{Name: name, Address: n.Address()}}})
	if err == nil {
		err = admin.ChangeMembers(ctx, client.MemberChange{Remove: []string{name}})
	}
	return took, errors.Join(err, n.Close())
}
