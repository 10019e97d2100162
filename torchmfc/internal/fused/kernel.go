package fused

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

//go:embed cuda
var cuda embed.FS

const (
	threads = 256
	// These keep a kernel's arguments within CUDA's 4096 bytes.
	mostArrays, mostNumbers = 440, 128
	// earlyFragments is how many fragments of the next layer's weights a thread prefetches into registers.
	// A fragment covers 8 inputs, so this is a whole layer up to a width of 104.
	earlyFragments = 13
)

// kernel writes the CUDA source of a pass.
type kernel struct {
	*step
	layout
	memory
	pass  *pass
	order *schedule

	out     *strings.Builder
	scopes  []map[*graph.Node]string // the names of the formulas computed in each open block of code
	names   int
	inTile  bool
	reading []*feature // what the current task's inputs read

	arguments []*array
	numbers   []*graph.Node // the arguments after the arrays
	written   map[*array]bool
	registers []*graph.Node
	carried   []*graph.Node // the particles' values that are spilled to global memory, if a block has many tiles
	ahead     []*array      // the scalars that are loaded one step early
	lookups   map[*graph.Node]*array

	// The results.
	source string
	widest int // the most sums in one exchange
}

// writeKernel returns the kernel of a pass. It keeps weights in the shared memory that is left of the given bytes.
func writeKernel(s *step, p *pass, l layout, sharedBytes int) *kernel {
	k := writeHolding(s, p, l, sharedBytes, nil)
	if k.canHoldTheRest() {
		return writeHolding(s, p, l, sharedBytes, k.left)
	}
	return k
}

func writeHolding(s *step, p *pass, l layout, sharedBytes int, held []*block) *kernel {
	k := &kernel{
		step: s, layout: l, memory: memory{held: held}, pass: p, order: s.schedule(p),
		written: map[*array]bool{}, lookups: map[*graph.Node]*array{},
	}
	// The body is written first, since that tells what the prologue and the signature must declare.
	body := k.capture(func() {
		k.transferStates(func(s state) { k.line("%s = %s;", k.register(s.now), k.read(s.from, "", "")) })
		header := "for (int t = 0; t < steps; t++)"
		if p.reverse {
			header = "for (int t = steps - 1; t >= 0; t--)"
		}
		k.line("#pragma unroll 1")
		k.within(header, func() {
			work := k.capture(k.timeStep)
			k.loadAhead()
			k.out.WriteString(work)
		})
		k.transferStates(func(s state) { k.store(s.to, s.now) })
	})
	prologue := k.capture(func() { k.prologue(sharedBytes / 4) })
	if len(k.arguments) > mostArrays {
		refuse("a step that reads and writes more than %d arrays", mostArrays)
	}
	early, blocks := earlyFragments, 1
	if l.crowded {
		early, blocks = 0, 2
	}
	k.source = fmt.Sprintf("constexpr int THREADS = %d, TILE = %d, EARLY_FRAGMENTS = %d, CARRIED = %d;\n\n", threads, l.tile, early, len(k.carried)) +
		headers("scalar.cuh", "team.cuh", "layer.cuh") +
		fmt.Sprintf("KERNEL(THREADS, %d) void %s(\n    %s) {\n%s%s}\n", blocks, p.name, strings.Join(k.signature(), ",\n    "), prologue, body)
	return k
}

// headers returns files of the folder cuda.
func headers(names ...string) (text string) {
	for _, name := range names {
		content, err := cuda.ReadFile("cuda/" + name)
		if err != nil {
			panic(err) // The files are part of the binary.
		}
		text += string(content) + "\n"
	}
	return text
}

func (k *kernel) signature() []string {
	list := []string{"int steps, int populations, int particles, int blocks, Slot* slots, float* __restrict__ carried"}
	for _, a := range k.arguments {
		kind := "const float* __restrict__ "
		switch {
		case a.integers != nil:
			kind = "const int* __restrict__ "
		case a.life == scratch:
			kind = "float* "
		case k.written[a]:
			kind = "float* __restrict__ "
		}
		list = append(list, kind+a.name)
	}
	for i := range k.numbers {
		list = append(list, fmt.Sprint("float c", i))
	}
	return list
}

func (k *kernel) prologue(sharedFloats int) {
	k.line("const int thread = thread_index(), row = thread %% TILE, slice = thread / TILE;")
	k.line("const int population = block_index() / blocks, rank = block_index() %% blocks, tiles = (particles + TILE - 1) / TILE;")
	k.line("const float per_particle = 1.f / particles;")
	k.line("Team team(slots, blocks, %d);", k.widest)
	if !k.many {
		k.line("const int tile = rank;")
		k.findParticle()
	}
	k.divideMemory(sharedFloats)
	for _, n := range k.registers {
		k.line("float %s = 0.f;", n.Name)
	}
	first := "0"
	if k.pass.reverse {
		first = "steps - 1"
	}
	for _, a := range k.ahead {
		k.line("float %s_ahead = %s;", a.name, k.read(a, first, ""))
	}
}

// findParticle declares a thread's particle. The padding rows of the last tile are not live: they read the
// last particle's values, and add and write nothing.
func (k *kernel) findParticle() {
	k.line("const int particle = least(tile * TILE + row, particles - 1);")
	k.line("const bool live = tile * TILE + row < particles;")
}

func (k *kernel) loadAhead() {
	if k.pass.reverse {
		k.line("const int later = most(t - 1, 0);")
	} else {
		k.line("const int later = least(t + 1, steps - 1);")
	}
	for _, a := range k.ahead {
		k.line("const float %s_now = %[1]s_ahead;", a.name)
		k.line("%s_ahead = %s;", a.name, k.read(a, "later", ""))
	}
}

// transferStates calls f for each state, and for each tile if the state is a particle's.
func (k *kernel) transferStates(f func(state)) {
	each := func(own bool) {
		for _, s := range k.pass.states {
			if s.from.shape().own == own {
				f(s)
			}
		}
	}
	k.within("", func() { each(false) })
	k.eachTile(func() { each(true) })
}

func (k *kernel) timeStep() {
	k.countReaders()
	for phase := range k.order.phases {
		k.section(2 * phase)
		k.eachTile(func() { k.section(2*phase + 1) })
		k.releaseUnread()
		if phase+1 < k.order.phases {
			k.exchange(slices.ContainsFunc(k.order.tasks, func(t placed) bool { return t.phase == phase && t.fenced }))
		}
	}
	k.move(false)
	k.settle()
}

func (k *kernel) section(number int) {
	for _, t := range k.order.tasks {
		if t.section() == number {
			k.reading = k.featuresOf(t)
			t.emit(k, t.task)
			k.doneReading()
		}
	}
}

func (k *kernel) eachTile(body func()) {
	k.inTile = true
	if k.many {
		k.within("for (int tile = rank; tile < tiles; tile += blocks)", func() {
			k.findParticle()
			k.line("float* const mine = carried + ((long)population * tiles + tile) * (CARRIED * THREADS) + thread;")
			body()
			k.settle()
		})
	} else {
		k.within("", body)
	}
	k.inTile = false
}

// move gives the particles' states, or the common ones, their next values.
func (k *kernel) move(own bool) {
	var assignments []string
	for _, s := range k.pass.states {
		if s.from.shape().own == own {
			k.line("const float %s_next = %s;", s.now.Name, k.formula(s.next))
			assignments = append(assignments, fmt.Sprintf("%s = %s_next;", k.register(s.now), s.now.Name))
		}
	}
	for _, assignment := range assignments {
		k.line("%s", assignment)
	}
}

func (k *kernel) line(format string, args ...any) {
	k.out.WriteString(strings.Repeat("  ", len(k.scopes)+1) + fmt.Sprintf(format, args...) + "\n")
}

// within writes a block of code after a header, such as that of a loop.
func (k *kernel) within(header string, body func()) {
	k.line("%s", strings.TrimSpace(header+" {"))
	k.scopes = append(k.scopes, map[*graph.Node]string{})
	body()
	k.scopes = k.scopes[:len(k.scopes)-1]
	k.line("}")
}

// across writes a loop over the components of a value, which the threads of a row, or of the block, share out.
func (k *kernel) across(own bool, variable string, count int, body func()) {
	first, stride := "thread", "THREADS"
	if own {
		first, stride = "slice", "SLICES"
	}
	k.within(fmt.Sprintf("EACH(%s, %d, %s, %s)", variable, count, first, stride), body)
}

// capture returns what f writes.
func (k *kernel) capture(f func()) string {
	outer := k.out
	defer func() { k.out = outer }()
	k.out = &strings.Builder{}
	f()
	return k.out.String()
}

// newName returns a name that the kernel has not used.
func (k *kernel) newName(prefix string) string {
	k.names++
	return fmt.Sprint(prefix, k.names)
}

// position returns where an item is in a list, to which it is added if it is new.
func position[T comparable](list *[]T, item T) int {
	if i := slices.Index(*list, item); i >= 0 {
		return i
	}
	*list = append(*list, item)
	return len(*list) - 1
}
