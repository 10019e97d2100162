// Package problem reads a problem file and its data into a step graph.
package problem

import (
	"slices"
	"sync"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Kind says which family a problem belongs to.
type Kind string

// The kinds, as a file writes them.
const (
	KindControl  Kind = "control"
	KindStopping Kind = "stopping"
)

// Problem is a checked problem. Nothing changes it after loading, so goroutines may share it;
// whoever adds nodes forks Graph first.
type Problem struct {
	Name, Description string
	Kind              Kind
	Graph             *graph.Graph
	Steps             int

	// Exactly one of these is set.
	Control  *Control
	Stopping *Stopping

	// Report holds the [report] series, one for each component. None varies over particles.
	Report []Named

	// Source and Sets load this problem again. Source holds exactly the data files that were read.
	Source Source
	Sets   []string
	// Params are the values of [params], by name.
	Params []Param
	// Derived holds what other packages have computed from the problem at some expense, under keys of their own types.
	Derived *sync.Map

	identity string
	values   map[string]formula.Value // what each name stands for
	train    map[string]map[string]trainDefault
}

// Param is a parameter with its value: a float64, a []float64 or a [][]float64.
type Param struct {
	Name  string
	Value any
}

// Named is a scalar under the user's name for it, such as "x" or "x[1]".
type Named struct {
	Name  string
	Value *graph.Node
}

// Control is a mean field control problem. Its controls are Variable nodes for a policy to replace.
// States, controls and terms are sorted by name, so that the order of a file's tables decides nothing.
type Control struct {
	// Horizon is the time that is simulated. If Endless is set, the true horizon is infinite and no formula reads the time.
	Horizon float64
	Endless bool
	// Discount is a rate. Unless it is 0, Weight is the table of [Problem.Weights], which is a factor of every cost.
	Discount float64
	Weight   *graph.Node
	Time     *graph.Node // t, as a table
	// Substeps is time.substeps, or 0 if the file leaves it out.
	Substeps int

	States   []State
	Controls []Action
	// Costs has the running terms, already multiplied by dt, and the terminal ones. Names are unique.
	Costs []graph.Term
	// Constraints has the running ones, and then the terminal ones. Names are unique.
	Constraints []Constraint

	// Observe is what the policy sees, and Embed what the population summary is built from.
	// Both have their defaults filled in. Every entry of Embed varies over particles; it may be empty.
	Observe, Embed []Feature
	// Draws are the named draws at time 0, own and common, and the columns of rows that are read.
	Draws []Named
	// Compounds describes the nodes that are sums of jumps with independent sizes.
	Compounds map[*graph.Node]Compound
	// Exit is nil unless agents may stop.
	Exit *Exit
	// Kernels says that a formula calls density or mmd2.
	Kernels bool

	scheme *scheme
}

// ControlProgram returns a control problem as a new program, in which the controls are still variables.
func (p *Problem) ControlProgram() *graph.Program {
	program := &graph.Program{Steps: p.Steps, Substeps: p.Control.Substeps, Costs: slices.Clone(p.Control.Costs), Constraints: p.Control.excesses()}
	for _, s := range p.Control.States {
		program.States = append(program.States, s.State)
	}
	return program
}

// State is one component of a state, or a regime that a markov noise carries.
// Next includes the boundary.
type State struct {
	graph.State
	Regime    bool
	Boundary  string  // "reflect", "clamp", "wrap", or empty
	Low, High float64 // the range, where there is a boundary
	// Free is Next before the boundary is applied for the last time. It is nil for a regime.
	Free *graph.Node

	increment *graph.Node // d, or nil
	origin    string      // the place of d or next
}

// Action is one [control.NAME] table.
type Action struct {
	Name     string
	Scope    Scope
	Vars     []*graph.Node // one for each component, with the axes graph.Own or graph.Common
	Min, Max []*graph.Node // nil, or one for each component
	MaxNorm  *graph.Node   // nil if absent
	Scale    []float64     // nil, or one for each component
}

// Feature is one scalar input of the policy.
type Feature struct {
	Named
	Scale       float64 // the user's scale of the state, or 0
	Low, Period float64 // Period is positive for a state that wraps, and Low is then the start of its range
	Levels      int     // the number of regimes if the feature is one, otherwise 0
}

// Stopping is a mean field optimal stopping problem. The particles of its graph are the cells of
// the space, last coordinate fastest.
type Stopping struct {
	Space []Coordinate
	Cells int

	// Active and Stopped are the Variable nodes mass_active and mass_stopped.
	Active, Stopped *graph.Node

	// Start is the initial law.
	Start []float64
	// Move is the weight of going from a particle to its partner.
	Move *graph.Node
	// MoveIsProbability says that the file gave prob, which must sum to 1, and not weight.
	MoveIsProbability bool
	// Stop and Running are what an agent at a cell pays, and Terminal what the population pays once.
	// Each is nil if absent.
	Stop, Running, Terminal *graph.Node

	// Observe holds the common draws at time 0 that the move or a cost reads.
	Observe []Named

	// Pictures holds each picture's value at every cell.
	Pictures []Named
}

// Coordinate is one axis of the space.
type Coordinate struct {
	Named         // Value is a table over the cells
	Low, High int // both included
}
