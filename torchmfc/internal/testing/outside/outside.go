// Package outside finds the other projects' programs that tests check our files against.
package outside

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"testing"
)

// Python runs the interpreter that TORCHMFC_PYTHON names, and returns its standard output.
// It needs onnx, onnxruntime, numpy, safetensors and tensorboard.
func Python(t *testing.T, args ...string) []byte {
	t.Helper()
	return run(t, os.Getenv("TORCHMFC_PYTHON"), "set TORCHMFC_PYTHON to a Python with onnx, onnxruntime, numpy, safetensors and tensorboard", args)
}

// Browse loads a page in headless Chromium with no network, gives its scripts a moment, and returns its DOM.
func Browse(t *testing.T, path string) []byte {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir=" + t.TempDir(), "--window-size=1100,900", "--virtual-time-budget=1500", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root otherwise
	}
	return run(t, cmp.Or(os.Getenv("TORCHMFC_CHROMIUM"), "chromium"), "install chromium or set TORCHMFC_CHROMIUM", append(args, "file://"+path))
}

// run skips the test if the program is missing, except in CI, where it fails.
func run(t *testing.T, program, advice string, args []string) []byte {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		if os.Getenv("TORCHMFC_CI") == "1" {
			t.Fatal(advice)
		}
		t.Skip(advice)
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return output
}
