package dense

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
)

const (
	// A chunk with fewer rows or multiplications does not repay the overhead of a thread and of its own partial gradient.
	chunkRows, chunkWork = 56, 1 << 18
	// tileRows is the most that go through the layers together, so that they stay in the cache.
	tileRows = 132
	// A network no wider than slim takes larger tiles, since its kernels are too short to repay their calls.
	slim, slimTileRows = 32, 256
	// narrow is the most inputs or outputs for which a layer takes the kernels for single rows and columns.
	narrow = 4
)

// stack is layers applied one after another to each row.
type stack struct {
	*Workspace
	layers []*layer
	// kept[i] is where layer i's part starts in one row's share of the tape. The last entry is the share's length.
	kept    []int
	widest  int         // stride
	work    int         // multiplications for one row
	bulk    int         // those of them in bulky layers
	scalars bool        // the input is a few columns, each an operand of its own
	zeros   simd.Matrix // one row
	latest  trace       // of the last run that kept activations
}

func (w *Workspace) newStack(layers ...*layer) *stack {
	s := &stack{Workspace: w, layers: layers, kept: []int{0}, widest: w.stride(layers[0].in)}
	for i, l := range layers {
		// The first layer's input has no padding, so it cannot be the right factor of a product.
		l.byOutput = i > 0 && l.out*w.kernels.Pad(l.in) <= l.in*w.kernels.Pad(l.out)
		share := w.stride(l.out)
		s.widest, s.work = max(s.widest, share), s.work+l.in*w.kernels.Pad(l.out)
		if l.bulky() {
			s.bulk += l.in * w.kernels.Pad(l.out)
		}
		// A first layer with few inputs is computed again sooner than it is read from memory.
		if i == len(layers)-1 && l.activation == simd.Copy || i == 0 && l.activation == simd.SiLU && l.in <= 2*narrow {
			share = 0
		}
		s.kept = append(s.kept, s.kept[i]+share)
	}
	s.scalars = layers[0].in == len(layers[0].columns) && layers[0].in <= 8*narrow
	s.zeros = w.matrix(1, s.widest)
	return s
}

// MostSums limits memory. Each chunk sums a gradient of its own, and all of these hold at most this many numbers.
const MostSums = 1 << 27

func (s *stack) cut(rows int) team.Split {
	return s.team.Cut(rows, max(chunkRows, chunkWork/s.work, rows*s.work*s.team.Peers()/MostSums))
}

// share returns the numbers that one row keeps on the tape.
func (s *stack) share() int { return s.kept[len(s.layers)] }
