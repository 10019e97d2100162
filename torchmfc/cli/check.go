package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(checkCommand) }

func checkCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PROBLEM",
		Short: "Check a problem and its settings without training",
		Long: `Check PROBLEM as train would before it starts: names, scopes and shapes, a short rollout
for values that are not finite, each control's gradient, the length of the time step, the
precision, and the memory. Nothing is written.`,
		Args: exactArgs("PROBLEM"),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	sets, settings, hardware := setFlag(flags), settingsFlags(flags), hardwareFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := settings()
		if err != nil {
			return err
		}
		p, err := torchmfc.LoadProblem(args[0], *sets...)
		if err != nil {
			return err
		}
		plan, err := p.Check(cmd.Context(), s, givenHardware(flags, hardware))
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(struct {
				Problem string        `json:"problem"`
				Kind    torchmfc.Kind `json:"kind"`
				Steps   int           `json:"steps"`
				*torchmfc.Plan
			}{p.Name(), p.Kind(), p.Steps(), plan})
		}
		return a.printTable(func(w io.Writer) { writePlan(w, p, plan) })
	}
	return cmd
}

func writePlan(w io.Writer, p *torchmfc.Problem, plan *torchmfc.Plan) {
	s := plan.Settings
	method := fmt.Sprintf("%s embedding, %d particles", s.Embedding, s.Particles)
	if p.Kind() == torchmfc.Stopping {
		method = fmt.Sprintf("%s algorithm, %s policy", s.Algorithm, s.Policy)
	}
	length := fmt.Sprintf("%d steps", p.Steps())
	if p.Endless() {
		length = "no horizon, simulated over " + length
	}
	fmt.Fprintf(w, "problem\t%s: %s, %s\n", p.Name(), p.Kind(), length)
	fmt.Fprintf(w, "policy\t%s from %s\n", summarise(plan.Outputs), summarise(plan.Inputs))
	for _, row := range []struct {
		label string
		names []string
	}{{"observes", plan.Observes}, {"embeds", plan.Embeds}, {"of others", plan.PopulationInputs}} {
		if len(row.names) > 0 {
			fmt.Fprintf(w, "  %s\t%s\n", row.label, summarise(row.names))
		}
	}
	for _, c := range plan.Constraints {
		fmt.Fprintf(w, "constraint\t%s\n", c)
	}
	fmt.Fprintf(w, "method\t%s preset, %s\n", s.Preset, method)
	if s.Game() {
		fmt.Fprintln(w, "solution\tan equilibrium of agents who compete")
	}
	if plan.Unmoved != nil {
		fmt.Fprintf(w, "unmoved\t%s (the same for all agents, so without effect on the equilibrium)\n", summarise(plan.Unmoved))
	}
	fmt.Fprintf(w, "network\t%d x %d %s, %d weights in all\n", s.Depth, s.Width, s.Activation, plan.Weights)
	fmt.Fprintf(w, "memory\tabout %s on %s, with the %s engine\n", plan.MemoryText(), plan.Device, plan.Engine)
	if plan.Float64 {
		fmt.Fprintln(w, "precision\tfloat64, which is slower; float32 would lose a state's moves or the cost's variation")
	}
	fmt.Fprintln(w, "checks\tall passed")
}

// summarise lists the names, with a long vector's components as "x[0] to x[9]".
func summarise(names []string) string {
	if len(names) == 0 {
		return "the time alone"
	}
	var parts []string
	for len(names) > 0 {
		stem, count := strings.TrimSuffix(names[0], "[0]"), 1
		for count < len(names) && names[count] == fmt.Sprintf("%s[%d]", stem, count) {
			count++
		}
		if count > 3 {
			parts = append(parts, names[0]+" to "+names[count-1])
		} else {
			parts = append(parts, names[:count]...)
		}
		names = names[count:]
	}
	return strings.Join(parts, ", ")
}
