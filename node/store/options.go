package store

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	// LargeValueSize is the length from which a value goes to Badger's value
	// log, apart from its key.
	LargeValueSize = 32 << 10
	// maxValueSize is the greatest length of a value.
	maxValueSize = 32 << 20

	// Badger limits a transaction to 15% of this.
	memTableSize = 16 << 20
	// tableBlockSize holds any value that stays beside its key. Badger builds a block that is
	// too small again and again, and keeps all the attempts in memory.
	tableBlockSize = LargeValueSize + 4<<10
)

func badgerOptions(dir string, log *slog.Logger, beforeTable func()) badger.Options {
	return badger.DefaultOptions(dir).
		WithLogger(badgerLog{log, beforeTable}).
		WithMetricsEnabled(false).
		WithBypassLockGuard(true). // Open holds the same lock, from before it touches any file.
		WithDetectConflicts(false).
		WithMemTableSize(memTableSize).
		WithBlockSize(tableBlockSize).
		WithNumMemtables(1). // How many may queue behind the one being flushed.
		WithNumCompactors(2).
		WithCompression(options.None).
		WithBlockCacheSize(0). // Uncompressed blocks are read in place from the page cache.
		WithValueThreshold(LargeValueSize).
		WithValueLogFileSize(maxValueSize).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnBlockRead)
}

// badgerLog passes on Badger's warnings and errors, and drops the rest.
type badgerLog struct {
	log         *slog.Logger
	beforeTable func()
}

func (l badgerLog) Errorf(format string, args ...any) {
	l.emit(slog.LevelError, fmt.Sprintf(format, args...))
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.emit(slog.LevelWarn, fmt.Sprintf(format, args...))
}

func (badgerLog) Infof(string, ...any) {}

// Debugf is the only call that Badger makes between building a compaction's table and writing it.
func (l badgerLog) Debugf(format string, _ ...any) {
	if strings.Contains(format, "LOG Compact. Added") {
		l.beforeTable()
	}
}

func (l badgerLog) emit(level slog.Level, message string) {
	l.log.Log(context.Background(), level, strings.TrimSpace(message), "component", "badger")
}
