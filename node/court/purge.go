package court

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/verdict"
)

// Erase destroys the verdicts that quote the capsule with that digest. Their convictions
// lapse, since nothing proves them any more.
func (c *Court) Erase(capsule []byte) error {
	c.filing.Lock()
	defer c.filing.Unlock()
	for name, finding := range c.findings() {
		if finding.Quotes.Digest != string(capsule) {
			continue
		}
		if err := shred(filepath.Join(c.Dir, name)); err != nil {
			return fmt.Errorf("erase a verdict: %w", err)
		}
		c.mu.Lock()
		delete(c.verdicts, name)
		c.mu.Unlock()
		c.Log.Warn("a verdict is erased, because it quotes a purged capsule", "file", name, "lie", finding.Lie)
	}
	return nil
}

func (c *Court) quotesPurged(f verdict.Finding) bool {
	return f.Quotes.Digest != "" && c.Erased(f.Quotes.Name, []byte(f.Quotes.Digest))
}

// shred overwrites a file before it removes it. One that is not there is no error.
func shred(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		_, err = file.Write(make([]byte, info.Size()))
	}
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(path), home.SyncDir(filepath.Dir(path)))
}
