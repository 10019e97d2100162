// Package export writes a trained policy, or its trajectories, in formats that other programs read.
package export

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/export/onnx"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// writeONNX writes the whole policy as a model.
func writeONNX(r *policy.Stored, w io.Writer) error {
	policy := r.Method.Policy()
	model := onnx.Policy{
		Name: "policy", Doc: fmt.Sprintf("The policy for %s, trained by torchmfc.", r.Problem.Name),
		Inputs: problem.Vectors(policy.Inputs), Outputs: problem.Vectors(policy.Outputs),
		Particles: policy.Particles, Clock: onnx.Clock{Steps: r.Problem.Steps}, Stopping: r.Problem.Stopping != nil,
	}
	model.Clock.Name, model.Clock.Dt = trace.Clock(r.Problem)
	weights := map[string][]float32{}
	for name, array := range r.Weights {
		weights[name] = array.Values
	}
	encoded, err := onnx.Encode(model, weights)
	if err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return fault.Storage.Wrap(err)
}

// ToFile writes one of the formats onnx, safetensors and npz, whole or not at all. It refuses to replace a file of the run.
func ToFile(ctx context.Context, r *policy.Stored, path, format string, s Simulation) error {
	write := map[string]func(io.Writer) error{
		"onnx":        func(w io.Writer) error { return writeONNX(r, w) },
		"safetensors": func(w io.Writer) error { return fault.Storage.Wrap(run.Encode(w, r.Weights, "")) },
		"npz":         func(w io.Writer) error { return writeNPZ(ctx, r, s, w) },
	}[format]
	if write == nil {
		return fault.Input.Errorf("the format is %q; --format, or the ending of --out, must be onnx, safetensors or npz", format)
	}
	if existing, err := os.Stat(path); err == nil && !existing.Mode().IsRegular() {
		return fault.Input.Errorf("%s is not a regular file; name the file to write", path)
	}
	if partOfRun(r, path) {
		return fault.Input.Errorf("%s is a part of the run itself; choose another name", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return fault.Storage.Wrap(err)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o666), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fault.Storage.Wrap(err)
	}
	defer file.Cleanup() //nolint:errcheck // it only removes what a failure left
	if err := write(file); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fault.Storage.Wrap(file.CloseAtomicallyReplace())
}

// partOfRun reports whether a path names one of the files that the run needs, by whatever route.
func partOfRun(r *policy.Stored, path string) bool {
	target, err := os.Stat(path)
	if err != nil {
		return false
	}
	for _, pattern := range []string{"run.*", "result.json", "metrics.csv", run.PolicyFile, "problem/*", "checkpoints/*"} {
		names, _ := fs.Glob(os.DirFS(r.Path()), pattern) // the patterns are well formed
		for _, name := range names {
			if own, err := os.Stat(r.Path(name)); err == nil && os.SameFile(own, target) {
				return true
			}
		}
	}
	return false
}
