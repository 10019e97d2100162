package cli

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// The peak is the kernel's figure for the whole process.
func TestAcceptTheMemoryEstimateIsNearThePeak(t *testing.T) {
	testbed.Accept(t)
	const grid, factor = "../internal/stopping/testdata/grid.toml", 1.5
	for _, command := range []string{
		"systemic-risk --set time.steps=10000 --iterations 6",
		"sir --set time.steps=5000 --iterations 6",
		"execution --populations 128 --iterations 330",
		"systemic-risk --preset paper --particles 10000 --iterations 3",
		"drones --set time.steps=500 --iterations 20",
		grid + " --iterations 20",
		grid + " --algorithm dynamic --iterations 4",
	} {
		t.Run(command, func(t *testing.T) {
			args := slices.Concat(strings.Fields(command), []string{"--device=cpu", "--threads=2", "--json"})
			checked, err := exec.CommandContext(t.Context(), "torchmfc", append([]string{"check"}, args...)...).Output()
			var plan torchmfc.Plan
			if err != nil || json.Unmarshal(checked, &plan) != nil {
				t.Fatalf("check prints %s: %v", checked, err)
			}
			train := exec.CommandContext(t.Context(), "torchmfc", append([]string{"train", "--out", t.TempDir()}, args...)...)
			if err := train.Run(); err != nil {
				t.Fatal(err)
			}
			usage, _ := train.ProcessState.SysUsage().(*syscall.Rusage)
			ratio := float64(plan.Memory) / float64(1024*usage.Maxrss)
			if t.Logf("the estimate is %.2f times the peak of %d MiB", ratio, usage.Maxrss>>10); ratio < 1/factor || ratio > factor {
				t.Fail()
			}
		})
	}
}
