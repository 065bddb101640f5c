package bulk

import (
	"fmt"

	"github.com/quorate/quorate/protocols/wire"
)

const (
	segmentChunks = 8
	// MaxSegment is the length of the longest segment.
	MaxSegment = segmentChunks * ChunkSize
)

// Segment returns the name of the object that holds a part in a bucket, and the part's
// offset in it. A segment is a page, the top, or a few chunks: small enough to be sent
// again through another node, and needing no multipart upload.
func (p Part) Segment() (name string, offset int) {
	switch p.Kind {
	case wire.BulkPart_CHUNK:
		return fmt.Sprintf("chunks-%06d", p.Index/segmentChunks), p.Index % segmentChunks * ChunkSize
	case wire.BulkPart_PAGE:
		return fmt.Sprintf("page-%04d", p.Index), 0
	}
	return "top", 0
}

// BucketLength returns the number of bytes in all segments of the bulk.
func (r Ref) BucketLength() int64 { return r.Length() + int64((r.Chunks()+r.pages())*hashSize) }
