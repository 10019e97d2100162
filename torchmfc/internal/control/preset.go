package control

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// preset is a family of policies with its way of training.
type preset struct {
	defaults settings.Settings
	moments  int // the default order
	// standardised says that networks work in the pilot's units, and not in the problem's.
	standardised bool
	// netPerControl gives each component of the controls a network of its own.
	netPerControl bool
	// summaryWidth is how many numbers an embedding network hands to the control network.
	summaryWidth int
	schedule     func(*learner) method.Schedule
}

var presets = map[string]preset{
	settings.Tuned: {
		defaults: settings.Settings{Depth: 3, Activation: string(graph.SiLUAct), LearningRate: 2e-2, Embedding: Symmetric},
		moments:  2, standardised: true, summaryWidth: 16, schedule: (*learner).tunedSchedule,
	},
	settings.Paper: {
		defaults: settings.Settings{
			Width: 100, Depth: 4, Activation: string(graph.SigmoidAct), LearningRate: 1e-3, Embedding: Moments, Populations: 1, Iterations: 10_000,
		},
		moments: 1, netPerControl: true, summaryWidth: 5, schedule: (*learner).paperSchedule,
	},
}
