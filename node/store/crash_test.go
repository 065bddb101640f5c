package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// victimEnv names the directory in which a child of the test binary writes.
const victimEnv = "QUORATE_TEST_STORE_VICTIM"

// roundValue is small in some rounds and goes to the value log in others.
func roundValue(round uint64) string {
	return strings.Repeat(fmt.Sprintf("%08d", round), 1+int(round%3)*LargeValueSize/12)
}

// writeUntilKilled carries on from the last round, and prints each one that it
// finishes. It never calls Sync on the store or the blobs, and never closes them.
func writeUntilKilled(dir string) {
	die := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	s, err := Open(filepath.Join(dir, "store"), quiet)
	die(err)
	log, err := s.Raft()
	die(err)
	round := lastRound(s)
	blobs, err := OpenBlobs(filepath.Join(dir, "blobs"), 8*round)
	die(err)
	for {
		round++
		die(log.StoreLogs(entries(round, round, round, len(roundValue(round)))))
		_, err := blobs.Append(fmt.Appendf(nil, "%08d", round))
		die(err)
		die(s.Write(set(fmt.Sprint("value", round), roundValue(round)), set("round", fmt.Sprint(round))))
		_, err = fmt.Println(round)
		die(err)
	}
}

// lastRound returns zero if it can read none.
func lastRound(s *Store) uint64 {
	text, _ := s.Get([]byte("round"))
	round, _ := strconv.ParseUint(string(text), 10, 64)
	return round
}

// kill runs a writer for some rounds, kills it, and returns the last that it acknowledged.
func kill(t *testing.T, dir string, rounds int) (acknowledged uint64) {
	self, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), victimEnv+"="+dir), os.Stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	for lines := bufio.NewReader(stdout); ; {
		if _, err := fmt.Fscanln(lines, &acknowledged); err != nil {
			if exit := cmd.Wait(); !errors.Is(err, io.EOF) || cmd.ProcessState.ExitCode() != -1 || rounds > 0 {
				t.Fatalf("the writer ended by itself: %v, %v", err, exit)
			}
			return acknowledged
		}
		if rounds--; rounds == 0 {
			check(t, cmd.Process.Kill())
		}
	}
}

func TestAcknowledgedWritesSurviveSIGKILL(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		// The second writer starts on what the first left, with no clean Close between.
		kill(t, dir, 5)
		acknowledged := kill(t, dir, 20)

		s := openStore(t, filepath.Join(dir, "store"))
		last, log := lastRound(s), raftOf(t, s)
		if last != acknowledged && last != acknowledged+1 {
			t.Fatalf("round %d was acknowledged, and the store is at %d", acknowledged, last)
		}
		if _, err := s.Get(fmt.Append(nil, "value", last+1)); !errors.Is(err, ErrNotFound) {
			t.Errorf("half of round %d survived: %v", last+1, err)
		}
		blobs := openBlobsAt(t, filepath.Join(dir, "blobs"), 8*last)
		for round := uint64(1); round <= last; round++ {
			wantValue(t, s, fmt.Sprint("value", round), roundValue(round))
			wantEntry(t, log, entries(round, round, round, len(roundValue(round)))[0])
			wantBlob(t, blobs, 8*(round-1), fmt.Sprintf("%08d", round))
		}
		check(t, errors.Join(blobs.Close(), s.Close()))
	}
}

// A kill while Badger creates or removes a log leaves such a file.
func TestOpenCopesWithEmptyLogFiles(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	check(t, errors.Join(s.Write(set("small", roundValue(3)), set("large", roundValue(2))), s.Close()))
	for _, name := range []string{"00007.mem", "000007.vlog"} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	s = openStore(t, dir)
	wantValue(t, s, "small", roundValue(3))
	wantValue(t, s, "large", roundValue(2))
}
