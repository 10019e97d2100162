// Package fault sorts errors by what the caller should do about them.
package fault

import (
	"errors"
	"fmt"
)

// Kind is a class of failure. It is an error itself, so errors.Is(err, Input) tests for it.
// Its value is the command's exit code.
type Kind int

// The kinds of failure.
const (
	Internal Kind = 1  // a fault in torchmfc, or a crash
	Input    Kind = 2  // a wrong file, flag or argument
	Diverged Kind = 3  // training produced values that are not finite
	Device   Kind = 4  // no libtorch, no usable GPU, or too little memory
	Storage  Kind = 5  // a file could not be written or read back
	TimeUp   Kind = 75 // the time budget is used; the same command resumes
)

func (k Kind) Error() string {
	switch k {
	case Input:
		return "bad input"
	case Diverged:
		return "training diverged"
	case Device:
		return "device or memory failure"
	case Storage:
		return "storage failure"
	case TimeUp:
		return "time budget used"
	default:
		return "internal error"
	}
}

// Errorf formats an error of this kind, as fmt.Errorf does.
func (k Kind) Errorf(format string, args ...any) error {
	return k.Wrap(fmt.Errorf(format, args...))
}

// Wrap gives err this kind and keeps its text. It returns nil for nil.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &failure{k, err}
}

// Of returns the outermost kind in err's chain, or Internal if there is none.
func Of(err error) Kind {
	kind := Internal
	errors.As(err, &kind)
	return kind
}

type failure struct {
	kind  Kind
	cause error
}

func (f *failure) Error() string   { return f.cause.Error() }
func (f *failure) Unwrap() []error { return []error{f.kind, f.cause} }
