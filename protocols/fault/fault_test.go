package fault

import (
	"errors"
	"io"
	"testing"
)

func TestFailureHasItsKindAndOnlyItsMessage(t *testing.T) {
	for _, tc := range []struct {
		err     error
		text    string
		isCause bool
	}{
		{New(ErrBusy, "held by %s", "alice"), "held by alice", false},
		{New(ErrBusy, "ask n1: %w", io.EOF), "ask n1: EOF", true},
		{Because(ErrBusy, "100% taken", nil), "100% taken", false},
		{Because(ErrBusy, "gave up", io.EOF), "gave up", true},
	} {
		if tc.err.Error() != tc.text {
			t.Errorf("text = %q, want %q", tc.err, tc.text)
		}
		if !errors.Is(tc.err, ErrBusy) || errors.Is(tc.err, ErrDenied) || errors.Is(tc.err, io.EOF) != tc.isCause {
			t.Errorf("%q wraps the wrong errors", tc.err)
		}
	}
}
