package torchmfc

import (
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/sensitivity"
)

// SensitivityOptions configure [Run.Sensitivity]. The zero value is a good one.
type SensitivityOptions struct {
	// Params names the parameters, or components such as "target[0]". The default is all.
	Params []string
	EvalOptions
}

// Sensitivities are the derivatives of a cost.
type Sensitivities struct {
	Cost       float64       `json:"cost"`
	Stderr     float64       `json:"stderr"`
	Parameters []Sensitivity `json:"parameters"`
}

// Sensitivity is the derivative of the cost with respect to one parameter, or one component of it.
type Sensitivity struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Derivative and Stderr are nil for a parameter that has none, such as a number of steps.
	Derivative *float64 `json:"derivative"`
	Stderr     *float64 `json:"stderr"`
	// Note says why there is none, or which other numbers had to change too.
	Note string `json:"note"`
}

// Sensitivity differentiates the cost with respect to the parameters, with the policy held fixed. If the policy is a
// planner's optimum, these are the derivatives of the optimal cost too. A parameter's formula follows the others in it.
func (r *Run) Sensitivity(ctx context.Context, o SensitivityOptions) (s *Sensitivities, err error) {
	err = engine.With(ctx, engine.Options(o.Hardware), func(e *engine.Engine) error {
		v, derivatives, err := sensitivity.Measure(ctx, e, r.run, sensitivity.Request{Params: o.Params, Size: o.size(), Seed: o.Seed})
		if err != nil {
			return err
		}
		s = &Sensitivities{Cost: v.Cost.Mean, Stderr: v.Cost.Stderr}
		for _, d := range derivatives {
			row := Sensitivity{Name: d.Name, Value: d.Value, Note: d.Note}
			if d.Estimate != nil {
				row.Derivative, row.Stderr = &d.Mean, &d.Stderr
			}
			s.Parameters = append(s.Parameters, row)
		}
		return nil
	})
	return s, err
}
