package control_test

import (
	"math"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// The head of each bundled file says how its right value is known.

func TestAcceptRegulator(t *testing.T) {
	testbed.Accept(t)
	p, err := torchmfc.LoadProblem("regulator")
	testbed.Must(t, err)
	run, err := torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Dir: t.TempDir(), NoReport: true})
	testbed.Must(t, err)
	r, err := policy.Open(run.Dir())
	testbed.Must(t, err)
	rule := evaluated(t, r, 256, "r=-(0.2134*mean(x, 1 - g) + 1.076*mean(x, g))")
	within(t, "cost above the rule's, as a share", excess(evaluated(t, r, 256), rule).Mean/rule.Cost.Mean, -0.05, 0.003)

	banks := torchmfc.Columns{}
	for i := range 1000 { // each group is spread evenly, with the start's mean and standard deviation
		large, x := 0.0, 0.5+0.2*math.Sqrt(12)*((float64(i)-9.5)/990-0.5)
		if i < 10 {
			large, x = 1, -0.5+0.2*math.Sqrt(12)*((float64(i)+0.5)/10-0.5)
		}
		banks["g"], banks["x"] = append(banks["g"], large), append(banks["x"], x)
	}
	actions, err := run.Act(t.Context(), 0, banks)
	testbed.Must(t, err)
	if len(actions["r"]) != 1 {
		t.Fatalf("got %d rates", len(actions["r"]))
	}
	within(t, "the first rate", actions["r"][0], 0.38, 0.48)
}

func TestAcceptHedge(t *testing.T) {
	testbed.Accept(t)
	v := evaluated(t, trained(t, "hedge", ""), 1024)
	t.Logf("standard error: %.2g", v.Cost.Stderr)
	within(t, "cost", v.Cost.Mean, 3.5, 3.629)
}

func TestAcceptSteer(t *testing.T) {
	testbed.Accept(t)
	v := evaluated(t, trained(t, "steer", ""), 512)
	t.Logf("standard error: %.2g", v.Cost.Stderr)
	within(t, "cost", v.Cost.Mean, 5.486, 5.566)
}

func TestAcceptSavings(t *testing.T) {
	testbed.Accept(t)
	within(t, "long-run capital", trained(t, "savings", "").Result.Evaluation.LongRun[0].Mean, 0.99*3.90, 1.01*3.90)
}
