package seal

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"filippo.io/age"

	"github.com/quorate/quorate/crypto/threshold"
)

// nonceSize is the length of what comes between an age header and the first block.
const nonceSize = 16

// PayloadSize returns the length of the blocks that hold that much plaintext, if there is any.
func PayloadSize(content int64) int64 { return content + (content+BlockSize-1)/BlockSize*TagSize }

// ContentSize undoes [PayloadSize].
func ContentSize(payload int64) int64 {
	const sealed = BlockSize + TagSize
	return max(payload-(payload+sealed-1)/sealed*TagSize, 0)
}

// Stream is [Seal] in constant memory. The age file is the head, which has the capsule,
// and then the payload, which is encrypted as it is read.
func Stream(key *threshold.PublicKey, label []byte, plaintext io.Reader) (head []byte, c *threshold.Capsule, payload io.Reader, err error) {
	to := &recipient{key: key, label: label}
	file, err := age.EncryptReader(plaintext, to)
	if err != nil {
		return nil, nil, nil, fmt.Errorf("seal body: %w", err)
	}
	rest := bufio.NewReader(file)
	for line := []byte(nil); err == nil && !bytes.HasPrefix(line, []byte(lastLine)); head = append(head, line...) {
		line, err = rest.ReadBytes('\n')
	}
	nonce := make([]byte, nonceSize)
	if err == nil {
		_, err = io.ReadFull(rest, nonce)
	}
	return append(head, nonce...), to.capsule, rest, err
}

// OpenAt returns the plaintext of the age file that is a head and then a payload of that
// length. It reads the last block at once, and authenticates each before it returns any of it.
func OpenAt(head []byte, payload io.ReaderAt, length int64, fileKey []byte) (plaintext io.ReaderAt, size int64, err error) {
	return age.DecryptReaderAt(joined{head, payload}, int64(len(head))+length, age.NewInjectedFileKeyIdentity(fileKey))
}

type joined struct {
	head    []byte
	payload io.ReaderAt
}

// ReadAt stops at the end of the head, or age's reading ahead would fetch a payload that
// nobody asked for. That reading takes a short count, and all others stay on one side.
func (j joined) ReadAt(p []byte, offset int64) (int, error) {
	if offset < int64(len(j.head)) {
		return copy(p, j.head[offset:]), nil
	}
	return j.payload.ReadAt(p, offset-int64(len(j.head)))
}
