// Package export writes a trained policy, or its trajectories, in formats that other programs read.
package export

import (
	"context"
	"io"
	"regexp"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// The marks of the formats: ONNX's producer_name field, a key of the safetensors metadata, the archive's comment, and a table's names.
const (
	safetensorsPurpose = "exported weights"
	npzComment         = "Trajectories exported by torchmfc"
)

var kinds = map[string]output.Kind{
	"onnx":        {Name: "an ONNX export", Mark: regexp.MustCompile(`^(?s:\x08.)\x12\x08torchmfc`)},
	"safetensors": {Name: "a safetensors export", Mark: regexp.MustCompile(`"torchmfc":"` + safetensorsPurpose + `"`)},
	"csv":         {Name: "a CSV export", Mark: regexp.MustCompile(`^(t|n,mass_active),[^,]+\.mean,[^,]+\.q10,[^,]+\.q50,[^,]+\.q90\b`)},
	"npz":         {Name: "an npz export", Mark: regexp.MustCompile(npzComment + `$`)},
}

// ToFile writes one of the formats onnx, safetensors, npz and csv. Not even force lets it replace a file that a run needs.
func ToFile(ctx context.Context, r *policy.Stored, path, format string, force bool, s Simulation, m Model) error {
	kind, known := kinds[format]
	if !known {
		return fault.Input.Errorf("the format is %q; --format, or the ending of --out, must be onnx, safetensors, npz or csv", format)
	}
	if owner, owned := run.Owner(path); owned {
		return fault.Input.Errorf("%s is a part of the run in %s; choose another name", path, owner)
	}
	return output.File{Path: path, Kind: kind, Force: force}.Write(ctx, func(w io.Writer) error {
		switch format {
		case "onnx":
			return writeONNX(ctx, r, m, w)
		case "csv":
			return writeCSV(ctx, r, s, w)
		case "safetensors":
			return run.Encode(w, r.Weights, run.Labels{Run: r.Manifest.ID, Purpose: safetensorsPurpose})
		}
		return writeNPZ(ctx, r, s, w)
	})
}
