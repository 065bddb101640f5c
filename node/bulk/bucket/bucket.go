// Package bucket speaks to an S3-compatible server, with a key that it is given. It never
// looks for one in the environment, a file or a metadata service.
package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const (
	tries = 3
	// patience bounds the moving of one object.
	patience = 2 * time.Minute
)

// The failures that callers branch on.
var (
	ErrMissing = errors.New("the bucket lacks it")
	ErrKey     = errors.New("the bucket refuses the key")
)

// Bucket is the objects under one prefix. It is safe for concurrent use.
type Bucket struct {
	core         *minio.Core
	name, prefix string
}

// Open returns the bucket of a key. It contacts nobody yet.
func Open(key *wire.BucketKey) (*Bucket, error) {
	u, err := roster.ParseBucket(key.GetBucket())
	if err != nil {
		return nil, err
	}
	b := new(Bucket)
	b.name, b.prefix, _ = strings.Cut(u.Path[1:], "/")
	b.core, err = minio.NewCore(u.Host, &minio.Options{
		Creds: credentials.NewStaticV4(key.Id, key.Secret, ""), Secure: u.Scheme == "https", Region: key.Bucket.Region, MaxRetries: tries,
	})
	return b, err
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	text := "the bucket: " + err.Error()
	switch minio.ToErrorResponse(err).StatusCode {
	case http.StatusNotFound, http.StatusRequestedRangeNotSatisfiable:
		return fault.Because(ErrMissing, text, nil)
	case http.StatusForbidden, http.StatusUnauthorized:
		return fault.Because(ErrKey, text, nil)
	}
	return errors.New(text)
}

// Put stores an object of that length, which the server checks against its SHA-256 sum.
func (b *Bucket) Put(ctx context.Context, name string, content io.Reader, length int, sum []byte) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := b.core.PutObject(ctx, b.name, path.Join(b.prefix, name), content, int64(length), "", hex.EncodeToString(sum), minio.PutObjectOptions{DisableContentSha256: true})
	return explain(err)
}

// Get returns a range of an object.
func (b *Bucket) Get(ctx context.Context, name string, offset, length int) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var options minio.GetObjectOptions
	if err := options.SetRange(int64(offset), int64(offset+length-1)); err != nil {
		return nil, err
	}
	body, info, _, err := b.core.GetObject(ctx, b.name, path.Join(b.prefix, name), options)
	if err != nil {
		return nil, explain(err)
	}
	defer func() { _ = body.Close() }()
	if info.Size != int64(length) {
		return nil, fault.Because(ErrMissing, fmt.Sprintf("the bucket gave %d bytes for %d", info.Size, length), nil)
	}
	content := make([]byte, length)
	_, err = io.ReadFull(body, content)
	return content, explain(err)
}

func (b *Bucket) each(ctx context.Context, folder string, visit func(minio.ObjectInfo) error) error {
	for object := range b.core.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: path.Join(b.prefix, folder) + "/", Recursive: true}) {
		if object.Err != nil {
			return explain(object.Err)
		} else if err := visit(object); err != nil {
			return explain(err)
		}
	}
	return ctx.Err()
}

// Size returns the number of bytes in a folder.
func (b *Bucket) Size(ctx context.Context, folder string) (total int64, err error) {
	err = b.each(ctx, folder, func(object minio.ObjectInfo) error {
		total += object.Size
		return nil
	})
	return total, err
}

// Remove deletes all that is in a folder.
func (b *Bucket) Remove(ctx context.Context, folder string) error {
	return b.each(ctx, folder, func(object minio.ObjectInfo) error {
		return b.core.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{})
	})
}

// Probe does once all that a node must be able to do.
func (b *Bucket) Probe(ctx context.Context) error {
	folder, content := "probe-"+rand.Text(), []byte(rand.Text())
	sum := sha256.Sum256(content)
	if err := b.Put(ctx, folder+"/probe", bytes.NewReader(content), len(content), sum[:]); err != nil {
		return err
	}
	got, err := b.Get(ctx, folder+"/probe", 1, len(content)-1)
	if err == nil && !bytes.Equal(got, content[1:]) {
		err = errors.New("the bucket did not return what it was given")
	}
	return cmp.Or(err, b.Remove(ctx, folder))
}
