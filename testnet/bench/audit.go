package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"log/slog"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/store"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/testnet"
)

var records = flag.Int("records", 200_000, "journal records with which audit-query fills the log")

// auditQuery locks the names in rotation until the log holds enough records, and
// gives the time of a query for one name. It prints its other figures itself.
func auditQuery(ctx context.Context, s *session) (figures []float64, err error) {
	const callers, recordsEach = 64, 7
	var ops int
	var kept logSize
	fill := load{func(ctx context.Context, caller, i int) error {
		return s.lockName(ctx, s.name((caller+i*callers)%names))
	}, make([]int, callers)}
	for kept.records < *records {
		done, _, err := fill.run(ctx, 24*time.Hour, (*records-kept.records)/recordsEach/callers+names/callers+1)
		if err != nil {
			return nil, err
		}
		ops += len(done)
		if _, err := s.countLines(ctx, s.name(0)); err != nil { // which waits for the journals
			return nil, err
		}
		if kept, err = s.sizeAt(ctx, false); err != nil {
			return nil, err
		}
	}
	var lines int
	for trial := range *trials {
		start := time.Now()
		if lines, err = s.countLines(ctx, s.name((trial+1)%names)); err != nil {
			return nil, err
		}
		figures = append(figures, time.Since(start).Seconds()*1000)
	}
	log.Printf("audit-query: %d operations, %d records, %d lines for one name", ops, kept.records, lines)
	return figures, errors.Join(s.printMemory(ctx, ops), s.printStorage(ctx, ops))
}

func (s *session) countLines(ctx context.Context, scope string) (lines int, err error) {
	for _, err := range s.Audit(ctx, client.AuditQuery{Scope: scope, Op: "lock"}) {
		if lines++; err != nil {
			return 0, err
		}
	}
	if lines == 0 {
		return 0, fmt.Errorf("the audit log has no lock on %s", scope)
	}
	return lines, nil
}

// printMemory watches the nodes through a query for all the names.
func (s *session) printMemory(ctx context.Context, ops int) error {
	before, err := memory(anonymousMemory)(ctx, s)
	if err != nil {
		return err
	}
	start, peak, ended := time.Now(), before[0], make(chan error, 1)
	go func() {
		lines, err := s.countLines(ctx, s.prefix+"/")
		if err == nil && lines != ops {
			err = fmt.Errorf("%d operations gave %d lines", ops, lines)
		}
		ended <- err
	}()
	for {
		now, err := memory(anonymousMemory)(ctx, s)
		if err != nil {
			return errors.Join(err, <-ended)
		}
		peak = max(peak, now[0])
		select {
		case err := <-ended:
			log.Printf("audit-query: anonymous memory of the largest node %s, and at most %s during a query for all names, which took %s",
				mebibytes.format(before[0]), mebibytes.format(peak), time.Since(start).Round(time.Millisecond))
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (s *session) printStorage(ctx context.Context, ops int) error {
	kept, err := s.sizeAt(ctx, true)
	if err == nil {
		log.Printf("audit-query: bytes on the leader for each operation: %d in the log, %d in the index, %d in all its files",
			kept.log/ops, kept.index/ops, kept.files/ops)
	}
	return err
}

// logSize is what an owner keeps, in bytes but for the records. Its files also hold
// its own journal, and what the store has yet to collect.
type logSize struct{ records, log, index, files int }

// sizeAt stops the leader or another owner, for as long as it takes to read its store.
func (s *session) sizeAt(ctx context.Context, leader bool) (size logSize, err error) {
	status, err := s.Status(ctx)
	if err != nil {
		return size, err
	}
	for _, n := range status.Nodes {
		if n.Owner && n.Leader == leader {
			if err := s.net.Kill(ctx, n.Name); err != nil {
				return size, err
			}
			dir := filepath.Join(s.net.Home(n.Name), "node")
			err = errors.Join(filepath.Walk(dir, size.addFile), size.addStore(filepath.Join(dir, "store")))
			return size, errors.Join(err, s.net.Up(ctx, testnet.Shape{}))
		}
	}
	return size, errors.New("the owners have no leader")
}

// addFile counts blocks, since the store's files are sparse.
func (size *logSize) addFile(_ string, info fs.FileInfo, err error) error {
	if err == nil {
		size.files += int(info.Sys().(*syscall.Stat_t).Blocks) * 512
	}
	return err
}

func (size *logSize) addStore(dir string) (err error) {
	kept, err := store.Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, kept.Close()) }()
	entries, err := kept.Raft()
	if err != nil {
		return err
	}
	first, _ := entries.FirstIndex()
	last, _ := entries.LastIndex()
	for index := first; index <= last; index++ {
		var stored raft.Log
		var entry wire.Entry
		var shipment wire.Shipment
		if err := entries.GetLog(index, &stored); err != nil {
			return err
		}
		if size.log += len(stored.Data); stored.Type != raft.LogCommand {
			continue
		}
		if err := errors.Join(entry.UnmarshalVTUnsafe(stored.Data), shipment.UnmarshalVTUnsafe(entry.Shipment)); err != nil {
			return err
		}
		for _, batch := range shipment.Batches {
			size.records += len(batch.Records)
		}
	}
	return kept.Scan([]byte("i"), nil, func(key, value []byte) (bool, error) {
		size.index += len(key) + len(value)
		return true, nil
	})
}
