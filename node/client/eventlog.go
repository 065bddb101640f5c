package client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/fault"
)

// EventLog is a file that a subscriber appends to, and that gets each event exactly once
// through any crash. Beside it, FILE.cursor holds the cursor and the length that goes with it.
type EventLog struct {
	file   *os.File
	cursor []byte
}

// OpenEventLog opens or creates the file, and cuts off what was written after the last
// commit. A file that is shorter than that was rotated, and is appended to.
func OpenEventLog(path string) (*EventLog, error) {
	file, err := home.Claim(path)
	if err != nil {
		return nil, err
	}
	l := &EventLog{file: file}
	if err := l.recover(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

func (l *EventLog) notePath() string { return l.file.Name() + ".cursor" }

func (l *EventLog) recover() error {
	const sumSize, lengthSize = 4, 8
	end, err := l.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	note, err := os.ReadFile(l.notePath())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case len(note) <= sumSize+lengthSize || crc32.ChecksumIEEE(note[sumSize:]) != binary.BigEndian.Uint32(note):
		return fault.New(ErrCorrupt, "%s is damaged: remove it, and subscribe from the start or from now", l.notePath())
	}
	note = note[sumSize:]
	l.cursor, end = note[lengthSize:], min(end, int64(binary.BigEndian.Uint64(note)))
	if err := event.CheckCursorFormat(l.cursor); err != nil {
		return fmt.Errorf("%s: %w", l.notePath(), err)
	}
	return l.file.Truncate(end)
}

// Cursor returns the one that the file was opened with, or nil if it has none.
func (l *EventLog) Cursor() []byte { return l.cursor }

func (l *EventLog) Write(p []byte) (int, error) { return l.file.Write(p) }

// Commit syncs what was written, and then notes the cursor that follows it.
func (l *EventLog) Commit(cursor []byte) error {
	end, err := l.file.Seek(0, io.SeekEnd)
	if err := errors.Join(err, l.file.Sync()); err != nil {
		return err
	}
	note := append(binary.BigEndian.AppendUint64(nil, uint64(end)), cursor...)
	return home.WriteFile(l.notePath(), append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(note)), note...))
}

// Close closes the file, without a commit.
func (l *EventLog) Close() error { return l.file.Close() }
