package child

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	// holdsVariable lists the enclosing holds. It carries their names, and not
	// only their sockets, so that a name stays spoken for after its socket is gone.
	holdsVariable = "QUORATE_HOLDS"
	// replyGrace is how long after a deadline the holder's own account of it is awaited.
	replyGrace = time.Second
)

// enclosures is the holds of the commands that enclose this process, innermost first.
type enclosures []enclosure

// enclosure is one enclosing [Command].
type enclosure struct {
	Holder
	Names  []string `json:"names"`
	Socket string   `json:"socket"`
}

// inherit reads the enclosing holds from the environment.
func inherit() (enclosures, error) {
	return parseEnclosures(os.Getenv(holdsVariable))
}

func parseEnclosures(value string) (enclosures, error) {
	if value == "" {
		return nil, nil
	}
	var in enclosures
	if err := json.Unmarshal([]byte(value), &in); err != nil {
		return nil, fault.New(client.ErrInvalid, "%s is not as quorate lock set it (%v); pass it on unchanged, or unset it", holdsVariable, err)
	}
	return in, nil
}

func (in enclosures) with(holder Holder, holds []Hold, socket string) enclosures {
	inner := enclosure{Holder: holder, Socket: socket}
	for _, hold := range holds {
		inner.Names = append(inner.Names, hold.Name())
	}
	return append(enclosures{inner}, in...)
}

func (in enclosures) variable() string {
	value, err := json.Marshal(in)
	if err != nil {
		panic(err) // it holds only strings
	}
	return holdsVariable + "=" + string(value)
}

// find returns the innermost command that took name for holder.
func (in enclosures) find(holder Holder, name string) (enclosure, bool) {
	for _, e := range in {
		if e.Holder == holder && slices.Contains(e.Names, name) {
			return e, true
		}
	}
	return enclosure{}, false
}

// holds reports whether an enclosing command still holds name for holder.
func (in enclosures) holds(ctx context.Context, holder Holder, name string) bool {
	e, ok := in.find(holder, name)
	if !ok {
		return false
	}
	_, err := e.do(ctx, Request{Op: probe, Name: name})
	return err == nil
}

// do has the enclosing command carry out r.
func (e enclosure) do(ctx context.Context, r Request) (client.Object, error) {
	conn, err := net.Dial("unix", e.Socket)
	if err != nil {
		return client.Object{}, fault.New(client.ErrLockLost,
			"the quorate lock that held %q has ended or is out of reach (%v); take the lock again, or unset %s to act without it", r.Name, err, holdsVariable)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() {
		var grace time.Duration
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			grace = replyGrace
		}
		_ = conn.SetDeadline(time.Now().Add(grace))
	})()

	deadline, _ := ctx.Deadline()
	var answer reply
	if err = json.NewEncoder(conn).Encode(call{Request: r, Deadline: deadline}); err == nil {
		answer, err = decode[reply](conn)
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return client.Object{}, context.Cause(ctx)
	case err != nil:
		return client.Object{}, fault.New(client.ErrLockLost,
			"the quorate lock that held %q did not answer; see quorate history for whether a write took effect", r.Name)
	case answer.Failure != nil:
		return client.Object{}, answer.Failure
	}
	return client.Object{Version: answer.Version, Data: answer.Data, Large: answer.Large}, nil
}
