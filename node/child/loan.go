package child

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
)

const (
	// loansVariable lists, one to a line, the sockets of the enclosing commands that lend a key.
	loansVariable = "QUORATE_KEY_SOCKETS"
	// loanPatience bounds the wait for a lender or a borrower that is stopped.
	loanPatience = 5 * time.Second
)

// Loan is a key that was opened with a passphrase, and the digest of the file that it came from.
type Loan struct {
	File receipt.Hash
	Key  receipt.Key
}

// Lend lets the commands that this process starts [Borrow] the key, until stop is called.
// So neither the key nor its passphrase is ever in the environment or on a disk.
func (l Loan) Lend() (stop func(), err error) {
	s, err := listen(func(_ context.Context, conn net.Conn) {
		defer func() { _ = conn.Close() }()
		var file receipt.Hash
		_ = conn.SetDeadline(time.Now().Add(loanPatience))
		if _, err := io.ReadFull(conn, file[:]); err == nil && file == l.File {
			_, _ = conn.Write(l.Key.Private().Seed()) // if it fails, the borrower asks for the passphrase
		}
	})
	if err != nil {
		return nil, err
	}
	if err := os.Setenv(loansVariable, s.socket+"\n"+os.Getenv(loansVariable)); err != nil {
		s.close()
		return nil, err
	}
	return s.close, nil
}

// Borrow returns the key of that file, if an enclosing command lends it.
func Borrow(file receipt.Hash) (receipt.Key, bool) {
	for socket := range strings.Lines(os.Getenv(loansVariable)) {
		conn, err := net.Dial("unix", strings.TrimSuffix(socket, "\n"))
		if err != nil {
			continue
		}
		var seed [ed25519.SeedSize]byte
		_ = conn.SetDeadline(time.Now().Add(loanPatience))
		_, writeErr := conn.Write(file[:])
		_, readErr := io.ReadFull(conn, seed[:])
		if errors.Join(writeErr, readErr, conn.Close()) == nil {
			return receipt.NewKey(seed), true
		}
	}
	return receipt.Key{}, false
}
