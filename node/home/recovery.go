package home

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
)

const (
	recoveryBlock = "QUORATE RECOVERY KEY V1"
	partBlock     = "QUORATE RECOVERY PART V1"
)

// Recovery is the secret from which a swarm's key was dealt.
type Recovery struct {
	Seed  threshold.Seed
	Swarm receipt.Hash
	// Time is that of the genesis, in Unix microseconds.
	Time int64
}

// Key returns the key that signs a recovery. The genesis holds its public half.
func (r Recovery) Key() receipt.Key {
	return receipt.NewKey(receipt.Digest("recovery signing key", r.Seed[:]))
}

func (r Recovery) block(kind string, secret []byte) *pem.Block {
	return &pem.Block{Type: kind, Bytes: secret, Headers: map[string]string{
		"Swarm": hex.EncodeToString(r.Swarm[:]), "Founded": time.UnixMicro(r.Time).UTC().Format(time.RFC3339Nano),
	}}
}

// Create writes a recovery file where there is none.
func (r Recovery) Create(path string) error {
	return createFile(path, pem.EncodeToMemory(r.block(recoveryBlock, r.Seed[:])))
}

// Split says among how many custodians a recovery key is divided, and how many of them it
// takes. The zero value leaves the key whole.
type Split struct{ Needed, Parts int }

// ParseSplit reads a text such as 3/5.
func ParseSplit(text string) (Split, error) {
	before, after, _ := strings.Cut(text, "/")
	needed, _ := strconv.Atoi(before)
	parts, _ := strconv.Atoi(after)
	if needed < 2 || needed > parts || parts > threshold.MaxShares {
		return Split{}, fault.New(fault.ErrInvalid, "%q is no way to split a key: write 3/5 for five parts of which any three will do; it takes at least 2, of at most %d", text, threshold.MaxShares)
	}
	return Split{needed, parts}, nil
}

// Paths returns the files of a key that is saved under that path.
func (s Split) Paths(path string) []string {
	if s.Parts == 0 {
		return []string{path}
	}
	paths := make([]string, s.Parts)
	for i := range paths {
		paths[i] = fmt.Sprintf("%s.%d", path, i+1)
	}
	return paths
}

// Save writes the files of [Split.Paths], where there are none. If it fails, it leaves none.
func (s Split) Save(r Recovery, path string) error {
	if s.Parts == 0 {
		return r.Create(path)
	}
	parts, err := r.Seed.Split(rand.Reader, s.Needed, s.Parts)
	if err != nil {
		return err
	}
	paths := s.Paths(path)
	for i, part := range parts {
		block := r.block(partBlock, part.Bytes())
		block.Headers["Part"] = fmt.Sprintf("%d of %d; it takes %d", part.Index(), s.Parts, s.Needed)
		block.Headers["Checksum"] = checksum(block)
		if err := createFile(paths[i], pem.EncodeToMemory(block)); err != nil {
			if errors.Is(err, fs.ErrExist) {
				err = fault.New(fault.ErrInvalid, "%s exists, and is not overwritten: choose another path", paths[i])
			}
			for _, written := range paths[:i] {
				err = errors.Join(err, os.Remove(written))
			}
			return err
		}
	}
	return nil
}

// Load undoes [Split.Save]. It fails with [fs.ErrNotExist] only if none of the files is there.
func (s Split) Load(path string) (Recovery, error) {
	var missing []string
	paths := s.Paths(path)
	for _, p := range paths {
		if _, err := os.Stat(p); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, p)
		}
	}
	if len(missing) > 0 && len(missing) < len(paths) {
		return Recovery{}, fault.New(fault.ErrInvalid, "some of its parts are missing: %s", strings.Join(missing, ", "))
	}
	return ReadRecovery(paths...)
}

func checksum(b *pem.Block) string {
	sum := receipt.Digest("recovery part", []byte(b.Headers["Swarm"]), []byte(b.Headers["Founded"]), b.Bytes)
	return hex.EncodeToString(sum[:8])
}

// recoveryFile is the whole key or, without the seed, a part of it.
type recoveryFile struct {
	Recovery
	path string
	part *threshold.Part
}

func readRecoveryFile(path string) (recoveryFile, error) {
	in, err := os.Open(path)
	if err != nil {
		return recoveryFile{}, err
	}
	text, err := ReadKeyText(in)
	if err = errors.Join(err, in.Close()); err != nil {
		return recoveryFile{}, err
	}
	if block, _ := pem.Decode(bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))); block != nil {
		if err := cmp.Or(fault.CheckHeader(path, block.Type, recoveryBlock), fault.CheckHeader(path, block.Type, partBlock)); err != nil {
			return recoveryFile{}, err
		}
		swarm, _ := hex.DecodeString(block.Headers["Swarm"])
		founded, err := time.Parse(time.RFC3339Nano, block.Headers["Founded"])
		if err == nil && len(swarm) == len(receipt.Hash{}) {
			file := recoveryFile{Swarm: receipt.Hash(swarm), Time: founded.UnixMicro(), path: path}
			if block.Type == recoveryBlock && len(block.Bytes) == len(file.Seed) {
				file.Seed = threshold.Seed(block.Bytes)
				return file, nil
			}
			if part, err := threshold.ParsePart(block.Bytes); err == nil && block.Type == partBlock && block.Headers["Checksum"] == checksum(block) {
				file.part = &part
				return file, nil
			}
		}
	}
	if bytes.Contains(text, []byte(partBlock)) {
		return recoveryFile{}, fault.New(fault.ErrCorrupt, "%s is a damaged part of a recovery key: use another copy of it, or another custodian's part", path)
	}
	return recoveryFile{}, fault.New(fault.ErrCorrupt, "%s is not a recovery file", path)
}

var byteOrderMark = []byte("\uFEFF")

// fits says why two files cannot be used together, if they cannot.
func (f recoveryFile) fits(earlier recoveryFile) error {
	switch {
	case f.Swarm != earlier.Swarm:
		return fault.New(fault.ErrInvalid, "%s is of swarm %.8x, and %s of another swarm, %.8x: leave one out", earlier.path, earlier.Swarm, f.path, f.Swarm)
	case f.part == nil || earlier.part == nil:
		return nil
	case !f.part.Matches(*earlier.part):
		return fault.New(fault.ErrInvalid, "%s and %s come from different splits of the key, which do not mix: leave one out", earlier.path, f.path)
	case f.part.Index() == earlier.part.Index():
		return fault.New(fault.ErrInvalid, "%s repeats %s, as both are part %d: give another custodian's part", f.path, earlier.path, f.part.Index())
	}
	return nil
}

// ReadRecovery reads a recovery key from the file that has it whole, or from enough of its parts.
func ReadRecovery(paths ...string) (Recovery, error) {
	if len(paths) == 0 {
		return Recovery{}, fault.New(fault.ErrInvalid, "pass --recovery FILE with the recovery key, or once for each of its parts")
	}
	var files []recoveryFile
	for _, path := range paths {
		file, err := readRecoveryFile(path)
		if err != nil {
			return Recovery{}, err
		}
		for _, earlier := range files {
			if err := file.fits(earlier); err != nil {
				return Recovery{}, err
			}
		}
		files = append(files, file)
	}
	var parts []threshold.Part
	for _, file := range files {
		if file.part == nil {
			return file.Recovery, nil
		}
		parts = append(parts, *file.part)
	}
	if needed := parts[0].Needed(); len(parts) < needed {
		return Recovery{}, fault.New(fault.ErrInvalid, "the recovery key takes %d of its parts: give %d more, each with its own --recovery", needed, needed-len(parts))
	}
	r, err := files[0].Recovery, error(nil)
	if r.Seed, err = threshold.Join(parts[0], parts[1:]...); err != nil {
		return Recovery{}, fault.New(fault.ErrCorrupt, "%s: %w", strings.Join(paths, ", "), err)
	}
	return r, nil
}

// CheckRecovery fails unless that is the recovery key of the home's swarm.
func (h Home) CheckRecovery(key Recovery) error {
	switch r, err := h.Roster(); {
	case err != nil:
		return err
	case r.Swarm() != key.Swarm:
		return fault.New(fault.ErrInvalid, "that is the recovery key of swarm %x, and this home has joined another", key.Swarm)
	case !r.IsRecovery(key.Key().Public()):
		return fault.New(fault.ErrCorrupt, "the recovery key is damaged, as it is not the one that the swarm was founded with: use another copy")
	}
	return nil
}
