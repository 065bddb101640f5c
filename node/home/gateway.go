package home

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/quorate/quorate/protocols/fault"
)

// GatewayTokenPath returns the file with the token of the home's gateways.
func (h Home) GatewayTokenPath() string { return filepath.Join(h.Dir, "gateway.token") }

// GatewayToken returns that token, and makes one if there is none. Of several callers
// at once, all get the same.
func (h Home) GatewayToken() (string, error) {
	const shortest = 16
	if h.Dir == "" {
		return "", fault.New(fault.ErrInvalid, "a gateway needs a folder for its token: set %s, or give it a command to run", DirVariable)
	}
	path := h.GatewayTokenPath()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createFile(path, []byte(rand.Text()+"\n")); err == nil || errors.Is(err, fs.ErrExist) {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if len(token) < shortest || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fault.New(fault.ErrCorrupt, "%s must hold one word of at least %d ASCII characters; delete it to get a new token", path, shortest)
	}
	return token, nil
}
