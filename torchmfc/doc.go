// Package torchmfc trains and evaluates policies for mean field control with common noise and for
// mean field optimal stopping.
//
// [LoadProblem] or [ParseProblem] reads a problem, [Train] trains a policy in a run folder, and
// [OpenRun] reads such a folder back. A [Run] evaluates its policy, answers queries of it, and writes
// reports and exports. [Compare] ranks several runs.
//
// Everything here is safe to call from many goroutines, on the same values too. The package needs
// cgo but no flags: it finds libtorch when it first computes, or installs it in the user's cache.
// Apart from that installation, it logs only to the zerolog logger of a call's context, if there is one.
package torchmfc

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// The kinds of failure, for [errors.Is]. When a context ends a call, the error wraps the context's cause.
var (
	ErrInput    error = fault.Input    // a wrong problem, setting or argument
	ErrDiverged error = fault.Diverged // training diverged; the run keeps its last good policy
	ErrDevice   error = fault.Device   // no libtorch, no usable GPU, or too little memory
	ErrStorage  error = fault.Storage  // a file could not be written or read back
	ErrTimeUp   error = fault.TimeUp   // TrainOptions.MaxTime is used; the same call resumes
)

// ErrInfeasible is the [ErrDiverged] of [Train] when no policy was found that meets the constraints.
var ErrInfeasible = fault.Diverged.Errorf("infeasible")

// ErrNoRun is the [ErrInput] of [OpenRun] for a folder that holds no run.
var ErrNoRun = run.ErrNoRun
