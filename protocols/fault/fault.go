// Package fault names the kinds of failure that callers branch on.
package fault

import (
	"errors"
	"fmt"
)

// The kinds. Test for them with [errors.Is].
var (
	ErrInvalid  = errors.New("invalid request")
	ErrCorrupt  = errors.New("verification failed")
	ErrNotFound = errors.New("not found")
	ErrNoQuorum = errors.New("no quorum")
	ErrConflict = errors.New("version conflict")
	ErrLockLost = errors.New("lock lost")
	ErrBusy     = errors.New("lock busy")
	ErrDenied   = errors.New("denied")
)

// New returns an error of the given kind whose text is only the message. The
// format may wrap further errors with %w.
func New(kind error, format string, args ...any) error {
	return &failure{kind: kind, message: fmt.Errorf(format, args...)}
}

// Because returns an error of the given kind with exactly that text, which also
// wraps cause unless that is nil.
func Because(kind error, text string, cause error) error {
	return &failure{kind: errors.Join(kind, cause), message: errors.New(text)}
}

type failure struct{ kind, message error }

func (f *failure) Error() string   { return f.message.Error() }
func (f *failure) Unwrap() []error { return []error{f.kind, f.message} }
