// Package cli is the torchmfc command. Each subcommand has a file, and registers itself there.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// app is what the subcommands share. Results go to out and logs to standard error.
type app struct {
	out, errOut io.Writer
	log         zerolog.Logger // also in the command's context

	json, quiet, verbose bool
	logFormat            string

	started bool // the command line was understood
	printed bool // a JSON result was written
}

var subcommands []func(*app) *cobra.Command

// register adds a subcommand. Call it from init.
func register(build func(*app) *cobra.Command) { subcommands = append(subcommands, build) }

// Main runs the command line of this process and returns its exit code.
func Main() int {
	debug.SetTraceback("crash") // see crash.go
	ctx, stop := watchSignals(context.Background())
	defer stop()
	return execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

func execute(ctx context.Context, args []string, out, errOut io.Writer) (code int) {
	a := &app{out: out, errOut: errOut}
	root := a.root()
	root.SetArgs(args)
	// A panic in this goroutine is reported like any other error, as JSON too.
	defer func() {
		if p := recover(); p != nil {
			code = a.fail(fmt.Errorf("internal error: %v\n%s", p, debug.Stack()), int(fault.Internal))
		}
	}()
	cmd, err := root.ExecuteContextC(ctx)
	var signalled interrupt
	switch {
	case err == nil:
		return 0
	case errors.Is(err, syscall.EPIPE) && fault.Of(err) == fault.Storage:
		return 128 + int(syscall.SIGPIPE) // the reader of the result has gone, as head does, and needs no message
	case !a.started:
		a.json = a.json || slices.Contains(args, "--json")
		return a.fail(fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath()), int(fault.Input))
	case errors.As(err, &signalled):
		return a.fail(err, signalled.exitCode())
	case errors.As(context.Cause(ctx), &signalled) && fault.Of(err) == fault.Internal:
		return a.fail(signalled, signalled.exitCode())
	default:
		return a.fail(err, int(fault.Of(err)))
	}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "torchmfc",
		Short:         "Train policies for mean field control and mean field optimal stopping",
		Version:       torchmfc.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra would check these later, when its errors no longer look like bad input.
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), a.startLog()); err != nil {
				return err
			}
			cmd.SetContext(a.log.WithContext(cmd.Context()))
			a.started = true
			return nil
		},
	}
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "log only warnings and errors")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log details too")
	flags.StringVar(&a.logFormat, "log-format", "text", "format of the log on standard error: text or json")
	for _, build := range subcommands {
		root.AddCommand(build(a))
	}
	return root
}

// fail reports err and returns code. With --json, standard output gets an object even then.
func (a *app) fail(err error, code int) int {
	if a.logFormat == "json" && a.started {
		a.log.Error().Int("exit_code", code).Msg(err.Error())
	} else {
		fmt.Fprintln(a.errOut, "torchmfc:", err)
	}
	if a.json && !a.printed {
		_ = a.printJSON(map[string]any{"error": err.Error(), "exit_code": code}) // the exit code already tells of a failure
	}
	return code
}
