package client

import (
	"bufio"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/attest"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/wire"
)

// spool holds a sampled run's records back until they are committed. Its file has no
// name, and its key is only in memory, so nothing of it outlives the process.
type spool struct {
	file    *os.File
	block   cipher.Block
	writer  *bufio.Writer
	trusted quorum.Set // of all its records
}

func newSpool(dir string) (*spool, error) {
	var key [32]byte
	rand.Read(key[:])
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, ".quorate-run")
	if err != nil {
		return nil, spoolError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s := &spool{file: file, block: block}
	s.writer = bufio.NewWriterSize(cipher.StreamWriter{S: s.keystream(), W: file}, 64<<10)
	return s, nil
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("hold the output back on disk: %w; set TMPDIR to a folder with room for the input and the output", err)
}

// keystream needs no nonce, since a key serves one file that is written once.
func (s *spool) keystream() cipher.Stream { return cipher.NewCTR(s.block, make([]byte, aes.BlockSize)) }

func (s *spool) add(batch []attest.Record) error {
	for _, r := range batch {
		s.trusted |= r.Trusted
		if _, err := s.writer.Write(swarm.Frame(&wire.Held{Line: r.Line, Input: r.Input, Output: r.Output, Trusted: uint64(r.Trusted)})); err != nil {
			return spoolError(err)
		}
	}
	return spoolError(s.writer.Flush())
}

func (s *spool) read(b *batcher) error {
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return spoolError(err)
	}
	for in := bufio.NewReaderSize(cipher.StreamReader{S: s.keystream(), R: s.file}, 64<<10); ; {
		var held wire.Held
		frame, err := swarm.ReadFrame(in, wire.MaxFrame)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err := errors.Join(err, held.UnmarshalVTUnsafe(frame)); err != nil {
			return spoolError(err)
		}
		if err := b.put(attest.Record{Line: held.Line, Input: held.Input, Output: held.Output, Trusted: quorum.Set(held.Trusted)}); err != nil {
			return err
		}
	}
}

func (s *spool) close() { _ = s.file.Close() }
