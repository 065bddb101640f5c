package store

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

func TestErasingSmallBlobsOneByOneSparesTheRestAndFreesTheirBlocks(t *testing.T) {
	const size, count, spared = 700, 100, 50
	path := filepath.Join(t.TempDir(), "blobs")
	blobs, err := OpenBlobs(path, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = blobs.Close() }()
	want := bytes.Repeat([]byte{0xff}, size*count)
	if _, err := blobs.Append(want); err != nil {
		t.Fatal(err)
	}
	for i := range count {
		if at := i * 37 % count * size; at != spared*size {
			clear(want[at : at+size])
			if err := blobs.Erase([]Extent{{Offset: uint64(at), Size: size}}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if blobs.Erase([]Extent{{Offset: size * count, Size: 1}}) == nil {
		t.Error("an extent past the end is erased")
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file is not all zeros but for one blob (%v)", err)
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil || runtime.GOOS == "linux" && stat.Blocks*512 > 4*4096 {
		t.Errorf("the file still takes %d bytes (%v)", stat.Blocks*512, err)
	}
}
