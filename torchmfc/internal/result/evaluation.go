// Package result holds the figures that training and evaluation produce.
package result

// Estimate is a mean with its standard error.
type Estimate struct {
	Mean   float64 `json:"mean"`
	Stderr float64 `json:"stderr"`
}

// Figure is an estimate with a name.
type Figure struct {
	Name string `json:"name"`
	Estimate
}

// Evaluation is the quality of a policy on fresh noise.
type Evaluation struct {
	Particles   int `json:"particles"`
	Populations int `json:"populations"`

	Cost  Estimate `json:"cost"`
	Terms []Figure `json:"terms"`
	// Samples are the independent draws behind Cost. Two policies evaluated with the same seed and
	// size meet the same noise, so their samples pair up.
	Samples []float64 `json:"-"`

	// Baseline is the cost of doing nothing, on the same noise: zero control, or never stopping early.
	// Gain is the baseline less the cost, paired. Both are nil if doing nothing has no finite cost.
	Baseline *Estimate `json:"baseline,omitempty"`
	Gain     *Estimate `json:"gain,omitempty"`

	// Optimal is the exact optimum, and Gap the cost above it. Both are nil where it is not known.
	Optimal *float64  `json:"optimal,omitempty"`
	Gap     *Estimate `json:"gap,omitempty"`

	Constraints []Constraint `json:"constraints,omitempty"`

	// Equilibrium is a game's exact cost, where it is known. Optimal is then nil, and Gap is a distance from that equilibrium.
	Equilibrium *float64 `json:"equilibrium,omitempty"`
	// Exploitability is nil unless it was asked for.
	Exploitability *Exploitability `json:"exploitability,omitempty"`

	// Refinement is nil unless a state is written with d.
	Refinement *Refinement `json:"refinement,omitempty"`
	// Float64 says that the simulation ran in float64, on the plain engine.
	Float64 bool `json:"float64,omitempty"`

	// Constants are the values of the constant controls.
	Constants []Figure `json:"constants,omitempty"`
	// LongRun has the long-run mean of each report series, if the horizon is infinite.
	LongRun []Figure `json:"long_run,omitempty"`

	// Extra holds what only one kind of problem has, such as the distance to the mean field.
	Extra []Figure `json:"extra,omitempty"`
}
