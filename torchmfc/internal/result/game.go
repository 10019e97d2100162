package result

import (
	"fmt"
	"strings"
)

// Exploitability is what one agent can save by leaving a policy that all the others keep to.
type Exploitability struct {
	Estimate
	// Exact says that the best reply is known. Otherwise one was trained, and the saving is a lower bound.
	Exact bool `json:"exact,omitempty"`
}

// Kind says in words how far the figure can be relied on.
func (x Exploitability) Kind() string {
	if x.Exact {
		return "exact, by backward induction"
	}
	return "a lower bound, from a trained reply"
}

// Contested returns the verdict on a game once its exploitability is known. The schedule, which cannot measure that,
// says Converged if it has no objection of its own. more is how to ask for more training.
func (v Verdict) Contested(x Exploitability, more string) Verdict {
	if v.Evidence == nil {
		return v
	}
	v.Evidence = v.Evidence.Clone()
	v.Evidence.Exploitability = &x.Estimate
	switch {
	case v.Stopped != Converged && v.Stopped != Settled:
	case x.Mean > v.Evidence.Tolerance:
		v.Stopped, v.Advice = Unsettled, "an agent can still gain by leaving the policy, so it is no equilibrium yet: "+more
	case x.Mean+2*x.Stderr > 2*v.Evidence.Tolerance:
		v.Stopped, v.Advice = Unsettled, "the exploitability is too noisy to show an equilibrium: measure it with eval --exploitability and more --populations, or "+more
	}
	var others []string
	for _, other := range v.Evidence.Others {
		others = append(others, fmt.Sprintf("--start %s at a cost of %.4g ± %.1g", other.Name, other.Mean, other.Stderr))
	}
	if others != nil {
		v.Advice = strings.TrimSuffix("the game may have several equilibria, since other starts came to rest at other policies ("+
			strings.Join(others, ", ")+"); train with that flag to get one and its exploitability; "+v.Advice, "; ")
	}
	return v
}
