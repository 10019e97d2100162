package policy

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// CheckSize refuses at once a size that is out of range, or whose smallest batch cannot fit in
// memory. Zero stands for a default.
func CheckSize(e *engine.Engine, p *problem.Problem, size graph.Size) error {
	if err := (settings.Settings{Populations: size.Populations, Particles: size.Particles}).Check(""); err != nil {
		return err
	}
	if p.Control == nil {
		return nil // the agents of a stopping problem are counted, not stored
	}
	batch := p.ControlProgram()
	smallest, settings := graph.Size{Populations: 1, Particles: size.Particles}, "--particles"
	if plain.Coupled(batch) {
		smallest, settings = size, "--particles or --populations"
	}
	// A rollout with no gradient keeps less than half of what training does.
	return e.Fits(e.Memory(batch, smallest)/2, settings)
}
