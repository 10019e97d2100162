package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/torchmfc/torchmfc/torchmfc"
)

// hardwareFlags adds --device, --engine and --threads.
func hardwareFlags(flags *pflag.FlagSet) *torchmfc.Hardware {
	h := &torchmfc.Hardware{}
	flags.StringVar(&h.Device, "device", "auto", "auto, cpu, cuda or cuda:I")
	flags.StringVar(&h.Engine, "engine", "auto", "auto, plain, native or fused")
	flags.IntVar(&h.Threads, "threads", 0, "CPU threads (default: the CPUs that this process may use)")
	return h
}

// setFlag adds --set.
func setFlag(flags *pflag.FlagSet) *[]string {
	return flags.StringArray("set", nil, "change a parameter or a field of the problem, as `NAME=VALUE`; may be repeated")
}

// forceFlag adds --force.
func forceFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("force", false, "replace files that torchmfc did not write for this purpose, or that are read-only")
}

// exploitabilityFlag adds --exploitability.
func exploitabilityFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("exploitability", false, "also measure what one agent can save by leaving the policy")
}

// givenHardware leaves out what the command line does not say, so that a problem's [train] section can.
func givenHardware(flags *pflag.FlagSet, h *torchmfc.Hardware) torchmfc.Hardware {
	given := *h
	if !flags.Changed("device") {
		given.Device = ""
	}
	if !flags.Changed("engine") {
		given.Engine = ""
	}
	return given
}

// exactArgs requires one argument for each name.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(names[len(args):], " and "))
		}
		if len(args) > len(names) {
			return fmt.Errorf("%s does not expect the argument %q", cmd.Name(), args[len(names)])
		}
		return nil
	}
}
