// Package settings holds what decides the outcome of a run, apart from its problem.
package settings

// The presets.
const (
	Tuned = "tuned"
	Paper = "paper"
)

// Settings decide what a run computes. A zero field stands for the preset's default, which a
// method's Resolve fills in. The JSON names are those of the flags and of the [train] section.
type Settings struct {
	Preset    string `json:"preset,omitempty"`
	Particles int    `json:"particles,omitempty"`
	// Populations stays 0 in resolved settings when each stage chooses its own.
	Populations int `json:"populations,omitempty"`
	// Iterations is the whole run's, or each stage's in dynamic programming. It stays 0 in resolved
	// settings when validation decides how long to train.
	Iterations   int     `json:"iterations,omitempty"`
	LearningRate float64 `json:"learning-rate,omitempty"`
	Seed         int64   `json:"seed"`

	// The policy's hidden layers.
	Width      int    `json:"width,omitempty"`
	Depth      int    `json:"depth,omitempty"`
	Activation string `json:"activation,omitempty"`

	// Control only.
	Embedding string    `json:"embedding,omitempty"`
	Moments   int       `json:"moments,omitempty"`
	Truncate  float64   `json:"truncate,omitempty"` // values larger than this in size count as 0 in the moments
	Bins      int       `json:"bins,omitempty"`
	CNNBins   int       `json:"cnn-bins,omitempty"`
	Box       []float64 `json:"box,omitempty"` // low and high, once or for each embedded value
	Overflow  bool      `json:"overflow,omitempty"`

	// Stopping only.
	Algorithm string `json:"algorithm,omitempty"`
	Policy    string `json:"policy,omitempty"`

	// Scales is what Resolve measured. It is part of the policy, and no flag sets it.
	Scales *Scales `json:"scales,omitempty"`
}

// Scales are the typical sizes of a problem's quantities, from pilot rollouts.
type Scales struct {
	// Features and Controls are keyed by the user's names.
	Features map[string]Scale `json:"features,omitempty"`
	Controls map[string]Scale `json:"controls,omitempty"`
	Cost     float64          `json:"cost"`
}

// Scale says where a quantity lies and how far it strays.
type Scale struct {
	Center float64 `json:"center"`
	Spread float64 `json:"spread"`
	// Within is the typical standard deviation inside one population.
	Within float64 `json:"within,omitempty"`
}
