package problem_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

const endless = `kind = "control"
time = { horizon = inf, dt = 0.5, discount = 0.1 }
noise = { W = "brownian()", y = "normal(0, 1)", z = "normal(0, 1)" }
state.x = { init = 0, d = "(u + r + k)*dt + dW" }
control = { u = {}, r = { common = true }, k = { constant = true } }
cost.running = "x^2"
`

func TestHorizonsAndSharedControlsRefuseWhatTheyCannotMean(t *testing.T) {
	for sets, says := range map[string]string{
		"time.discount=0":                        "positive",
		"time.steps=10":                          "give the length of one as dt",
		"time.horizon=5":                         "dt goes with horizon = inf",
		"time.stretch=10":                        "below 4/discount = 40",
		"time.dt=1e-4":                           "would take 799200 steps",
		"cost.terminal=x":                        "no terminal cost",
		"cost.running=exp(-t)*x^2":               "nothing may depend on the time",
		"control.r.max=x":                        "r is common",
		"control.k.max=mean(x)":                  "k is constant",
		"control.k.common=false":                 "leave common out",
		"control.u.max=r":                        "a bound cannot use a control",
		"state.x.init=k":                         "a starting value cannot use a control",
		"state.x.d=cvar(x,0.9)*dt":               "are for costs",
		"cost.running=cvar(r,0.9)":               "overall_cvar",
		"cost.running=mmd2(x,[y,z],1)":           "cannot compare a scalar with a vector",
		"cost.running=density(x,0)":              "a positive width",
		"cost.running=density(x,x)":              "one number for all particles",
		"cost.stop=x cost.running=cvar(x,0.9)":   "agents who have stopped",
		"cost.stop=x cost.running=quantile(x,1)": "it is for [report]",
	} {
		_, err := testbed.Load(t, endless).With(strings.Fields(sets)...)
		wantRefusal(t, err, says)
	}
	_, err := load(endless+`constraint.terminal = "x <= 1"`, "")
	wantRefusal(t, err, "no terminal constraint")
	p := testbed.Load(t, endless)
	for rule, says := range map[string]string{"r=-x": "r is common", "k=mean(x)": "k is constant"} {
		_, err := p.Feedback(p.Graph.Fork(), []string{rule})
		wantRefusal(t, err, says)
	}
	if p.Identity() == testbed.Load(t, endless, "time.discount=0.1001").Identity() {
		t.Error("the discount is no part of the identity")
	}
}

func TestAPolicySeesNeitherAnEndlessTimeNorATarget(t *testing.T) {
	for cost, want := range map[string][]string{
		"wasserstein2(x, y) + mmd2(x, z, 1)": {"x"},
		"wasserstein2(x, y) + x*y":           {"x", "y"},
	} {
		got := testbed.Load(t, endless, "cost.running="+cost).Control.Observe
		if !slices.EqualFunc(got, want, func(f problem.Feature, name string) bool { return f.Name == name }) {
			t.Errorf("under %s the policy observes %v", cost, got)
		}
	}
}
