package child

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

var alice = Holder{User: "alice", Swarm: "one"}

// enclose serves hold, and returns it as a descendant would see it.
func enclose(t *testing.T, hold *fakeHold) (*server, enclosures) {
	t.Helper()
	s, err := serve([]Hold{hold})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.close)
	return s, enclosures{}.with(alice, []Hold{hold}, s.socket)
}

func TestLargestObjectCrossesTheSocket(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), strings.Repeat("long", 30)))
	s, in := enclose(t, &fakeHold{name: "a", ctx: t.Context()})
	if info, err := os.Stat(filepath.Dir(s.socket)); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("the socket's folder: %v, %v", info, err)
	}
	data := bytes.Repeat([]byte{0, 0xff}, client.MaxSmall/2)
	if object, err := in[0].do(t.Context(), Request{Op: Put, Name: "a", Data: data}); err != nil || object.Number != 1 {
		t.Fatalf("put: version %d, %v", object.Number, err)
	}
	if object, err := in[0].do(t.Context(), Request{Op: Get, Name: "a"}); err != nil || !bytes.Equal(object.Data, data) {
		t.Fatalf("get: %d bytes, %v", len(object.Data), err)
	}
	if object, err := in[0].do(t.Context(), Request{Op: Remove, Name: "a"}); err != nil || object.Number != 2 {
		t.Fatalf("rm: version %d, %v", object.Number, err)
	}
}

func TestErrorsKeepTheirKindAndMessage(t *testing.T) {
	for name, kind := range kinds {
		sent := fmt.Errorf("details: %w", kind)
		_, in := enclose(t, &fakeHold{name: "a", ctx: t.Context(), before: func(context.Context) error { return sent }})
		_, err := in[0].do(t.Context(), Request{Op: Get, Name: "a"})
		if err == nil || err.Error() != sent.Error() {
			t.Fatalf("%s: got %v, want %v", name, err, sent)
		}
		for other, target := range kinds {
			if errors.Is(err, target) != (other == name) {
				t.Errorf("%s: Is(%s) = %v", name, other, other != name)
			}
		}
	}
}

func TestLostOrEndedHoldRefusesWrites(t *testing.T) {
	ctx, lose := context.WithCancel(t.Context())
	defer lose()
	hold := &fakeHold{name: "a", ctx: ctx}
	s, in := enclose(t, hold)
	if !in.holds(t.Context(), alice, "a") {
		t.Error("a live hold does not count as held")
	}
	for _, end := range []func(){lose, s.close} {
		end()
		if _, err := in[0].do(t.Context(), Request{Op: Put, Name: "a"}); !errors.Is(err, client.ErrLockLost) {
			t.Errorf("put: %v", err)
		}
		if in.holds(t.Context(), alice, "a") {
			t.Error("it still counts as held")
		}
	}
	if hold.object.Number != 0 {
		t.Error("a write got through")
	}
}

func TestDeadlineAndCancellationReachTheHold(t *testing.T) {
	entered, left := make(chan struct{}, 2), make(chan error, 2)
	_, in := enclose(t, &fakeHold{name: "a", ctx: t.Context(), before: func(ctx context.Context) error {
		entered <- struct{}{}
		<-ctx.Done()
		left <- ctx.Err()
		return client.ErrNoQuorum
	}})

	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-entered; cancel() }()
	if _, err := in[0].do(ctx, Request{Op: Get, Name: "a"}); !errors.Is(err, context.Canceled) || !errors.Is(<-left, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}

	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := in[0].do(ctx, Request{Op: Get, Name: "a"}); !errors.Is(err, client.ErrNoQuorum) {
		t.Errorf("timed out: %v", err)
	}
}

func TestFindsTheInnermostHoldOfTheSameHolder(t *testing.T) {
	a, b := &fakeHold{name: "a"}, &fakeHold{name: "b"}
	in := enclosures{}.with(alice, []Hold{a, b}, "outer").with(alice, []Hold{b}, "inner")
	for _, test := range []struct {
		holder     Holder
		name, want string
	}{
		{alice, "a", "outer"},
		{alice, "b", "inner"},
		{alice, "c", ""},
		{Holder{User: "bob", Swarm: "one"}, "a", ""},
		{Holder{User: "alice", Swarm: "two"}, "a", ""},
	} {
		if e, _ := in.find(test.holder, test.name); e.Socket != test.want {
			t.Errorf("find(%v, %q) = %q, want %q", test.holder, test.name, e.Socket, test.want)
		}
	}
}

func FuzzEnclosures(f *testing.F) {
	f.Add(`[{"user":"u","swarm":"s","names":["a"],"socket":"/s"}]`)
	f.Add(`[null,{`)
	f.Fuzz(func(t *testing.T, value string) {
		in, err := parseEnclosures(value)
		if err != nil {
			if !errors.Is(err, client.ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		again, err := parseEnclosures(strings.TrimPrefix(in.variable(), holdsVariable+"="))
		if err != nil || !reflect.DeepEqual(in, again) {
			t.Fatalf("%v became %v, %v", in, again, err)
		}
	})
}

func FuzzMessages(f *testing.F) {
	f.Add([]byte(`{"op":"put","name":"a","data":"AA==","version":0}`))
	f.Add([]byte(`{"failure":{"kinds":["denied","new"],"message":"no"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if answer, err := decode[reply](bytes.NewReader(data)); err == nil && answer.Failure != nil && errors.Is(answer.Failure, context.Canceled) {
			t.Fatal("a failure took on a kind that cannot cross the socket")
		}
		received, err := decode[call](bytes.NewReader(data))
		if err != nil {
			return
		}
		hold := &fakeHold{name: "a", ctx: t.Context()}
		object, err := held{hold}.apply(t.Context(), received)
		if received.Name != "a" && (err == nil || hold.object.Number != 0) {
			t.Fatalf("a call for %q used the hold on a", received.Name)
		}
		if _, err := json.Marshal(reply{Version: object.Version, Data: object.Data}); err != nil {
			t.Fatal(err)
		}
	})
}
