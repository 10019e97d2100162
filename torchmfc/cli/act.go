package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

func init() { register(actCommand) }

// maxStatesSize is the largest file of states that act reads, in bytes.
const maxStatesSize = 256 << 20

func actCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "act RUN STATES.csv --time T",
		Short: "Apply a trained policy to observed agents",
		Long: `Print, as CSV, what the policy does at time T for each row of STATES.csv ("-" is standard input).

Control:  a row is a particle, with a column for each value that the policy reads, such as x or x[0].
          The result has a column for each control, and one row if all of them are common or constant.
Stopping: T is the step's number, and a row is a cell, with its coordinates, mass_active and, unless
          nobody has stopped, mass_stopped. The result is the probability of stopping there.

Other columns are ignored. The rows are the whole population, unless --population gives it apart:
use that for one agent, or for a grid of states.`,
		Example: `  torchmfc act runs/systemic-risk banks.csv --time 0.1
  torchmfc act runs/systemic-risk my-bank.csv --time 0.1 --population typical`,
	}
	flags := cmd.Flags()
	t := flags.Float64("time", 0, "the time of the observation (required, unless the horizon is infinite)")
	population := populationFlags(flags, "the population, as a `FILE` like STATES.csv, or typical for a simulated one (default: the rows)")
	stream := flags.Bool("stream", false, "take no STATES.csv, and answer each line of JSON on standard input with one")
	for _, name := range []string{"time", "population", "extrapolate"} {
		cmd.MarkFlagsMutuallyExclusive(name, "stream")
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *stream {
			return exactArgs("RUN")(cmd, args)
		}
		return exactArgs("RUN", "STATES.csv")(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := a.openRun(args[0])
		if err != nil {
			return err
		}
		if *stream {
			return a.serve(cmd.Context(), r, cmd.InOrStdin())
		}
		if !flags.Changed("time") {
			if *t = math.Inf(1); !r.Problem().Endless() {
				return fault.Input.Errorf("--time is required: give the time of the observation")
			}
		}
		around, err := population(r)
		if err != nil {
			return err
		}
		observed, err := readStates(args[1], cmd.InOrStdin(), r.AgentInputs(around))
		if err != nil {
			return err
		}
		actions, err := r.ActIn(cmd.Context(), *t, observed, around)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(actions)
		}
		return writeColumns(a.out, r.Outputs(), actions)
	}
	return cmd
}

// populationFlags adds --population and --extrapolate. Call the result after parsing.
func populationFlags(flags *pflag.FlagSet, usage string) func(*torchmfc.Run) (torchmfc.Population, error) {
	source := flags.String("population", "", usage)
	extrapolate := flags.Bool("extrapolate", false, "answer even far from all that the policy meets, where it was never trained")
	return func(r *torchmfc.Run) (p torchmfc.Population, err error) {
		p = torchmfc.Population{Typical: *source == "typical", Extrapolate: *extrapolate}
		switch {
		case p.Typical || !flags.Changed("population"):
		case *source == "" || *source == "-":
			err = fault.Input.Errorf("--population is %q; it must be a file or typical", *source)
		default:
			p.Members, err = readStates(*source, nil, r.PopulationInputs())
		}
		return p, err
	}
}

func readStates(path string, in io.Reader, names []string) (torchmfc.Columns, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fault.Input.Wrap(err)
		}
		defer func() { _ = file.Close() }() // nothing was written
		in = file
	}
	data, err := io.ReadAll(io.LimitReader(in, maxStatesSize+1))
	if err != nil {
		return nil, fault.Input.Wrap(err)
	} else if len(data) > maxStatesSize {
		return nil, fault.Input.Errorf("%s is larger than the limit of %d MiB", path, maxStatesSize>>20)
	}
	table, err := problem.ReadTable(path, data)
	if err != nil {
		return nil, err
	}
	// The unnamed column gives the number of rows to a policy that reads none of the others.
	columns := torchmfc.Columns{"": make([]float64, table.Rows())}
	for _, name := range names {
		if name == torchmfc.MassStopped && !table.Has(name) {
			continue
		}
		if columns[name], err = table.Column(name); err != nil && !table.Has(name) {
			return nil, fmt.Errorf("%w; the policy reads %s", err, summarise(names))
		} else if err != nil {
			return nil, err
		}
	}
	return columns, nil
}

func writeColumns(w io.Writer, names []string, columns torchmfc.Columns) error {
	out, record := csv.NewWriter(w), make([]string, len(names))
	err := out.Write(names)
	for row := 0; row < len(columns[names[0]]) && err == nil; row++ {
		for i, name := range names {
			v, bits := columns[name][row], 32
			if float64(float32(v)) != v { // the problem needs float64
				bits = 64
			}
			record[i] = strconv.FormatFloat(v, 'g', -1, bits)
		}
		err = out.Write(record)
	}
	out.Flush()
	return fault.Storage.Wrap(out.Error())
}
