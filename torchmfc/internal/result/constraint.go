package result

import (
	"fmt"
	"slices"
	"strings"
)

// Constraint is how well a policy keeps one constraint, in the constraint's own units. A case is one step of one
// particle, of one population, or of the mean over all populations, whichever the constraint is about.
type Constraint struct {
	Name string `json:"name"`
	// Violation is the excess over the limit that 99% of the cases stay within or, if it is larger, the mean excess at
	// the worst step. The constraint Holds if that is within Tolerance.
	Violation float64 `json:"violation"`
	Tolerance float64 `json:"tolerance"`
	Holds     bool    `json:"holds"`
	// Worst is the largest excess that was seen, and Share the share of the cases whose excess is above Tolerance.
	Worst float64 `json:"worst"`
	Share float64 `json:"share"`
	// Price is how fast the optimal cost falls as the constraint is loosened at all steps. A typed feedback has none.
	Price *float64 `json:"price,omitempty"`
}

// String describes all but the name.
func (c Constraint) String() string {
	text := fmt.Sprintf("holds: violation %.2g, tolerance %.2g", c.Violation, c.Tolerance)
	if !c.Holds {
		text = fmt.Sprintf("DOES NOT HOLD: violation %.4g, tolerance %.2g, in %.3g%% of the cases", c.Violation, c.Tolerance, 100*c.Share)
	}
	if c.Worst > max(c.Tolerance, 1.1*c.Violation) {
		text += fmt.Sprintf(", worst %.2g", c.Worst)
	}
	if c.Price != nil {
		text += fmt.Sprintf("; price %.4g", *c.Price)
	}
	return text
}

// Broken names the constraints that do not hold, with their violations. It is empty if all hold.
func Broken(constraints []Constraint) string {
	var parts []string
	for _, c := range constraints {
		if !c.Holds {
			parts = append(parts, fmt.Sprintf("constraint %s is violated by %.3g (the tolerance is %.2g)", c.Name, c.Violation, c.Tolerance))
		}
	}
	return strings.Join(parts, "; ")
}

// Given returns the verdict in the light of a policy's constraints. A policy that breaks one has not converged.
func (v Verdict) Given(constraints []Constraint) Verdict {
	if v.Stopped == Infeasible {
		constraints = slices.DeleteFunc(slices.Clone(constraints), func(c Constraint) bool { return !slices.Contains(v.Unmet, c.Name) })
	}
	switch broken := Broken(constraints); {
	case broken == "" && v.Stopped == Infeasible:
		v.Stopped, v.Unmet, v.Advice = Unsettled, nil, "a constraint held on some noise and not on other: raise --budget to train on"
	case broken == "":
	case v.Stopped == Infeasible:
		v.Advice = broken + ", and a stiffer penalty did not mend that: the bounds, another constraint, or noise that comes after the last decision may rule it out"
	case v.Stopped == Completed:
		v.Advice = broken + ": train for longer"
	default:
		v.Stopped, v.Advice = Unsettled, broken+": raise --budget to train on"
	}
	return v
}
