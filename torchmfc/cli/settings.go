package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/pflag"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// settingsFlags adds the flags that decide what a run computes. Call the result after parsing.
func settingsFlags(flags *pflag.FlagSet) func() (torchmfc.Settings, error) {
	var s torchmfc.Settings
	var positive []string
	for _, f := range settings.Schema {
		help := f.Help
		if f.Kind != "" {
			help = f.Kind + ": " + help
		}
		if len(f.Choices) > 0 {
			help += ": " + strings.Join(f.Choices, ", ")
		}
		if f.Max > 0 {
			positive = append(positive, f.Name)
		}
		switch field := f.Of(&s).Addr().Interface().(type) {
		case *string:
			flags.StringVar(field, f.Name, "", help)
		case *int:
			flags.IntVar(field, f.Name, 0, help)
		case *float64:
			flags.Float64Var(field, f.Name, 0, help)
		case *[]float64:
			flags.Float64SliceVar(field, f.Name, nil, help)
			flags.Lookup(f.Name).DefValue = ""
		case **int64:
			*field = flags.Int64(f.Name, 0, help)
		case **bool:
			*field = flags.Bool(f.Name, false, help)
		}
	}
	return func() (torchmfc.Settings, error) {
		for _, f := range settings.Schema {
			if !flags.Changed(f.Name) {
				f.Of(&s).SetZero()
			}
		}
		return s, requirePositive(flags, positive...)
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
