package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"

	"github.com/quorate/quorate/node/client"
)

// problem is a failure as it goes over HTTP.
type problem struct {
	status  int
	Kind    string `json:"kind"`
	Message string `json:"error"`
}

func (p *problem) Error() string { return p.Message }

func refuse(status int, kind, format string, args ...any) error {
	return &problem{status, kind, fmt.Sprintf(format, args...)}
}

// kinds is in order of precedence, since an error can be of several.
var kinds = []struct {
	err    error
	status int
	name   string
}{
	{client.ErrLockLost, http.StatusGone, "lock-lost"},
	{client.ErrDenied, http.StatusForbidden, "denied"},
	{client.ErrInvalid, http.StatusBadRequest, "invalid"},
	{client.ErrCorrupt, http.StatusBadGateway, "corrupt"},
	{client.ErrNotFound, http.StatusNotFound, "not-found"},
	{client.ErrNoQuorum, http.StatusServiceUnavailable, "no-quorum"},
	{client.ErrConflict, http.StatusPreconditionFailed, "conflict"},
	{client.ErrBusy, http.StatusLocked, "busy"},
	{context.DeadlineExceeded, http.StatusGatewayTimeout, "timeout"},
}

func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			return &problem{k.status, k.name, err.Error()}
		}
	}
	return &problem{http.StatusInternalServerError, "other", err.Error()}
}

// Fail answers with the status that goes with an error of the client's, and with a JSON
// object that has its "kind" and its text as "error".
func Fail(w http.ResponseWriter, err error) {
	p := explain(err)
	_ = reply(w, p.status, p) // never fails
}

// handler returns an error only if it has not begun to answer.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		Fail(w, err)
	}
}

// reply returns nil, for a handler to return.
func reply[T any](w http.ResponseWriter, status int, body T) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if nobody listens
	return nil
}

// replyLines answers with a JSON object on each line.
func replyLines[T any](w http.ResponseWriter, items iter.Seq2[T, error]) error {
	w.Header().Set("Content-Type", "application/jsonl")
	out, begun := json.NewEncoder(w), false
	for item, err := range items {
		if err != nil && !begun {
			return err
		}
		if err != nil || out.Encode(item) != nil {
			panic(http.ErrAbortHandler) // so that a part cannot pass for the whole
		}
		begun = true
	}
	return nil
}

// replyUnder answers with what a listing yields for the request's prefix.
func replyUnder[T any](w http.ResponseWriter, r *http.Request, list func(context.Context, string) iter.Seq2[T, error]) error {
	q := parameters(r, "prefix")
	if q.err != nil {
		return q.err
	}
	return replyLines(w, list(r.Context(), q.Get("prefix")))
}
