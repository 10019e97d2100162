// Package settings holds what decides the outcome of a run, apart from its problem.
package settings

import (
	"cmp"

	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
)

// The presets.
const (
	Tuned = "tuned"
	Paper = "paper"
)

// The solutions of a problem.
const (
	Planner     = "planner"
	Equilibrium = "equilibrium"
)

// Starts are the choices of Settings.Start, in the order of search.Kinds.
var Starts = []string{"neutral", "low", "high", "random"}

// Settings decide what a run computes. A zero field takes its value from the problem's [train] section,
// and failing that from the preset. Each field's tags are its entry in the [Schema].
type Settings struct {
	// Solution is empty in resolved settings, unless it is Equilibrium.
	Solution string `json:"solution,omitempty" choices:"planner equilibrium" help:"the least mean cost (the default), or the equilibrium of agents who compete"`
	Start    string `json:"start,omitempty" choices:"neutral low high random" help:"the first policy from which an equilibrium is sought, in a game that has several"`

	Preset    string `json:"preset,omitempty" choices:"tuned paper" help:"the defaults: ours, or the papers' networks and settings"`
	Particles int    `json:"particles,omitempty" max:"1e12" kind:"control" help:"particles in one population"`
	// Populations and Iterations stay 0 in resolved settings where training decides them.
	Populations  int     `json:"populations,omitempty" max:"1e7" help:"populations in one iteration"`
	Iterations   int     `json:"iterations,omitempty" max:"1e9" help:"iterations in all, or for each step of dynamic programming"`
	Budget       float64 `json:"budget,omitempty" max:"1e6" help:"a factor on the most work that training may do before it gives its verdict"`
	LearningRate float64 `json:"learning-rate,omitempty" max:"1e30" help:"the highest learning rate"`
	Seed         *int64  `json:"seed,omitempty" help:"seed of the first weights and of all noise"`
	From         string  `json:"from,omitempty" help:"begin from the policy of this run, after a change of parameters, data, particles or steps"`

	Width      int    `json:"width,omitempty" max:"2048" help:"width of the policy's hidden layers"`
	Depth      int    `json:"depth,omitempty" max:"32" help:"number of hidden layers"`
	Activation string `json:"activation,omitempty" choices:"silu sigmoid tanh relu" help:"activation of the hidden layers"`

	Embedding string    `json:"embedding,omitempty" kind:"control" help:"how the policy sees its population"`
	Moments   int       `json:"moments,omitempty" max:"16" kind:"control" help:"highest order of the moments"`
	Truncate  float64   `json:"truncate,omitempty" max:"1e30" kind:"control" help:"values larger than this in size count as 0 in the moments"`
	Bins      int       `json:"bins,omitempty" max:"256" kind:"control" help:"bins on each axis of a histogram"`
	CNNBins   int       `json:"cnn-bins,omitempty" max:"256" kind:"control" help:"bins on each axis for histogram-cnn"`
	Box       []float64 `json:"box,omitempty" kind:"control" help:"a histogram's LOW,HIGH, once or for each axis"`
	Overflow  *bool     `json:"overflow,omitempty" kind:"control" help:"count the particles outside the box in one more bin"`

	Algorithm string `json:"algorithm,omitempty" choices:"direct dynamic" kind:"stopping" help:"the training algorithm"`
	Policy    string `json:"policy,omitempty" choices:"asynchronous synchronous" kind:"stopping" help:"a stopping probability for each cell, or one for all"`

	// Scales is what the pilot measured. It is part of the policy, and no caller sets it.
	Scales *Scales `json:"scales,omitempty"`
}

// Game reports whether the agents compete.
func (s Settings) Game() bool { return s.Solution == Equilibrium }

// SeedOrZero returns the seed.
func (s Settings) SeedOrZero() int64 { return *cmp.Or(s.Seed, new(int64)) }

// Key returns the key of the run's noise for a purpose.
func (s Settings) Key(purpose key.Purpose) key.Key {
	return key.Key{Seed: s.SeedOrZero(), Purpose: purpose}
}

// Scales are the typical sizes of a problem's quantities, from pilot rollouts.
type Scales struct {
	// Features and Controls are keyed by the user's names.
	Features map[string]Scale `json:"features,omitempty"`
	Controls map[string]Scale `json:"controls,omitempty"`
	// Float64 says that float32 would lose a state's moves or the cost's variation.
	Float64 bool `json:"float64,omitempty"`
	// Cost is roughly how much a policy can lower the cost.
	Cost float64 `json:"cost"`
	// Stake, if agents may stop in a continuous state, is roughly how much the time of stopping changes one agent's cost.
	Stake float64 `json:"stake,omitempty"`
	// LastStep is the share of the horizon that the last step took in training. It is 0 in runs of format 1,
	// whose policies have no input for the time that is left.
	LastStep float64 `json:"last_step,omitempty"`
	// Level, for stopping, is the size of the cost under random policies.
	Level float64 `json:"level,omitempty"`
	// Relaxation has the factor on each part of the cost with which training begins, if any is a stiff penalty.
	Relaxation []float64 `json:"relaxation,omitempty"`
	// Far has the constant controls, less their resting values, of a distant valley of the cost, if there is one.
	Far map[string]float64 `json:"far,omitempty"`
	// Margins has the spread between the two sides of each comparison that the controls can move.
	Margins []float64 `json:"margins,omitempty"`
	// Limits has the scales of each constraint, by its name.
	Limits map[string]Limit `json:"limits,omitempty"`
}

// Limit holds the scales of a constraint.
type Limit struct {
	// Reach is how far an ordinary policy moves the excess, and Tolerance the violation that counts as none.
	Reach     float64 `json:"reach"`
	Tolerance float64 `json:"tolerance"`
	// Price is the typical price where the constraint binds. It has a weight of its own at Knots times.
	Price float64 `json:"price"`
	Knots int     `json:"knots"`
}

// Scale says where a quantity lies and how far it strays.
type Scale struct {
	Center float64 `json:"center"`
	Spread float64 `json:"spread"`
	// Within is the typical standard deviation inside one population.
	Within float64 `json:"within,omitempty"`
}
