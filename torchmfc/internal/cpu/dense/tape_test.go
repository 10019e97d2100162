package dense

import (
	"errors"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

func TestRunningOutOfMemoryIsADeviceFault(t *testing.T) {
	err := torch.Run(func(*torch.Session) error {
		new(tape).take(1 << 58) // more than any address space
		return nil
	})
	if !errors.Is(err, fault.Device) {
		t.Errorf("got %v, want a device fault", err)
	}
}
