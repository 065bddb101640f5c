package child

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/caller"
	"github.com/quorate/quorate/protocols/fault"
)

// maxMessage leaves room for the largest small object in base64. A large one never crosses
// the socket: the child moves its content, and the holder only its record and its key.
const maxMessage = 2 * client.MaxSmall

// Op is what a [Request] does.
type Op string

// The operations on an object.
const (
	Get    Op = "get"
	Put    Op = "put"
	Remove Op = "rm"
	// Locate is a Get with [client.Unread], and Commit a Put of [Request.Content].
	Locate Op = "locate"
	Commit Op = "commit"
	// probe asks only whether the hold is live.
	probe Op = "probe"
)

// Request is an operation on one object, in a form that can cross the socket.
type Request struct {
	Op      Op             `json:"op"`
	Name    string         `json:"name"`
	Data    []byte         `json:"data,omitempty"`
	Content client.Content `json:"content,omitzero"`
	// Version is the version to get, or the one that a put or rm must replace.
	Version *uint64 `json:"version,omitempty"`
}

// apply carries out the request. Of a write's result, only the name and the number are set.
func (r Request) apply(ctx context.Context, target objects) (object client.Object, err error) {
	var reads []client.ReadOption
	var writes []client.WriteOption
	if r.Version != nil {
		reads = append(reads, client.AtVersion(*r.Version))
		writes = append(writes, client.IfVersion(*r.Version))
	}
	object.Name = r.Name
	switch r.Op {
	case Get:
		object, err = target.Get(ctx, reads...)
	case Locate:
		object, err = target.Get(ctx, append(reads, client.Unread())...)
	case Commit:
		object.Number, err = target.Put(ctx, nil, append(writes, client.Uploaded(r.Content))...)
	case Put:
		object.Number, err = target.Put(ctx, r.Data, writes...)
	case Remove:
		object.Number, err = target.Remove(ctx, writes...)
	case probe:
	default:
		err = fault.New(client.ErrInvalid, "the enclosing quorate lock does not know the operation %q; use one version of quorate for both", r.Op)
	}
	return object, err
}

// call and reply are the two messages of a connection.
type call struct {
	Request
	Deadline time.Time `json:"deadline,omitzero"`
}

type reply struct {
	Version client.Version `json:"version"`
	Data    []byte         `json:"data,omitempty"`
	Large   *caller.Large  `json:"large,omitempty"`
	Failure *failure       `json:"failure,omitempty"`
}

func decode[M call | reply](r io.Reader) (message M, err error) {
	err = json.NewDecoder(io.LimitReader(r, maxMessage)).Decode(&message)
	return message, err
}

// kinds are the errors that callers branch on. They cross the socket by name.
var kinds = map[string]error{
	"invalid":   client.ErrInvalid,
	"corrupt":   client.ErrCorrupt,
	"not-found": client.ErrNotFound,
	"no-quorum": client.ErrNoQuorum,
	"conflict":  client.ErrConflict,
	"lock-lost": client.ErrLockLost,
	"busy":      client.ErrBusy,
	"denied":    client.ErrDenied,
}

// failure is an error that keeps its message and its kinds across the socket.
type failure struct {
	Kinds   []string `json:"kinds,omitempty"`
	Message string   `json:"message"`
}

func newFailure(cause error, message string) *failure {
	f := &failure{Message: message}
	for name, kind := range kinds {
		if errors.Is(cause, kind) {
			f.Kinds = append(f.Kinds, name)
		}
	}
	return f
}

func (f *failure) Error() string { return f.Message }

func (f *failure) Is(target error) bool {
	for _, name := range f.Kinds {
		if kinds[name] == target {
			return true
		}
	}
	return false
}

func lostError(name string) error {
	return fault.New(client.ErrLockLost, "the lock on %q was lost, so the work under it may be unfinished; check quorate status and run it again", name)
}
