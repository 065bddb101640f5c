package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
)

const (
	memExt   = ".mem"
	valueExt = ".vlog"
)

// logFiles flushes Badger's logs through descriptors of its own. DB.Sync would
// not do: it blocks writers, flushes an idle value log, and misses both new
// directory entries and a memtable that is rotated but not yet in a table.
//
// Its methods must not run concurrently.
type logFiles struct {
	dir         *os.File
	mem, values logSeries
	// manifest is as the last survey found it. Nil forces a survey.
	manifest fs.FileInfo
	// valuesDirty is set after a write to the value log.
	valuesDirty atomic.Bool
	flushFile   func(*os.File) error
	roomy       func() bool
}

// A logSeries is a run of numbered files, of which only the newest grows.
type logSeries struct {
	ext    string
	digits int
	id     int      // the newest file at the last survey
	file   *os.File // that file
}

func newLogFiles(dir *os.File, roomy func() bool) *logFiles {
	return &logFiles{
		roomy:     roomy,
		dir:       dir,
		mem:       logSeries{ext: memExt, digits: 5},
		values:    logSeries{ext: valueExt, digits: 6},
		flushFile: flushFile,
	}
}

// flush makes every finished write durable, usually with one system call that
// reaches the disk. Values go before the keys that point to them.
func (l *logFiles) flush() error {
	if l.manifest == nil {
		return l.survey()
	}
	if l.valuesDirty.Swap(false) {
		if err := l.flushFile(l.values.file); err != nil {
			return err
		}
	}
	if err := l.flushFile(l.mem.file); err != nil {
		return err
	}
	if l.settled() {
		return nil
	}
	return l.survey()
}

// settled reports whether Badger has certainly created no log and no table since
// the last survey. A memtable's log that came and went left a table behind, and
// so changed the manifest, which is therefore looked at last. Only the collector
// removes a value log, and it forces a survey.
func (l *logFiles) settled() bool {
	for _, series := range []*logSeries{&l.mem, &l.values} {
		if _, err := os.Lstat(l.path(series, series.id+1)); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	now, err := l.statManifest()
	return err == nil && os.SameFile(now, l.manifest) && now.Size() == l.manifest.Size() && now.ModTime().Equal(l.manifest.ModTime())
}

// survey flushes every log that can have grown since the last survey, and then
// the directory. A log that vanishes meanwhile is in a table that Badger synced,
// and only that table's directory entry is left to flush.
func (l *logFiles) survey() error {
	manifest, err := l.statManifest()
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(l.dir.Name())
	if err != nil {
		return err
	}
	for _, series := range []*logSeries{&l.values, &l.mem} {
		if err := l.advance(series, entries); err != nil {
			return err
		}
	}
	if l.mem.file != nil && l.values.file != nil {
		claim(l.mem.file, memLogSize)
		if l.roomy() {
			claim(l.values.file, valueLogSize)
		}
		l.manifest = manifest
	}
	return l.flushFile(l.dir)
}

// advance flushes the listed files from series.id on, and keeps the newest open.
func (l *logFiles) advance(series *logSeries, entries []fs.DirEntry) error {
	var ids []int
	for _, entry := range entries {
		if number, ok := strings.CutSuffix(entry.Name(), series.ext); ok {
			if id, err := strconv.Atoi(number); err == nil && id >= series.id {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	for _, id := range ids {
		file, err := os.OpenFile(l.path(series, id), os.O_RDWR, 0)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if id != series.id || series.file == nil {
			pageByPage(series.file, false)
			pageByPage(file, true)
		}
		err = errors.Join(l.flushFile(file), series.close())
		series.id, series.file = id, file
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *logFiles) path(series *logSeries, id int) string {
	return filepath.Join(l.dir.Name(), fmt.Sprintf("%0*d%s", series.digits, id, series.ext))
}

func (l *logFiles) statManifest() (fs.FileInfo, error) {
	return os.Lstat(filepath.Join(l.dir.Name(), badger.ManifestFilename))
}

func (l *logFiles) close() error { return errors.Join(l.mem.close(), l.values.close()) }

func (s *logSeries) close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

// adoptLogFiles makes durable whatever a killed process left in dir, before
// Badger builds on it. It removes logs of length zero, which a kill during their
// creation or removal leaves, and on which Badger fails to open.
func adoptLogFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		ext := filepath.Ext(entry.Name())
		isLog := ext == memExt || ext == valueExt
		if !isLog && entry.Name() != badger.ManifestFilename {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if path := filepath.Join(dir, entry.Name()); isLog && info.Size() == 0 {
			err = os.Remove(path)
		} else {
			err = flushPath(path)
		}
		if err != nil {
			return err
		}
	}
	return flushPath(dir)
}
