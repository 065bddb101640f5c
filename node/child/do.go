package child

import (
	"bytes"
	"context"

	"github.com/quorate/quorate/node/client"
)

// Do carries out r: under an enclosing command's hold if that command took the
// name as c's user in c's swarm, and otherwise through c. If that hold is lost
// or has ended, the error is [client.ErrLockLost]; r is never tried without it.
func Do(ctx context.Context, c *client.Client, r Request) (client.Object, error) {
	inherited, err := inherit()
	if err != nil {
		return client.Object{}, err
	}
	if r.Name, err = client.CleanName(r.Name); err != nil {
		return client.Object{}, err
	}
	e, ok := inherited.find(holderOf(c), r.Name)
	switch {
	case !ok:
		return r.apply(ctx, client.Unheld{Client: c, Name: r.Name})
	case r.Op == Get:
		r.Op = Locate
		o, err := e.do(ctx, r)
		if err != nil {
			return o, err
		}
		return c.Load(ctx, o)
	case r.Op == Put && len(r.Data) > client.MaxSmall:
		if r.Content, err = c.Upload(ctx, r.Name, bytes.NewReader(r.Data)); err != nil {
			return client.Object{}, err
		}
		r.Op, r.Data = Commit, nil
	}
	return e.do(ctx, r)
}

func holderOf(c *client.Client) Holder { return Holder{User: c.ID(), Swarm: c.Swarm()} }
