package emulator

import (
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// In this kernel two blocks swap values. Each positive flaw leaves out one thing that this needs.
const swap = `
KERNEL(64, 1) void swap(int flaw, Slot* slots, float* board, float* out) {
  const int thread = thread_index(), block = block_index();
  float* const shared = shared_memory();
  if (flaw != 1) shared[thread] = 64 * block + thread;
  if (flaw != 2 && (flaw != 3 || thread < 32)) barrier();
  board[64 * block + thread] = shared[63 - thread];
  barrier();
  if (thread == 0) {
    if (flaw != 4) fence();
    if (flaw != 5) post(slots + block, 1);
    for (int looks = 0; peek(slots + 1 - block) == 0;) keep_waiting(looks);
    fence();
  }
  barrier();
  const float* const theirs = board + 64 * (1 - block) + thread;
  out[64 * block + thread + (flaw == 7)] = flaw == 6 ? *theirs : load_fresh(theirs);
  if (flaw == 8) load2(shared + 1);
}`

func TestTheEmulationSeesEachKindOfFlaw(t *testing.T) {
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		s := e.Session
		d := &Device{Session: s, Card: H100, Checked: true}
		image, err := d.Compile(swap, "swap")
		if err != nil {
			t.Fatal(err)
		}
		kernel := d.Load(image, "swap")
		out := d.Empty(128)
		launch := func(flaw int, grid torch.Grid) error {
			return s.Try(func() { kernel.Launch(grid, flaw, s.Zeros(torch.Options{DType: torch.Int64}, 2), d.Empty(128), out) })
		}
		grid := torch.Grid{Blocks: 2, Threads: 64, SharedBytes: 256, Cooperative: true}
		if err := launch(0, grid); err != nil || out.Float32s()[0] != 127 || out.Float32s()[127] != 0 {
			t.Fatalf("got %v and %v", err, out.Float32s())
		}
		expect := func(err error, texts string) {
			t.Helper()
			for text := range strings.SplitSeq(texts, "|") {
				if err != nil && strings.Contains(err.Error(), text) {
					return
				}
			}
			t.Errorf("got %v, want %q", err, texts)
		}
		for i, texts := range []string{
			"unwritten", "race|unwritten", "parted|race|unwritten", "may miss", "wait for ever", "may miss", "out of bounds", "misaligned",
		} {
			expect(launch(i+1, grid), texts)
		}
		grid.Cooperative = false
		expect(launch(0, grid), "wait for ever")
		grid.Blocks, grid.Cooperative = 1000, true
		expect(launch(0, grid), "cannot launch")
	})
}
