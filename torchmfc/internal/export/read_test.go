package export_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/outside"
)

// array is an array as testdata/read.py reads and writes it.
type array struct {
	Shape  []int     `json:"shape"`
	Values []float64 `json:"values"`
}

// notANumber is how read.py reports a NaN.
const notANumber = -999

type arrays map[string]array

// call is one evaluation of an ONNX model.
type call struct {
	Model  string `json:"model"`
	Inputs arrays `json:"inputs"`
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns what the format's own Python library finds in a file.
func read[T any](t *testing.T, format, path string) (contents T) {
	t.Helper()
	check(t, json.Unmarshal(outside.Python(t, "testdata/read.py", format, path), &contents))
	return contents
}

// runONNX returns ONNX Runtime's outputs for each call.
func runONNX(t *testing.T, calls []call) []arrays {
	t.Helper()
	path := filepath.Join(t.TempDir(), "calls.json")
	check(t, os.WriteFile(path, must(json.Marshal(calls)), 0o600))
	return read[[]arrays](t, "onnx", path)
}

// distance returns the largest difference between two lists, which is infinite if their lengths differ.
func distance(got, want []float64) (largest float64) {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	for i, v := range want {
		if math.IsNaN(v) {
			v = notANumber
		}
		largest = max(largest, math.Abs(got[i]-v))
	}
	return largest
}
