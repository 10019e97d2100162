package fused

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// memory is a kernel's use of shared memory, in floats: the features that are being worked on, then
// the running sums and their totals, then as many weights as fit. It also decides where barriers go.
type memory struct {
	alive   []*feature // by position
	working int
	readers map[*feature]int // the tasks that are yet to read each feature

	// The accesses since the last barrier.
	reads, writes []*feature

	sums, exchanged int
	counts          []string // the statements that turn the next exchange's integer counts into floats
	stationary      []*block // the weights that are the same at every step
	left, held      []*block // those of them that do not fit, and those of these that stay in registers
	floats          int      // in all
}

func (f *feature) element(component string) string {
	switch {
	case f.short:
		return fmt.Sprintf("%s[particle %% TILE * %d + %s]", f.pointer, f.stride, component)
	case f.own:
		return fmt.Sprintf("%s[row * %d + %s]", f.pointer, f.stride, component)
	default:
		return fmt.Sprintf("%s[%s]", f.pointer, component)
	}
}

func (f *feature) end() int { return f.begin + roundUp(f.size, 4) }

// featuresOf returns the features that a task's inputs read.
func (k *kernel) featuresOf(t placed) (features []*feature) {
	for _, n := range t.leaves {
		if l := k.leaves[n]; l.feature != nil && l.pass == k.pass {
			if k.many && l.feature.own && k.order.crossing[n] {
				refuse("a particle's features that are used both before and after a population's mean")
			}
			position(&features, l.feature)
		}
	}
	return features
}

func (k *kernel) countReaders() {
	k.readers = map[*feature]int{}
	for _, t := range k.order.tasks {
		for _, f := range k.featuresOf(t) {
			k.readers[f]++
		}
	}
}

// allocate gives a feature the first gap that holds it. It keeps the place until its last reader is done.
func (m *memory) allocate(f *feature) *feature {
	i := 0
	for f.begin = 0; i < len(m.alive) && f.end() > m.alive[i].begin; i++ {
		f.begin = m.alive[i].end()
	}
	m.alive, m.working = slices.Insert(m.alive, i, f), max(m.working, f.end())
	f.pointer = fmt.Sprintf("(shared + %d)", f.begin)
	return f
}

// temporary allocates memory that the current task releases itself.
func (m *memory) temporary(size int) *feature { return m.allocate(&feature{size: size}) }

func (m *memory) release(f *feature) {
	m.alive = slices.DeleteFunc(m.alive, func(other *feature) bool { return other == f })
}

// doneReading frees the inputs that no later task reads. Inside the loop over tiles a common one stays,
// since the next tile reads it again.
func (k *kernel) doneReading() {
	for _, f := range k.reading {
		if k.readers[f]--; k.readers[f] == 0 && (f.own || !k.inTile) {
			k.release(f)
		}
	}
	k.reading = nil
}

func (m *memory) releaseUnread() {
	m.alive = slices.DeleteFunc(m.alive, func(f *feature) bool { return m.readers[f] == 0 })
}

// access comes before the statement that reads and writes some features. It puts a barrier between
// that and any earlier statement that it could race with.
func (k *kernel) access(reads []*feature, writes ...*feature) {
	reads = slices.DeleteFunc(slices.Clone(reads), func(f *feature) bool { return f.begin < 0 })
	if overlap(k.writes, reads) || overlap(k.writes, writes) || overlap(k.reads, writes) {
		k.settle()
	}
	k.reads, k.writes = append(k.reads, reads...), append(k.writes, writes...)
}

func overlap(some, others []*feature) bool {
	return slices.ContainsFunc(some, func(a *feature) bool {
		return slices.ContainsFunc(others, func(b *feature) bool { return a.begin < b.end() && b.begin < a.end() })
	})
}

// settle writes a barrier if shared memory has been accessed since the last one. Every loop ends with it,
// since its next iteration reuses the memory.
func (k *kernel) settle() {
	if len(k.reads)+len(k.writes) > 0 {
		k.line("barrier();")
		k.reads, k.writes = nil, nil
	}
}

// runningSums reserves count sums in the next exchange, and returns a pointer to this block's partial sums.
// After the exchange, f holds the population's totals.
func (m *memory) runningSums(f *feature, count int) string {
	first := m.sums
	m.sums += count
	f.pointer, f.begin = fmt.Sprintf("(totals + %d)", first), -1
	return fmt.Sprintf("parts + %d * PARTS", first)
}

// runningCounts is runningSums for sums that are integers until the exchange.
func (m *memory) runningCounts(f *feature, count int) string {
	parts := m.runningSums(f, count)
	m.counts = append(m.counts, fmt.Sprintf("finish_counts(%s, %d * PARTS);", parts, count))
	return parts
}

// exchange adds up the running sums over all blocks of a population. It begins and ends with a barrier.
func (k *kernel) exchange(fenced bool) {
	if k.counts != nil {
		k.line("barrier(); %s", strings.Join(k.counts, " "))
		k.counts = nil
	}
	k.sums = max(k.sums, k.exchanged+1) // Blocks that only wait for each other exchange a zero.
	width := k.sums - k.exchanged
	k.line("team.exchange<%d, %t>(parts + %d * PARTS, totals + %[3]d);", width, fenced, k.exchanged)
	k.exchanged, k.widest, k.reads, k.writes = k.sums, max(k.widest, width), nil, nil
}

// weights returns a pointer to a block of weights.
func (k *kernel) weights(b *block) string {
	if b.packed.axes.Has(graph.Time) || b.tiles > 1 && k.many {
		return k.inGlobalMemory(b)
	}
	return fmt.Sprint("w", position(&k.stationary, b))
}

func (k *kernel) inGlobalMemory(b *block) string {
	offset := fmt.Sprintf("%s * %d + %d", k.offset(b.packed, "t"), b.packed.width, b.offset)
	if b.tiles > 1 {
		offset += fmt.Sprintf(" + (long)tile * %d", b.size)
	}
	return fmt.Sprintf("(%s + %s)", k.argument(b.packed), offset)
}

// divideMemory names the parts of shared memory and fills them. Small blocks of weights come first, since
// nothing would hide the latency of reading them from global memory. The others go in from the largest
// down, so that as few weights as possible are left out.
func (k *kernel) divideMemory(limit int) {
	const small = 2048
	parts := k.sums * max(1, k.step.tile/32)
	k.line("float *const shared = shared_memory(), *const parts = shared + %d, *const totals = parts + %d;", k.working, parts)
	k.line("clear(parts, %d);", parts)
	k.floats = roundUp(k.working+parts+k.sums, 4)
	for _, b := range slices.SortedStableFunc(slices.Values(k.stationary), func(a, b *block) int {
		return cmp.Or(cmp.Compare(min(a.size, small), min(b.size, small)), cmp.Compare(b.size, a.size))
	}) {
		pointer := k.inGlobalMemory(b)
		if k.floats+b.size <= limit {
			k.line("copy(shared + %d, %s, %d);", k.floats, pointer, b.size)
			pointer = fmt.Sprint("shared + ", k.floats)
			k.floats += b.size
		} else {
			k.left = append(k.left, b)
		}
		k.line("const float* const %s = %s;", k.weights(b), pointer)
	}
	for _, b := range k.held {
		k.line("const %s %s_held(%[2]s, {});", b.holder, k.weights(b))
	}
	k.line("barrier();")
}

// canHoldTheRest reports whether registers have room for all the weights that shared memory has not.
// The block then reads no weights from global memory, and needs no registers for prefetching them.
func (k *kernel) canHoldTheRest() bool {
	const mostHeld = 2
	return !k.crowded && len(k.left) > 0 && len(k.left) <= mostHeld &&
		!slices.ContainsFunc(k.left, func(b *block) bool { return b.holder == "" })
}
