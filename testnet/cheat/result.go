package cheat

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
)

const badResult = "bad-result"

// Liar is RunTest's attacker. The first of the colluders to get a record lies with chance
// B. A later one gives that one's answer with chance C, and otherwise decides for itself.
type Liar struct{ B, C float64 }

// Answer names a lie or, if zero, the truth.
type Answer uint32

// Decide returns the answer to a record, given the first colluder's if there was one.
func (l Liar) Decide(random *rand.Rand, first Answer, later bool) Answer {
	switch {
	case later && random.Float64() < l.C:
		return first
	case random.Float64() < l.B:
		return Answer(1_000_000_000 + random.Uint32N(1_000_000_000))
	}
	return 0
}

// Output returns the truth, or the truth with its first number replaced.
func (a Answer) Output(truth []byte) []byte {
	if a == 0 {
		return truth
	}
	isDigit := func(r rune) bool { return r >= '0' && r <= '9' }
	start := bytes.IndexFunc(truth, isDigit)
	if start < 0 || truth[0] == '!' {
		return fmt.Appendf(nil, "{\"forged\":%d}\n", a)
	}
	return slices.Concat(truth[:start], strconv.AppendUint(nil, uint64(a), 10), bytes.TrimLeftFunc(truth[start:], isDigit))
}

func forgeResults(kind string, config *node.Config) error {
	liar := Liar{B: 1}
	if _, chances, ok := strings.Cut(kind, ":"); ok {
		b, c, _ := strings.Cut(chances, ",")
		var bErr, cErr error
		liar.B, bErr = strconv.ParseFloat(b, 64)
		liar.C, cErr = strconv.ParseFloat(c, 64)
		if valid := liar.B > 0 && liar.B <= 1 && liar.C >= 0 && liar.C <= 1; bErr != nil || cErr != nil || !valid {
			return fault.New(fault.ErrInvalid, "%q is not a cheat: write %s:B,C, where B is the chance of lying, above 0, and C that of colluding, both at most 1", kind, badResult)
		}
	}
	f := &forger{
		Liar: liar, path: filepath.Join(filepath.Dir(config.Home), "collusion"),
		random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), first: map[uint64]Answer{},
	}
	config.Forge = f.forge
	return nil
}

// forger is one lying node. The colluders of a testnet append each record's first answer
// to one file, and read each other's from it.
type forger struct {
	Liar
	path string

	mu     sync.Mutex
	random *rand.Rand
	first  map[uint64]Answer // by a hash of the function and the record
	read   int64             // of the file
}

const noteSize = 8 + 4

func (f *forger) forge(function *roster.Function, inputs, outputs [][]byte) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.C == 0 {
		for i, truth := range outputs {
			outputs[i] = f.Decide(f.random, 0, false).Output(truth)
		}
		return nil
	}
	board, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, board.Close()) }()
	if err := f.catchUp(board); err != nil {
		return err
	}
	var notes []byte
	for i, truth := range outputs {
		hash := sha256.Sum256(slices.Concat(function.Program[:], inputs[i]))
		key := binary.BigEndian.Uint64(hash[:])
		first, later := f.first[key]
		answer := f.Decide(f.random, first, later)
		if outputs[i] = answer.Output(truth); !later {
			f.first[key], notes = answer, binary.BigEndian.AppendUint32(append(notes, hash[:8]...), uint32(answer))
		}
	}
	_, err = board.WriteAt(notes, f.read)
	return err
}

// catchUp locks the file until it is closed, and reads what is new in it.
func (f *forger) catchUp(board *os.File) error {
	if err := syscall.Flock(int(board.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	notes, err := io.ReadAll(io.NewSectionReader(board, f.read, 1<<62))
	for ; len(notes) >= noteSize; notes, f.read = notes[noteSize:], f.read+noteSize {
		f.first[binary.BigEndian.Uint64(notes)] = Answer(binary.BigEndian.Uint32(notes[8:]))
	}
	return err
}
