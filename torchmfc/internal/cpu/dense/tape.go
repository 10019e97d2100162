package dense

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// tape is the memory that a rollout fills and its backward pass reads. It is mapped outside Go's heap, because the collector
// lets garbage grow in proportion to the live heap, which would double the memory used.
type tape struct {
	blocks    [][]byte
	block, at int // the next free byte
	used      int // numbers
	epoch     int // counts resets
}

const (
	firstBlock   = 4 << 20
	largestBlock = 64 << 20
)

// take returns n numbers of no particular value, which start on a cache line.
func (t *tape) take(n int) []float32 {
	bytes := (4*n + 63) &^ 63
	for t.block < len(t.blocks) && t.at+bytes > len(t.blocks[t.block]) {
		t.block, t.at = t.block+1, 0
	}
	if t.block == len(t.blocks) {
		size := max(bytes, min(max(firstBlock, 4*t.used), largestBlock))
		block, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err != nil {
			panic(fault.Device.Errorf("no memory for the networks' activations (%w): use fewer particles or populations", err))
		}
		preferHugePages(block)
		t.blocks = append(t.blocks, block)
	}
	start := &t.blocks[t.block][t.at]
	t.at, t.used = t.at+bytes, t.used+n
	return unsafe.Slice((*float32)(unsafe.Pointer(start)), n)
}

// between returns the memory from the end of a to the start of b, which take has just returned. It is nil unless both are in one block.
func (t *tape) between(a, b []float32) []float32 {
	block := t.blocks[t.block]
	base := uintptr(unsafe.Pointer(&block[0]))
	from, to := uintptr(unsafe.Pointer(unsafe.SliceData(a)))+4*uintptr(len(a))-base, uintptr(unsafe.Pointer(&b[0]))-base
	if from >= to {
		return nil
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&block[from])), (to-from)/4)
}

// upcoming returns the memory that take is likely to return next.
func (t *tape) upcoming() []float32 {
	if t.block == len(t.blocks) {
		return nil
	}
	free := t.blocks[t.block][t.at:]
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(free))), len(free)/4)
}

func (t *tape) reset() { *t = tape{blocks: t.blocks, epoch: t.epoch + 1} }

func (t *tape) release() {
	for _, block := range t.blocks {
		_ = unix.Munmap(block) // fails only for memory that was never mapped
	}
	t.blocks = nil
	t.reset()
}
