package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/dense"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// dense returns the operation for a Dense node or, if pooled, for its mean over the particles.
func (w *worker) dense(n *graph.Node, pooled bool) operation {
	// The rows are the particles of each population or, for a common network, the populations of one group.
	rows := graph.Population
	if n.Axes.Has(graph.Particle) {
		rows = graph.Particle
	}
	inputs := make([]dense.Input, len(n.Args))
	for i, a := range n.Args {
		inputs[i] = dense.Input{Width: a.Width, Shared: n.Axes.Has(rows) && !a.Axes.Has(rows)}
	}
	nets := make([]replica, len(n.Nets))
	for i, net := range n.Nets {
		nets[i] = w.replica(inputs, net.Layers, pooled)
	}
	data, shapes := make([][]float32, len(inputs)), make([]shape, len(inputs))
	// measure sets the shape at which the network takes each input.
	measure := func(in []value, groups int) (size int) {
		for _, v := range in {
			size = max(size, v.size)
		}
		for i, v := range in {
			switch shapes[i] = (shape{groups, size, v.width}); {
			case inputs[i].Shared && rows == graph.Particle:
				shapes[i].size = 1
			case inputs[i].Shared:
				shapes[i] = v.shape
			}
		}
		return size
	}
	back := func(pass dense.Pass, train bool, values, out, in []value) {
		measure(values, out[0].groups)
		for i, g := range in {
			if data[i] = nil; g.data != nil {
				data[i] = w.scratch(shapes[i].count())
			}
		}
		pass.Backward(out[0].data, data, train)
		for i, g := range in {
			w.reduceInto(g, shapes[i], data[i])
		}
	}
	return func(r *rollout, step int, values, out []value) backward {
		groups, size := out[0].groups, measure(values, out[0].groups)
		for i, v := range values {
			data[i] = w.expand(v, shapes[i])
		}
		if rows == graph.Population {
			groups, size = 1, groups
		}
		net := nets[min(step, len(nets)-1)]
		r.use(net.of)
		pass := net.Forward(groups, size, data, out[0].data, r.records(step))
		if !r.records(step) {
			return nil
		}
		return func(out, in []value) {
			r.use(net.of)
			back(pass, net.of.train, values, out, in)
		}
	}
}

// conv returns the operation for a Conv node. Each layer is a dense one, with a row for each window.
func (w *worker) conv(n *graph.Node, _ int) operation {
	layers, side := n.Nets[0].Layers, n.Index
	nets, gathers := make([]replica, len(layers)), make([]gather, len(layers)+1)
	for i, l := range layers {
		channels, kernel, rank := l.W.Shape[1], l.W.Shape[2], len(l.W.Shape)-2
		nets[i] = w.replica([]dense.Input{{Width: l.W.Size() / l.W.Shape[0]}}, layers[i:i+1], false)
		gathers[i] = windows(channels, side, kernel, rank)
		side -= kernel - 1
		// One window over the whole of the last grid puts its channels first.
		gathers[i+1] = windows(l.W.Shape[0], side, side, rank)
	}
	return func(r *rollout, step int, in, out []value) backward {
		groups, x := out[0].groups, in[0].data
		passes := make([]dense.Pass, len(layers))
		for i, net := range nets {
			r.use(net.of)
			rows := w.scratch(groups * len(gathers[i].from))
			gathers[i].apply(rows, x)
			x = w.scratch(groups * gathers[i+1].numbers)
			passes[i] = net.Forward(1, len(rows)/net.Inputs[0].Width, [][]float32{rows}, x, r.records(step))
		}
		gathers[len(layers)].apply(out[0].data, x)
		return func(out, in []value) {
			rows := out[0].data
			for i, net := range slices.Backward(nets) {
				grid := w.scratch(groups * gathers[i+1].numbers)
				clear(grid)
				gathers[i+1].scatter(rows, grid)
				if rows = nil; i > 0 || in[0].data != nil {
					rows = w.scratch(groups * len(gathers[i].from))
				}
				r.use(net.of)
				passes[i].Backward(grid, [][]float32{rows}, net.of.train)
			}
			gathers[0].scatter(rows, in[0].data)
		}
	}
}

// gather copies each group's numbers into another order, and may repeat some.
type gather struct {
	from    []int32
	numbers int
}

// windows takes a grid as [rows, columns, channels] to [windows, channels, kernel rows, kernel columns].
// A line is a grid with one row.
func windows(channels, side, kernel, rank int) gather {
	height, kernelHeight := 1, 1
	if rank == 2 {
		height, kernelHeight = side, kernel
	}
	g := gather{numbers: height * side * channels}
	for top := range height - kernelHeight + 1 {
		for left := range side - kernel + 1 {
			for i := range channels * kernelHeight * kernel {
				channel, row, column := i/(kernelHeight*kernel), top+i/kernel%kernelHeight, left+i%kernel
				g.from = append(g.from, int32((row*side+column)*channels+channel))
			}
		}
	}
	return g
}

func (g gather) apply(to, from []float32) {
	for ; len(to) > 0; to, from = to[len(g.from):], from[g.numbers:] {
		for i, at := range g.from {
			to[i] = from[at]
		}
	}
}

// scatter is the adjoint of apply: it adds to from.
func (g gather) scatter(to, from []float32) {
	for ; len(to) > 0; to, from = to[len(g.from):], from[g.numbers:] {
		for i, at := range g.from {
			from[at] += to[i]
		}
	}
}
