package gateway

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

const (
	// dataPolicy keeps a browser from running anything in a response, or giving it our origin.
	dataPolicy = "default-src 'none'; frame-ancestors 'none'; sandbox"
	// pagePolicy lets the console use its own files and this gateway, and nothing inline.
	pagePolicy = "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// guard turns away what a page of another origin could have sent. Unlike
// [http.CrossOriginProtection] it also refuses GET, since a read is on the record.
func (g *Gateway) guard(next http.Handler) http.Handler {
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("Content-Security-Policy", dataPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
		switch clean := path.Clean(r.URL.Path); {
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()): // any port will do, for tunnels
			return refuse(http.StatusForbidden, "host", "the Host %q is not this machine; use %s", r.Host, g.URL())
		case origin != "" && origin != "http://"+r.Host, site != "" && site != "none" && site != "same-origin":
			return refuse(http.StatusForbidden, "origin", "the request comes from a page of another origin; type the address into the browser yourself")
		case r.URL.Path != clean && r.URL.Path != clean+"/":
			// The router would redirect, and a write would reach another name.
			return refuse(http.StatusBadRequest, "invalid", `the path %q has an empty, "." or ".." segment, which no name has`, r.URL.Path)
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

func page(files http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		files.ServeHTTP(w, r)
	})
}

// credential returns the request's Bearer token or Basic password.
func credential(r *http.Request) (secret string, bearer bool) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), true
	}
	_, password, _ := r.BasicAuth()
	return password, false
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (g *Gateway) authenticated(next http.Handler) http.Handler {
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		secret, bearer := credential(r)
		switch session := same(secret, g.logins.token); {
		case same(secret, g.config.Token), session && r.Method == http.MethodGet:
			next.ServeHTTP(w, r)
			return nil
		case session:
			return refuse(http.StatusForbidden, "denied", "the console's session only reads; send the content of gateway.token in your home")
		}
		// A browser gets no Basic challenge. It would keep the password, and send it to whatever
		// listens on this port next.
		challenge := `Basic realm="Quorate"`
		if bearer || r.Header.Get("Sec-Fetch-Site") != "" {
			challenge = `Bearer realm="Quorate"`
		}
		w.Header().Set("WWW-Authenticate", challenge)
		return refuse(http.StatusUnauthorized, "token", "the token is missing or wrong; send the content of gateway.token in your home as a Bearer token or a Basic password")
	})
}
