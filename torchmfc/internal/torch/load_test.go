package torch

import (
	"context"
	"errors"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func TestAFailedSetUpIsTriedAgain(t *testing.T) {
	defer loaded.Store(loaded.Swap(nil))
	t.Run("a missing shim", func(t *testing.T) {
		t.Setenv("TORCHMFC_SHIM", t.TempDir()+"/absent.so")
		if err := Load(t.Context()); !errors.Is(err, fault.Device) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("while another caller sets up", func(t *testing.T) {
		loading <- struct{}{}
		defer func() { <-loading }()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := Load(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
	if err := Load(t.Context()); err != nil {
		t.Error(err)
	}
}
