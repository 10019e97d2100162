// Package soap is the SOAP optimiser of Vyas and others (2024): Adam in the eigenbases of each layer's
// running G Gᵀ and Gᵀ G, where G is the layer's gradient. The rotation separates the stiff directions of a
// badly conditioned cost from the flat ones, so that each gets a step of its own size.
//
// It runs on the host. The networks are small, so an update costs little beside a rollout.
package soap

import (
	"math"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

const (
	// epsilon only guards the division. The loss is scaled to about 1, and a saturated output must still move.
	epsilon = 1e-15
	// refreshEvery is the number of updates between two refreshes of the eigenbases.
	refreshEvery = 5
)

// Optimiser updates one vector that holds all the weights, in the order of their list.
type Optimiser struct {
	// Beta1 and Beta2 are the decay rates of the running mean and of the running squares.
	Beta1, Beta2 float64

	layers  []*layer
	updates []float32 // one number, so that it is saved like the rest
}

// layer is a weight as a matrix, with its bias, if it has one, as a further column.
type layer struct {
	name          string
	offset        int // in the vector
	rows, columns int // of the weight alone
	biased        bool

	mean, square matrix // the first is in the weights' own basis, and the second in the rotated one
	left, right  *basis
	work         [3]matrix
	transposed   matrix // of the gradient
}

// New returns an optimiser with no memory.
func New(weights []*graph.Weight, beta1, beta2 float64) *Optimiser {
	o, offset := &Optimiser{Beta1: beta1, Beta2: beta2, updates: []float32{0}}, 0
	for i := 0; i < len(weights); i++ {
		w := weights[i]
		l := &layer{name: w.Name, offset: offset, rows: w.Shape[0], columns: w.Size() / w.Shape[0]}
		width := l.columns
		if l.biased = i+1 < len(weights) && weights[i+1].Name == strings.TrimSuffix(w.Name, "weight")+"bias"; l.biased {
			i, width = i+1, width+1
		}
		l.mean, l.square, l.left, l.right = newMatrix(l.rows, width), newMatrix(l.rows, width), newBasis(l.rows), newBasis(width)
		l.transposed = newMatrix(width, l.rows)
		for j := range l.work {
			l.work[j] = newMatrix(l.rows, width)
		}
		o.layers, offset = append(o.layers, l), offset+l.rows*width
	}
	return o
}

// Updates returns how many there have been.
func (o *Optimiser) Updates() int { return int(o.updates[0]) }

// Update moves the weights against the gradient. The first call only learns the bases.
func (o *Optimiser) Update(weights, gradient []float32, rate float64) {
	count := o.Updates()
	o.updates[0]++
	beta1, beta2 := float32(o.Beta1), float32(o.Beta2)
	step := float32(rate * math.Sqrt(1-math.Pow(o.Beta2, float64(count))) / (1 - math.Pow(o.Beta1, float64(count))))
	for _, l := range o.layers {
		g, rotated, spare := l.work[0], l.work[1], l.work[2]
		l.each(gradient, g, func(vector, m []float32) { copy(m, vector) })
		l.transposed.transpose(g)
		l.left.observe(g, l.transposed, beta2)
		l.right.observe(l.transposed, g, beta2)
		if count > 0 {
			l.rotate(rotated, g, spare)
			for i, x := range rotated.Data {
				l.square.Data[i] = beta2*l.square.Data[i] + (1-beta2)*x*x
				l.mean.Data[i] = beta1*l.mean.Data[i] + (1-beta1)*g.Data[i]
			}
			l.rotate(rotated, l.mean, spare)
			for i, x := range rotated.Data {
				rotated.Data[i] = step * x / (float32(math.Sqrt(float64(l.square.Data[i]))) + epsilon)
			}
			l.left.before(spare, rotated, false)
			l.right.after(g, spare, true)
			l.each(weights, g, func(vector, m []float32) {
				for i, x := range m {
					vector[i] -= x
				}
			})
		}
		if count%refreshEvery == 0 {
			// A new basis vector's second moment is a mixture of the old ones', by the squared overlaps.
			l.left.refresh(count == 0).before(spare, l.square, true)
			l.right.refresh(count == 0).after(l.square, spare, false)
		}
	}
}

// NoiseShare returns the share of the gradient's running square that sampling noise accounts for,
// averaged over the rotated directions. It is given two gradients at the same weights on independent noise.
func (o *Optimiser) NoiseShare(a, b []float32) float64 {
	const most = 8 // of one direction, which may have met a rare large gradient
	correction, sum, count := 1-math.Pow(o.Beta2, float64(o.updates[0]-1)), 0.0, 0
	for _, l := range o.layers {
		difference, rotated := l.work[0], l.work[1]
		l.each(a, difference, func(vector, m []float32) { copy(m, vector) })
		l.each(b, difference, func(vector, m []float32) {
			for i, x := range vector {
				m[i] -= x
			}
		})
		l.rotate(rotated, difference, l.work[2])
		for i, x := range rotated.Data {
			if square := float64(l.square.Data[i]); square > epsilon*epsilon {
				sum, count = sum+min(float64(x)*float64(x)/2*correction/square, most), count+1
			}
		}
	}
	return sum / float64(max(count, 1))
}

// Memory returns all that the optimiser remembers, as views of its own memory. Copying into them restores it.
func (o *Optimiser) Memory() graph.Arrays {
	arrays := graph.Arrays{}
	add := func(name string, values []float32) {
		arrays[name] = graph.Array{Shape: []int{len(values)}, Values: values}
	}
	add("updates", o.updates)
	for _, l := range o.layers {
		add(l.name+".mean", l.mean.Data)
		add(l.name+".square", l.square.Data)
		for side, b := range map[string]*basis{".left": l.left, ".right": l.right} {
			if b != nil {
				add(l.name+side+".gram", b.gram.Data)
				add(l.name+side+".vectors", b.vectors.Data)
			}
		}
	}
	return arrays
}

func (l *layer) rotate(to, from, spare matrix) {
	l.left.before(spare, from, true)
	l.right.after(to, spare, false)
}

// each visits the stretches of the vector that belong to the layer, each with its place in m.
func (l *layer) each(vector []float32, m matrix, visit func(vector, m []float32)) {
	own := vector[l.offset:]
	for row := range l.rows {
		visit(own[row*l.columns:][:l.columns], m.Row(row, l.columns))
		if l.biased {
			visit(own[l.rows*l.columns+row:][:1], m.Row(row, l.columns+1)[l.columns:])
		}
	}
}
