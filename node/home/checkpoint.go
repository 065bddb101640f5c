package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
)

// checkpointPath differs for each log, since a restore starts another.
func (h Home) checkpointPath(r *roster.Roster) string {
	if restored := r.Restored().Time; restored != 0 {
		return filepath.Join(h.Dir, fmt.Sprint("checkpoint.", restored))
	}
	return filepath.Join(h.Dir, "checkpoint")
}

// Checkpoint returns the newest checkpoint of the audit log that the home has seen,
// or the zero one.
func (h Home) Checkpoint(r *roster.Roster) (transparency.Checkpoint, error) {
	signed, err := os.ReadFile(h.checkpointPath(r))
	if h.token != "" || errors.Is(err, fs.ErrNotExist) {
		return transparency.Checkpoint{}, nil
	} else if err != nil {
		return transparency.Checkpoint{}, fmt.Errorf("read the last checkpoint: %w", err)
	}
	c, err := transparency.OpenSaved(r, signed)
	if err != nil {
		return c, fault.New(fault.ErrCorrupt, "%s cannot be read (%v): remove it, or put a saved checkpoint in its place", h.checkpointPath(r), err)
	}
	return c, nil
}

// SaveCheckpoint remembers a checkpoint, unless the home has one that is as new. A
// home whose swarm came from the environment remembers nothing.
func (h Home) SaveCheckpoint(r *roster.Roster, c transparency.Checkpoint) error {
	if have, err := h.Checkpoint(r); err != nil || h.token != "" || have.N >= c.N {
		return err
	}
	return WriteFile(h.checkpointPath(r), c.Note)
}
