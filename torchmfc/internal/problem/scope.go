package problem

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Scope says how widely one value of a control is shared.
type Scope int

// The scopes, from the narrowest.
const (
	Own      Scope = iota // a value for each particle and step
	Common                // a value for each population and step
	Constant              // one value for all populations and steps
)

// scopeOf reads the keys common and constant of a [state.NAME] or [control.NAME] table.
func scopeOf(e *entry) Scope {
	common := e.child("common")
	switch constant := e.child("constant").flag(); {
	case constant && common.present() && !common.flag():
		common.key.Failf("a constant control is the same for all particles; leave common out")
	case constant:
		return Constant
	case common.flag():
		return Common
	}
	return Own
}

// check fails if a bound or a feedback of a control varies more than the control may.
func (s Scope) check(at formula.Place, name string, v formula.Value) formula.Value {
	switch {
	case s == Common && v.Axes().Has(graph.Particle):
		at.Failf("%s is common, so this can use only common values: the time, means, common noise and common states", name)
	case s == Constant && (v.Uses != 0 || v.Numbers() == nil):
		at.Failf("%s is constant, so this must be a number, or a formula of parameters", name)
	}
	return v
}
