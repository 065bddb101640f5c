package gateway

import (
	"crypto/rand"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	linkLife = 10 * time.Minute
	maxLinks = 64
)

// logins lets browsers in without showing them the user's token. A link carries a code in its
// fragment, and the page trades that once for a token that only reads, and ends with this process.
// There is no cookie, because a browser would send it to every other port of this machine too.
type logins struct {
	token string
	codes *lru.Cache[string, time.Time] // to when each expires
}

func newLogins() logins {
	codes, err := lru.New[string, time.Time](maxLinks)
	if err != nil {
		panic(err) // only for a size below one
	}
	return logins{rand.Text(), codes}
}

// Link returns an address of the console that lets one browser in, within ten minutes.
func (g *Gateway) Link() string {
	code := rand.Text()
	g.logins.codes.Add(code, time.Now().Add(linkLife))
	return g.URL() + "/console/#code=" + code
}

func (g *Gateway) newLink(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, map[string]string{"url": g.Link()})
}

func (g *Gateway) newSession(w http.ResponseWriter, r *http.Request) error {
	code, _ := credential(r)
	if expires, _ := g.logins.codes.Peek(code); !g.logins.codes.Remove(code) || time.Now().After(expires) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="Quorate"`)
		return refuse(http.StatusUnauthorized, "token", "this link was used already, or has expired; open %s/console/ and sign in with the token", g.URL())
	}
	return reply(w, http.StatusOK, map[string]string{"token": g.logins.token})
}
