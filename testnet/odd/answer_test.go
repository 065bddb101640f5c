package odd

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/wire"
)

// survives fails only if the client takes an answer that it then cannot print.
func survives(t testing.TB, c *client.Client, do operation) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := do(ctx, c); errors.As(err, new(*json.MarshalerError)) || errors.As(err, new(*json.UnsupportedValueError)) {
		t.Error(err)
	}
}

func TestOddAnswersFromOneNodeHinderNoClient(t *testing.T) {
	t.Parallel()
	s := newNetwork(t)
	member := s.impostor(nil)
	for range 4 {
		s.serves(work...)
	}
	if member.answers.Load() == 0 {
		t.Error("the node was never asked")
	}
	alice := s.client("alice")
	for range 8 {
		for _, do := range questions {
			survives(t, alice, do)
		}
	}
	s.running(t)
}

func TestAPaddedPositionBlocksNoQuestion(t *testing.T) {
	t.Parallel()
	s := newNetwork(t)
	position := &wire.Position{Node: liar}
	pad(position, 1<<20)
	s.impostor(position)
	s.serves(questions...)
}

// FuzzAnswers has one node answer a client's operation oddly.
func FuzzAnswers(f *testing.F) {
	s := newNetwork(f)
	member, operations := s.impostor(nil), slices.Concat(work, questions)
	for i := range operations {
		f.Add(uint8(i), []byte(seeded(uint64(i))))
	}
	f.Fuzz(func(t *testing.T, kind uint8, choices []byte) {
		member.script.Store(new(tape(slices.Clone(choices))))
		member.answers.Store(0)
		// A client that was lied to stops asking.
		alice, err := client.Open(t.Context(), s.options("alice"))
		check(t, err)
		survives(t, alice, operations[int(kind)%len(operations)])
		check(t, alice.Close())
		s.running(t)
	})
}
