package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Checkpoint is all that training needs to go on exactly.
type Checkpoint struct {
	// State is the loop's position.
	State json.RawMessage
	// Groups holds sets of arrays, such as the weights and Adam's moments, under names with no slash.
	Groups map[string]graph.Arrays
}

// keptCheckpoints is the newest and the one before.
const keptCheckpoints = 2

var checkpointName = regexp.MustCompile(`^\d{10}\.safetensors$`)

// checkpoints returns the paths of the checkpoints, newest first.
func (f Folder) checkpoints() (paths []string, err error) {
	entries, err := os.ReadDir(f.Path(checkpointsDir))
	if err != nil && !missing(err) {
		return nil, fault.Storage.Wrap(err)
	}
	for _, entry := range slices.Backward(entries) {
		if checkpointName.MatchString(entry.Name()) {
			paths = append(paths, f.Path(checkpointsDir, entry.Name()))
		}
	}
	return paths, nil
}

// SaveCheckpoint stores the metrics so far and the checkpoint, and only then deletes the older
// checkpoints but one.
func (w *Writer) SaveCheckpoint(iteration int, c *Checkpoint) error {
	return w.do(func() error { return w.saveCheckpoint(iteration, c) })
}

func (w *Writer) saveCheckpoint(iteration int, c *Checkpoint) error {
	if w.metrics != nil {
		if err := w.flushMetrics(true); err != nil {
			return err
		}
	}
	all := graph.Arrays{}
	for group, arrays := range c.Groups {
		for name, a := range arrays {
			all[group+"/"+name] = a
		}
	}
	// MkdirAll would make the run folder again at a path that it has just left.
	if err := os.Mkdir(w.Path(checkpointsDir), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return fault.Storage.Wrap(err)
	}
	if err := w.writeArrays(w.Path(checkpointsDir, fmt.Sprintf("%010d.safetensors", iteration)), all, string(c.State)); err != nil {
		return err
	}
	paths, err := w.checkpoints()
	for _, path := range paths[min(len(paths), keptCheckpoints):] {
		err = errors.Join(err, os.Remove(path))
	}
	return fault.Storage.Wrap(err)
}

// LoadCheckpoint returns the newest whole checkpoint, or nil if training
// has not begun. It warns of newer ones that are damaged, and sets them aside.
func (w *Writer) LoadCheckpoint(ctx context.Context) (*Checkpoint, error) {
	if _, err := w.Policy(); errors.Is(err, errForeign) {
		return nil, err // training would overwrite it
	}
	w.removeHalfWritten()
	paths, err := w.checkpoints()
	if err != nil {
		return nil, err
	}
	var damage []error
	for i, path := range paths {
		all, state, err := readArrays(path, w.id)
		if errors.Is(err, errDamaged) {
			damage = append(damage, err)
			continue
		} else if err != nil {
			return nil, err
		}
		for j, damaged := range paths[:i] {
			zerolog.Ctx(ctx).Warn().Err(damage[j]).Msgf("a checkpoint is damaged; falling back to %s", path)
			if err := os.Rename(damaged, damaged+".damaged"); err != nil {
				return nil, fault.Storage.Wrap(err)
			}
		}
		return grouped(all, state), nil
	}
	if damage != nil {
		return nil, fault.Storage.Errorf("no checkpoint can be read, so the run cannot go on; train again in another folder: %w", errors.Join(damage...))
	}
	if _, err := os.Stat(w.Path(PolicyFile)); err == nil {
		return nil, fault.Input.Errorf("%s has a policy but no checkpoint to go on from; choose another folder with --out", w.Folder)
	}
	return nil, nil
}

func grouped(all graph.Arrays, state string) *Checkpoint {
	c := &Checkpoint{State: json.RawMessage(state), Groups: map[string]graph.Arrays{}}
	for path, a := range all {
		group, name, _ := strings.Cut(path, "/")
		if c.Groups[group] == nil {
			c.Groups[group] = graph.Arrays{}
		}
		c.Groups[group][name] = a
	}
	return c
}
