package main

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// commands go through an object's life. Each has its user, its arguments, and a text that it must print.
var commands = []struct{ user, args, shows string }{
	{"alice", "put NAME --json", `"version":1`},
	{"alice", "history NAME", "alice"},
	{"alice", "ls NAME", "NAME"},
	{"alice", "lock NAME --read -- printenv QUORATE_GROUP", "read"},
	{"alice", "lock NAME --group blue -- printenv QUORATE_GROUP", "blue"},
	{"alice", "lock NAME --durable -- echo in", "in"},
	{"alice", "lock NAME --once key -- echo in", "in"},
	{"alice", "audit log --name NAME", "write"},
	{"admin", "backup FILE --json", "versions"},
	{"alice", "rm NAME --json", `"version":2`},
	{"alice", "purge NAME --json", `"unconfirmed":[]`},
	{"alice", "status", "n4"},
}

// otherCommands gives a row for each of the commands, as a whole process.
func otherCommands(ctx context.Context, s *session) ([]float64, error) {
	times := make([][]float64, len(commands))
	for trial := range *trials {
		fill := strings.NewReplacer("NAME", s.name(trial), "FILE", filepath.Join(s.net.Dir, fmt.Sprint("backup", trial)))
		for i, c := range commands {
			args := strings.Fields(c.args)
			for i := range args {
				args[i] = fill.Replace(args[i])
			}
			cmd, start := s.command(ctx, c.user, args...), time.Now()
			cmd.Stdin = bytes.NewReader(s.value)
			out, err := output(cmd)
			times[i] = append(times[i], milliseconds(time.Since(start)))
			if want := fill.Replace(c.shows); err == nil && !strings.Contains(string(out), want) {
				err = fmt.Errorf("it printed %.300q, without %q", out, want)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.args, err)
			}
		}
	}
	for i, c := range commands {
		name, _, _ := strings.Cut(c.args, " -- ")
		s.rows = append(s.rows, result{Name: name, Unit: millis, Quorate: summarize(times[i], nil)})
	}
	return nil, nil
}
