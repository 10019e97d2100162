package cli

import (
	"fmt"
	"math"

	"github.com/spf13/pflag"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// settingsFlags adds the flags that decide what a run computes. Call the result after parsing.
func settingsFlags(flags *pflag.FlagSet) func() (torchmfc.Settings, error) {
	var s torchmfc.Settings
	flags.StringVar(&s.Preset, "preset", "", "tuned (the default), or paper for the papers' networks and settings")
	flags.IntVar(&s.Particles, "particles", 0, "control: particles in one population")
	flags.IntVar(&s.Populations, "populations", 0, "populations in one iteration")
	flags.IntVar(&s.Iterations, "iterations", 0, "iterations in all, or for each step of dynamic programming")
	flags.Float64Var(&s.LearningRate, "learning-rate", 0, "Adam's highest learning rate")
	seed := flags.Int64("seed", 0, "seed of the first weights and of all noise")
	flags.IntVar(&s.Width, "width", 0, "width of the policy's hidden layers")
	flags.IntVar(&s.Depth, "depth", 0, "number of hidden layers")
	flags.StringVar(&s.Activation, "activation", "", "silu, sigmoid, tanh or relu")
	flags.StringVar(&s.Embedding, "embedding", "", "control: none, moments, empirical, symmetric, histogram or histogram-cnn")
	flags.IntVar(&s.Moments, "moments", 0, "control: highest order of the moments")
	flags.Float64Var(&s.Truncate, "truncate", 0, "control: values larger than this in size count as 0 in the moments")
	flags.IntVar(&s.Bins, "bins", 0, "control: bins on each axis of a histogram")
	flags.IntVar(&s.CNNBins, "cnn-bins", 0, "control: bins on each axis for histogram-cnn")
	flags.Float64SliceVar(&s.Box, "box", nil, "control: a histogram's `LOW,HIGH`, once or for each axis")
	flags.Lookup("box").DefValue = ""
	overflow := flags.Bool("overflow", false, "control: count the particles outside the box in one more bin")
	flags.StringVar(&s.Algorithm, "algorithm", "", "stopping: direct or dynamic")
	flags.StringVar(&s.Policy, "policy", "", "stopping: asynchronous or synchronous")
	return func() (torchmfc.Settings, error) {
		if flags.Changed("seed") {
			s.Seed = seed
		}
		if flags.Changed("overflow") {
			s.Overflow = overflow
		}
		return s, requirePositive(flags, "particles", "populations", "iterations", "learning-rate", "width", "depth", "moments", "truncate", "bins", "cnn-bins")
	}
}

// evalFlags adds the flags that size a measurement. Call the result after parsing.
func evalFlags(flags *pflag.FlagSet, particles string) func() (torchmfc.EvalOptions, error) {
	var o torchmfc.EvalOptions
	flags.IntVar(&o.Particles, "particles", 0, particles)
	flags.IntVar(&o.Populations, "populations", 0, "independent populations to average over (default: as many as take a few seconds)")
	flags.Int64Var(&o.Seed, "seed", 0, "seed of the noise")
	hardware := hardwareFlags(flags)
	return func() (torchmfc.EvalOptions, error) {
		o.Hardware = *hardware
		return o, requirePositive(flags, "particles", "populations")
	}
}

// requirePositive refuses a zero on the command line, which the library would take for the default.
func requirePositive(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		var value float64
		text := flags.Lookup(name).Value.String()
		if _, err := fmt.Sscan(text, &value); flags.Changed(name) && (err != nil || !(value > 0) || value > math.MaxFloat64) {
			return fault.Input.Errorf("--%s is %s; it must be a positive number", name, text)
		}
	}
	return nil
}
