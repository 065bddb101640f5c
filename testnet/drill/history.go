package drill

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/testnet/internal/register"
)

// record is what a client knows of one operation. It is written again with each piece of
// news, so that one whose process is killed still shows.
type record struct {
	ID, User, Name string
	// Op's verb may also be lock, publish or run. For publish, Result.Version counts the events that were acknowledged.
	register.Op
	Start, End time.Duration
	// A lock was promised to its holder from End to Until.
	Until time.Duration `json:",omitempty"`
	Group string        `json:",omitempty"`
	Fence uint64        `json:",omitempty"`
	// Problem is something that no fault excuses.
	Problem string `json:",omitempty"`
}

// now is a clock that all processes share, and that the product has no part in.
func now() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // every system has it
	return time.Duration(ts.Nano())
}

func historyPath(dir string) string { return filepath.Join(dir, "history.jsonl") }

// readHistory returns the last word on each operation.
func readHistory(dir string) (records []record, err error) {
	text, err := os.ReadFile(historyPath(dir))
	places := map[string]int{}
	for line := range bytes.Lines(text) {
		var r record
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // it is being written
		} else if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("read the history: %w", err)
		}
		if i, known := places[r.ID]; known {
			records[i] = r
		} else {
			places[r.ID], records = len(records), append(records, r)
		}
	}
	return records, err
}

// content returns the bytes that a value stands for. One value in 200 is a large object.
func content(value string) []byte {
	size := 1 + len(value)*20
	if crc32.ChecksumIEEE([]byte(value))%200 == 0 {
		size += 1 << 20
	}
	return bytes.Repeat([]byte(value+"\n"), 1+size/len(value))
}

// valueOf undoes [content]. What no put can have written gives a value that none has.
func valueOf(data []byte) string {
	value, _, _ := bytes.Cut(data, []byte("\n"))
	if len(value) == 0 || !bytes.Equal(data, content(string(value))) {
		return fmt.Sprintf("damaged %.40q", data)
	}
	return string(value)
}
