package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"filippo.io/age"
)

// roundTrip puts a file and gets it into another, as whole processes, while age does the same
// to a synced file. With kill, a node is killed a second into each.
func roundTrip(size int64, kill bool) ourRun {
	return func(ctx context.Context, s *session) ([]float64, error) {
		const putTarget, getTarget, memoryLimit = 1.0 / 3, 0.5, 200
		in, out := filepath.Join(s.net.Dir, "large.in"), filepath.Join(s.net.Dir, "large.out")
		rate := func(took time.Duration) float64 { return float64(size) / 1e6 / took.Seconds() }
		if err := stamp(in, size); err != nil {
			return nil, err
		}
		var puts, gets, seals, opens, peaks []float64
		for range *trials {
			sealing, opening, err := plainAge(in, out)
			if err != nil {
				return nil, err
			}
			before := s.fragmentBytes()
			put, putPeak, err := s.transfer(ctx, kill, "n1", "put", s.prefix, in)
			if err != nil {
				return nil, err
			}
			log.Printf("%s: the nodes store %.4f times the size", s.prefix, float64(s.fragmentBytes()-before)/float64(size))
			get, getPeak, err := s.transfer(ctx, kill, "n2", "get", s.prefix, "-o", out)
			if err != nil {
				return nil, err
			}
			nodePeak, err := memory(peakMemory)(ctx, s)
			if err := errors.Join(err, exec.CommandContext(ctx, "cmp", "-s", in, out).Run(), os.Remove(out)); err != nil {
				return nil, fmt.Errorf("the file did not come back: %w", err)
			}
			puts, gets, seals, opens = append(puts, rate(put)), append(gets, rate(get)), append(seals, rate(sealing)), append(opens, rate(opening))
			peaks = append(peaks, max(nodePeak[0], float64(putPeak), float64(getPeak)))
		}
		row := func(what string, u unit, ours []float64, peer system, theirs []float64, target float64) {
			r := result{Name: s.prefix + " " + what, Unit: u, Quorate: summarize(ours, nil)}
			r.compare(peer, summarize(theirs, nil), target)
			s.rows = append(s.rows, r)
		}
		row("put", megabytes, puts, ageFile, seals, putTarget)
		row("get", megabytes, gets, ageFile, opens, getTarget)
		row("memory", mebibytes, []float64{slices.Max(peaks)}, "limit", []float64{memoryLimit}, 1)
		return nil, nil
	}
}

// stamp makes a sparse file in which no two MiB are alike.
func stamp(path string, size int64) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	for at := int64(0); at < size && err == nil; at += 1 << 20 {
		_, err = f.WriteAt([]byte(rand.Text()), at)
	}
	return errors.Join(err, f.Truncate(size), f.Close())
}

// transfer runs a command, and returns its time and its peak memory in MiB. A node that
// it kills is back afterwards.
func (s *session) transfer(ctx context.Context, kill bool, victim string, args ...string) (took time.Duration, peak int64, err error) {
	var stderr bytes.Buffer
	cmd, start := s.command(ctx, "alice", args...), time.Now()
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	if kill {
		time.Sleep(time.Second)
		err = s.net.Kill(ctx, victim)
	}
	if err := errors.Join(err, cmd.Wait()); err != nil {
		return 0, 0, fmt.Errorf("%w: %s", err, &stderr)
	}
	if took = time.Since(start); kill {
		err = s.net.Start(ctx, victim)
	}
	return took, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10, err
}

func (s *session) fragmentBytes() (total int64) {
	paths, _ := filepath.Glob(filepath.Join(s.net.Dir, "n?", "node", "fragments", "*")) // the pattern is sound
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func plainAge(in, out string) (sealing, opening time.Duration, err error) {
	identity, err := age.GenerateHybridIdentity()
	if err != nil {
		return 0, 0, err
	}
	sealed := out + ".age"
	if sealing, err = copySynced(in, sealed, func(r io.Reader) (io.Reader, error) { return age.EncryptReader(r, identity.Recipient()) }); err == nil {
		opening, err = copySynced(sealed, out, func(r io.Reader) (io.Reader, error) { return age.Decrypt(r, identity) })
	}
	return sealing, opening, errors.Join(err, os.Remove(sealed), os.Remove(out))
}

func copySynced(from, to string, through func(io.Reader) (io.Reader, error)) (time.Duration, error) {
	start := time.Now()
	source, err := os.Open(from)
	if err != nil {
		return 0, err
	}
	defer func() { _ = source.Close() }()
	target, err := os.Create(to)
	if err != nil {
		return 0, err
	}
	r, err := through(source)
	if err == nil {
		_, err = io.CopyBuffer(struct{ io.Writer }{target}, r, make([]byte, 1<<20))
	}
	err = errors.Join(err, target.Sync(), target.Close())
	return time.Since(start), err
}
