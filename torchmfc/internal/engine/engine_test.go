package engine

import (
	"errors"
	"math"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func TestHostMemory(t *testing.T) {
	const machine = "MemTotal:        8 kB\nMemFree: 1 kB\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  float64
	}{
		"not Linux": {nil, math.Inf(1)},
		"no limit":  {map[string]string{"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, 8192},
		"container": {map[string]string{"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "4096\n"}, 4096},
		"a job's limit is on an ancestor": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/slurm/job/step\n",
			"sys/fs/cgroup/slurm/job/step/memory.max": "max\n", "sys/fs/cgroup/slurm/job/memory.max": "2048\n",
		}, 2048},
		"version 1, mounted at the container's own group": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1024\n",
		}, 1024},
	} {
		if got, _ := hostMemory(rootWith(c.files)); got != c.want {
			t.Errorf("%s: got %g, want %g", name, got, c.want)
		}
	}
}

func rootWith(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for path, text := range files {
		root[path] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func TestCPUQuota(t *testing.T) {
	const version1 = "6:cpuset:/\n5:cpu,cpuacct:/docker/a\n"
	for want, files := range map[float64]map[string]string{
		math.Inf(1): {"proc/self/cgroup": version1, "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n"},
		3:           {"proc/self/cgroup": version1, "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "300000\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n"},
		0.5:         {"proc/self/cgroup": "0::/pod/box\n", "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n", "sys/fs/cgroup/pod/cpu.max": "50000 100000\n"},
	} {
		if got := cpuQuota(rootWith(files)); got != want {
			t.Errorf("%v: got %g, want %g", files, got, want)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for _, o := range []Options{{Device: "gpu"}, {Device: "cuda:-1"}, {Engine: "fast"}, {Threads: -1}, {Device: "cpu", Engine: Fused}, {Device: "cuda", Engine: Native}} {
		if err := With(t.Context(), o, nil); !errors.Is(err, fault.Input) {
			t.Errorf("%+v gave %v", o, err)
		}
	}
}

func TestEachEngineOfACPUCanBeChosen(t *testing.T) {
	fastest := Plain
	if cpu.Accelerated() {
		fastest = Native
	}
	for requested, want := range map[string]string{Auto: fastest, Plain: Plain, Native: Native} {
		if err := With(t.Context(), Options{Device: "cpu", Engine: requested}, func(e *Engine) error {
			if e.Name() != want {
				t.Errorf("--engine %s took %s, want %s", requested, e.Name(), want)
			}
			return nil
		}); err != nil {
			t.Error(err)
		}
	}
}

func TestAnAbsentDeviceIsAnError(t *testing.T) {
	if err := With(t.Context(), Options{Device: "cuda:99"}, nil); !errors.Is(err, fault.Device) {
		t.Errorf("got %v", err)
	}
}

func TestAFailedAllocationNamesTheSetting(t *testing.T) {
	err := With(t.Context(), Options{Device: "cpu"}, func(e *Engine) error {
		e.Session.Empty(e.Options, 1<<30, 1<<28)
		return nil
	})
	if fault.Of(err) != fault.Device || !strings.Contains(err.Error(), "--particles") {
		t.Errorf("got %v", err)
	}
}
