package gateway

import (
	"cmp"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/gateway/internal/tfstate"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	// lockWait is short, because OpenTofu cannot cancel a LOCK, and repeats it by itself.
	// But it outlasts the hold of a gateway that died during a step, or before its release was sent.
	lockWait = client.DefaultLease + 5*time.Second
	// stateWait outlasts the longest lease of a holder that has vanished.
	stateWait = 75 * time.Second
)

// CleanStateName returns the one accepted spelling of a state's name, or says what is wrong with it.
func CleanStateName(name string) (string, error) { return tfstate.CleanName(name) }

// StateVariables returns the environment in which OpenTofu or Terraform, with an empty
// http backend, keeps its state under that name.
func (g *Gateway) StateVariables(name string) []string {
	address := g.URL() + (&url.URL{Path: "/tfstate/" + name}).EscapedPath()
	return []string{
		"TF_HTTP_ADDRESS=" + address, "TF_HTTP_UPDATE_METHOD=POST",
		"TF_HTTP_LOCK_ADDRESS=" + address, "TF_HTTP_LOCK_METHOD=LOCK",
		"TF_HTTP_UNLOCK_ADDRESS=" + address, "TF_HTTP_UNLOCK_METHOD=UNLOCK",
		"TF_HTTP_USERNAME=quorate", "TF_HTTP_PASSWORD=" + g.config.Token,
	}
}

// tfstate speaks the protocol of OpenTofu's http backend, which shows the status of a
// failure and hides its text.
func (g *Gateway) tfstate(w http.ResponseWriter, r *http.Request) error {
	err := g.serveState(w, r)
	locked, isLocked := errors.AsType[*tfstate.LockedError](err)
	if err != nil && (!isLocked || r.Method != "LOCK") {
		g.notice("%s of the state %q failed: %v", r.Method, r.PathValue("name"), err)
	}
	switch {
	case isLocked:
		return reply(w, http.StatusLocked, locked.Holder)
	case errors.Is(err, client.ErrConflict):
		return refuse(http.StatusConflict, "conflict", "%v", err)
	case errors.Is(err, client.ErrLockLost), errors.Is(err, client.ErrBusy): // the gateway's own brief hold; a repeat may get through
		return refuse(http.StatusServiceUnavailable, "busy", "%v", err)
	}
	return err
}

func (g *Gateway) serveState(w http.ResponseWriter, r *http.Request) error {
	name, err := tfstate.CleanName(r.PathValue("name"))
	q := parameters(r, "ID")
	if err = cmp.Or(err, q.err); err != nil {
		return err
	}
	if only := g.config.OnlyState; only != "" && name != only {
		return fault.New(client.ErrDenied, "this gateway serves only the state %q", only)
	}
	state := tfstate.State{Client: g.config.Client, Name: name, Wait: cmp.Or(g.config.Timeout, stateWait)}
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		if err = g.send(w, r, client.Unheld{Client: state.Client, Name: name}, state.Wait); errors.Is(err, client.ErrNotFound) {
			Fail(w, err) // how every state begins, and so worth no notice
			return nil
		}
		return err
	case http.MethodPost, http.MethodPut:
		body := &checked{body: r.Body, want: r.Header.Get("Content-MD5"), md5: md5.New(), sha256: sha256.New()}
		content, err := g.upload(r, name, body, state.Wait)
		if err != nil {
			return err
		}
		return state.Write(r.Context(), q.Get("ID"), content, body.sha256.Sum(nil))
	case http.MethodDelete:
		return state.Delete(r.Context())
	case "LOCK":
		info, err := tfstate.ReadInfo(r.Body)
		if err != nil {
			return err
		}
		state.Wait = lockWait
		return state.Lock(r.Context(), info)
	case "UNLOCK":
		info, err := tfstate.ReadInfo(r.Body)
		if errors.Is(err, tfstate.ErrNoInfo) { // the force-unlock of Terraform, and of OpenTofu before 1.10
			return state.ForceUnlock(r.Context())
		} else if err != nil {
			return err
		}
		return state.Unlock(r.Context(), info.ID)
	}
	w.Header().Set("Allow", "GET, HEAD, POST, PUT, DELETE, LOCK, UNLOCK")
	return refuse(http.StatusMethodNotAllowed, "invalid", "a state takes %s", w.Header().Get("Allow"))
}

// checked is a state on its way in. It ends in an error if it is empty, which would read as
// no state, or is not what Content-MD5 says.
type checked struct {
	body        io.Reader
	want        string
	md5, sha256 hash.Hash
	size        int64
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	c.md5.Write(p[:n])
	c.sha256.Write(p[:n])
	switch c.size += int64(n); {
	case !errors.Is(err, io.EOF):
	case c.size == 0:
		err = fault.New(client.ErrInvalid, "the state is empty, so nothing was written; to remove it, use DELETE")
	case c.want != "" && c.want != base64.StdEncoding.EncodeToString(c.md5.Sum(nil)):
		err = fault.New(client.ErrInvalid, "the state does not match its Content-MD5, so nothing was written; send it again")
	}
	return n, err
}
