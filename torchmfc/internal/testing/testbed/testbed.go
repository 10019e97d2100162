// Package testbed holds what the tests of several packages need.
package testbed

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Engine calls f with a plain engine on one CPU thread. An error of libtorch fails the test.
func Engine(t testing.TB, dtype torch.DType, f func(e *plain.Engine)) {
	t.Helper()
	if err := torch.Run(func(s *torch.Session) error {
		s.SetThreads(1)
		f(&plain.Engine{Session: s, Options: torch.Options{Device: torch.CPU, DType: dtype}})
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

// Load returns a problem from its bundled name, its path or, if that has several lines, its text.
func Load(t testing.TB, source string, sets ...string) *problem.Problem {
	t.Helper()
	src := problem.FromFS("test.toml", []byte(source), nil)
	if !strings.Contains(source, "\n") {
		var err error
		if src, err = problem.Read(source); err != nil {
			t.Fatal(err)
		}
	}
	p, err := problem.Load(src, sets)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Accept skips a long check of accuracy unless `make accept` asks for it.
func Accept(t testing.TB) {
	t.Helper()
	if os.Getenv("TORCHMFC_ACCEPT") != "1" {
		t.Skip("set TORCHMFC_ACCEPT=1")
	}
}

// AcceptSeeds is [Accept] for a check that runs once for each seed. TORCHMFC_SEEDS is their number, which is 3 by default.
func AcceptSeeds(t *testing.T, check func(t *testing.T, seed int64)) {
	t.Helper()
	Accept(t)
	seeds, err := strconv.ParseInt(cmp.Or(os.Getenv("TORCHMFC_SEEDS"), "3"), 10, 64)
	if err != nil || seeds < 1 {
		t.Fatal("TORCHMFC_SEEDS must be a positive whole number")
	}
	for seed := range seeds {
		t.Run("seed "+strconv.FormatInt(seed, 10), func(t *testing.T) { check(t, seed) })
	}
}
