package home

import (
	"bytes"
	"errors"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/protocols/fault"
)

func splitKey(t testing.TB, r Recovery) []string {
	path, split := filepath.Join(t.TempDir(), "key"), Split{3, 5}
	check(t, split.Save(r, path))
	return split.Paths(path)
}

func TestAnyThreeOfFivePartsGiveTheKey(t *testing.T) {
	parts := splitKey(t, testRecovery)
	for set := uint(1); set < 1<<len(parts); set++ {
		var given []string
		for i, path := range parts {
			if set>>i&1 == 1 {
				given = append([]string{path}, given...)
			}
		}
		r, err := ReadRecovery(given...)
		if enough := bits.OnesCount(set) >= 3; enough != (err == nil) || enough != (r == testRecovery) {
			t.Errorf("the parts %05b give %v, %v", set, r, err)
		}
	}
}

func TestBadPartIsNamed(t *testing.T) {
	parts, resplit, foreign := splitKey(t, testRecovery), splitKey(t, testRecovery), splitKey(t, Recovery{})
	for want, given := range map[string][]string{
		"give 2 more":                        parts[:1],
		parts[0] + " repeats":                {parts[0], parts[1], parts[0]},
		foreign[2] + " of another swarm":     {parts[0], parts[1], foreign[2]},
		resplit[2] + " come from different ": {parts[0], parts[1], resplit[2]},
	} {
		if _, err := ReadRecovery(given...); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	good, err := os.ReadFile(parts[2])
	check(t, err)
	for i := 0; i < len(good); i += 3 {
		damaged := bytes.Clone(good)
		damaged[i] ^= 1
		check(t, os.WriteFile(parts[2], damaged, 0o600))
		if r, err := ReadRecovery(parts[:3]...); r != testRecovery && (!errors.Is(err, fault.ErrCorrupt) || !strings.HasPrefix(err.Error(), parts[2])) {
			t.Fatalf("with byte %d damaged: %v", i, err)
		}
	}
	check(t, os.WriteFile(parts[2], []byte("\uFEFF"+strings.ReplaceAll(string(good), "\n", "\r\n")), 0o600))
	if r, err := ReadRecovery(parts[:3]...); r != testRecovery {
		t.Errorf("as Windows saves it: %v", err)
	}
}

func TestSplitIsSavedWholeOrNotAtAll(t *testing.T) {
	path, split := filepath.Join(t.TempDir(), "key"), Split{2, 3}
	check(t, os.WriteFile(path+".3", nil, 0o600))
	if err := split.Save(testRecovery, path); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("saving over a file: %v", err)
	}
	if _, err := split.Load(path); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "key.1, ") {
		t.Errorf("loading what is left: %v", err)
	}
}

func FuzzRecoveryPart(f *testing.F) {
	parts := splitKey(f, testRecovery)
	seed(f, parts[0])
	f.Fuzz(func(t *testing.T, text []byte) {
		check(t, os.WriteFile(parts[0], text, 0o600))
		if r, err := ReadRecovery(parts[:3]...); err == nil && r.Seed != testRecovery.Seed && !bytes.Contains(text, []byte(recoveryBlock)) {
			t.Fatalf("%q gave another key", text)
		}
	})
}
