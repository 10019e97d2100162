package plain

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Bare returns the engine without its back end. The two share their constants, so only one needs closing.
func (e *Engine) Bare() *Engine {
	if e.constants == nil {
		e.constants = map[constantKey]torch.Tensor{}
	}
	bare := *e
	bare.Backend = nil
	return &bare
}

// For returns the engine that runs a program: e itself or, if the program needs float64, libtorch's operators in that
// type. Weights and draws stay in float32, so checkpoints lose nothing and both precisions meet the same noise.
func (e *Engine) For(p *graph.Program) *Engine {
	if !p.Float64 || e.Options.DType == torch.Float64 {
		return e
	}
	wide := e.Bare()
	wide.Options.DType, wide.widened = torch.Float64, true
	return wide
}

// drawn returns the options of the tensors that noise is drawn into.
func (e *Engine) drawn() torch.Options {
	if e.widened {
		return torch.Options{Device: e.Options.Device, DType: torch.Float32}
	}
	return e.Options
}

// converted returns the tensors in the engine's type. It is the same map if they all have it.
func converted[K comparable](e *Engine, tensors map[K]torch.Tensor) map[K]torch.Tensor {
	for _, t := range tensors {
		if t.Defined() && t.Options().DType != e.Options.DType {
			copies := make(map[K]torch.Tensor, len(tensors))
			for k, t := range tensors {
				copies[k] = t.To(e.Options)
			}
			return copies
		}
	}
	return tensors
}
