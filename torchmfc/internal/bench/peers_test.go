package bench

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/outside"
)

// The peers write the networks out by hand, so a change to ours must reach them too.
func TestThePeersHaveOurModelsAndNetworks(t *testing.T) {
	for _, name := range []string{"systemic-risk", "price-impact", "crowd-motion"} {
		for _, variant := range []string{settings.Tuned, "none", "moments", "empirical", "symmetric", "histogram", "histogram-cnn"} {
			embedding, changes := variant, Changes{}
			if variant == settings.Tuned {
				embedding, changes = "symmetric", Changes{Preset: settings.Tuned, Populations: 3}
			}
			t.Run(name+"/"+variant, func(t *testing.T) {
				c, err := Parse(name+"/"+embedding+"/8", changes)
				if err != nil {
					t.Fatal(err)
				}
				sample := filepath.Join(t.TempDir(), "sample")
				if _, err := c.Measure(t.Context(), Hardware{Device: "cpu", Threads: 1}, 0, sample, false); err != nil {
					t.Fatal(err)
				}
				printed := outside.Python(t, "-B", "../../../scripts/peers/loss_numpy.py", name, variant, sample)
				if off, err := strconv.ParseFloat(strings.TrimSpace(string(printed)), 64); err != nil || !(off < 2e-5) {
					t.Errorf("the peers' loss is off by %s", printed)
				}
			})
		}
	}
}
