package tfstate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	// lockSuffix makes the name of a state's lock record from the state's.
	lockSuffix = ".tflock"
	maxInfo    = 64 << 10
)

// Info is what OpenTofu says of a lock that it wants, and shows of one that it cannot get.
type Info struct {
	ID, Operation, Info, Who, Version string
	Created                           time.Time
	Path                              string
}

// ErrNoInfo reports a request with an empty body.
var ErrNoInfo = fault.New(client.ErrInvalid, "the request has no body; it takes JSON with the lock's ID")

// ReadInfo decodes the body of a LOCK or an UNLOCK.
func ReadInfo(body io.Reader) (info Info, err error) {
	data, err := io.ReadAll(io.LimitReader(body, maxInfo+1))
	switch {
	case err != nil:
		return Info{}, err
	case len(data) == 0:
		return Info{}, ErrNoInfo
	case len(data) > maxInfo || json.Unmarshal(data, &info) != nil || info.ID == "":
		return Info{}, fault.New(client.ErrInvalid, "the body must be OpenTofu's lock info: JSON of at most %d bytes, with an ID", maxInfo)
	}
	return info, nil
}

// LockedError says that the state has another holder.
type LockedError struct{ Holder Info }

func (e *LockedError) Error() string {
	return fmt.Sprintf("it is locked by %q, with the ID %q; if that run is over, use force-unlock with that ID", e.Holder.Who, e.Holder.ID)
}

// record is a state's lock. It is the content of an object, which exists while the lock is held.
type record struct {
	Info
	// StateVersion is the last version of the state that the holder knows, or zero for none.
	StateVersion uint64
	// WriteFence is the fence under which the holder last set out to write, and WriteSHA256 the
	// digest of what it wrote. A version with that fence is the holder's own.
	WriteFence  uint64 `json:",omitempty"`
	WriteSHA256 []byte `json:",omitempty"`

	stored client.Version
}

func (r *record) wrote(head client.Version) bool {
	return head.Number != 0 && head.Fence == r.WriteFence
}

// holder returns the record as an error. The user that it adds is proven, and Who is only a claim.
func (r *record) holder() error {
	info := r.Info
	info.Who = fmt.Sprintf("%s (Quorate user %s)", info.Who, r.stored.User)
	// Another user wrote these, and OpenTofu prints them to a terminal as they are.
	for _, text := range []*string{&info.ID, &info.Operation, &info.Info, &info.Who, &info.Version, &info.Path} {
		*text = strings.Join(strings.FieldsFunc(*text, unicode.IsControl), " ")
	}
	return &LockedError{info}
}

func (s State) lockName() string { return s.Name + lockSuffix }

// record returns nil if the state is not locked.
func (s State) record(ctx context.Context) (*record, error) {
	o, err := s.Client.Get(ctx, s.lockName(), client.Unread())
	switch {
	case errors.Is(err, client.ErrNotFound):
		return nil, nil
	case errors.Is(err, client.ErrDenied):
		return nil, fmt.Errorf("%w; that object is the state's lock, so ask for tickets on both names, or on their folder", err)
	case err != nil:
		return nil, err
	}
	r := &record{stored: o.Version}
	if json.Unmarshal(o.Data, r) != nil || r.ID == "" {
		return nil, fault.New(client.ErrConflict, "%q is no lock record: %s wrote it; remove it with `quorate rm`, or give the state another name", o.Name, o.User)
	}
	return r, nil
}

// save fails if the record has changed since it was read.
func (s State) save(ctx context.Context, r *record) error {
	var data bytes.Buffer
	if err := json.NewEncoder(&data).Encode(r); err != nil {
		return err
	}
	_, err := s.Client.Put(ctx, s.lockName(), data.Bytes(), client.IfVersion(r.stored.Number))
	return err
}
