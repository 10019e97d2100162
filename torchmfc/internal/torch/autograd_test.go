package torch

import (
	"errors"
	"math"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// square is x * x as a custom node, whose backward pass uses its input and a tensor made in forward.
func square(x Tensor) Tensor {
	var copied Tensor
	return x.Session().Custom([]Tensor{x},
		func() []Tensor {
			copied = x.MulScalar(1)
			return []Tensor{x.Mul(x)}
		},
		func(grads []Tensor) []Tensor { return []Tensor{grads[0].Mul(x.Add(copied))} })[0]
}

func TestGrad(t *testing.T) {
	inSession(t, func(s *Session) {
		x, unused, constant := s.FromFloat64s(double, []float64{1, 2}, 2).Leaf(), s.Zeros(double).Leaf(), s.Full(double, 3)
		grads := s.Grad([]Tensor{square(x), constant, x.Mul(constant)}, []Tensor{unused, constant, x},
			[]Tensor{s.FromFloat64s(double, []float64{10, 100}, 2), constant, s.Full(double, 1, 2)})
		if grads[0].Defined() || grads[1].Defined() {
			t.Error("an input without influence has a gradient")
		}
		wantValues(t, "gradient", grads[2], 23, 403)
		wantError(t, s, fault.Internal, "scalar outputs", func() { s.Grad([]Tensor{x.Exp()}, []Tensor{x}, nil) })
	})
}

func TestGradMode(t *testing.T) {
	inSession(t, func(s *Session) {
		x := s.Zeros(double).Leaf()
		check := func(want bool) {
			t.Helper()
			if s.GradEnabled() != want || x.Exp().RequiresGrad() != want || square(x).RequiresGrad() != want {
				t.Errorf("recording is not %v", want)
			}
		}
		s.NoGrad(func() {
			s.WithGrad(func() { check(true) })
			inSession(t, func(inner *Session) {
				if !inner.GradEnabled() {
					t.Error("a new session inherited its thread's mode")
				}
			})
			check(false)
		})
		wantError(t, s, fault.Internal, "undefined", func() { s.NoGrad(func() { x.Add(Tensor{}) }) })
		check(true)
	})
}

func TestCustomOutlivesTheScopeThatMadeIt(t *testing.T) {
	inSession(t, func(s *Session) {
		x := s.Full(double, 0.7).Leaf()
		s.Scope(func() {
			y := x
			for range 2 {
				y = s.Returning(func() []Tensor { return []Tensor{square(y.MulScalar(2))} })[0]
			}
			wantValues(t, "the slope of 64 x⁴", s.Grad([]Tensor{y}, []Tensor{x}, nil)[0], 256*0.7*0.7*0.7)
		})
		if s.Live() != 2 {
			t.Errorf("%d handles and nodes, want x and its source", s.Live())
		}
	})
}

func TestLongChainOfCustomNodes(t *testing.T) {
	inSession(t, func(s *Session) {
		s.Scope(func() {
			x := s.Zeros(double).Leaf()
			y := []Tensor{x}
			for range 50000 {
				y = s.Custom(y, func() []Tensor { return y }, func(grads []Tensor) []Tensor { return grads })
			}
			wantValues(t, "slope", s.Grad(y, []Tensor{x}, nil)[0], 1)
		})
		if s.Live() != 0 {
			t.Errorf("%d handles and nodes are left", s.Live())
		}
	})
}

func TestCustomWithUndefinedGradientsAndNestedGrad(t *testing.T) {
	inSession(t, func(s *Session) {
		a, b := s.Full(double, 0.5).Leaf(), s.Full(double, 3).Leaf()
		outputs := s.Custom([]Tensor{a, b},
			func() []Tensor { return []Tensor{b.Exp(), a.Sin(), a.Less(b)} },
			func(grads []Tensor) (found []Tensor) {
				if grads[0].Defined() || grads[2].Defined() || s.GradEnabled() {
					t.Error("unused outputs have gradients, or recording is on")
				}
				s.WithGrad(func() {
					leaf := a.Leaf()
					found = s.Grad([]Tensor{leaf.Sin()}, []Tensor{leaf, b}, grads[1:2])
				})
				return found
			})
		grads := s.Grad([]Tensor{outputs[1].MulScalar(2)}, []Tensor{a, b}, nil)
		wantValues(t, "slope", grads[0], 2*math.Cos(0.5))
		if grads[1].Defined() {
			t.Error("b has a gradient")
		}
	})
}

func TestFailureInBackwardIsAnError(t *testing.T) {
	inSession(t, func(s *Session) {
		x := s.Full(double, 3).Leaf()
		through := func(backward func([]Tensor) []Tensor) func() {
			return func() {
				s.Grad(s.Custom([]Tensor{x}, func() []Tensor { return []Tensor{x} }, backward), []Tensor{x}, nil)
			}
		}
		wantError(t, s, fault.Internal, "index out of range", through(func(g []Tensor) []Tensor { return []Tensor{g[5]} }))
		wantError(t, s, fault.Internal, "2 gradients for 1", through(func(g []Tensor) []Tensor { return append(g, g[0]) }))
		wantError(t, s, fault.Device, "allocate", through(func([]Tensor) []Tensor { return []Tensor{s.Empty(double, 1<<55)} }))
		mine := errors.New("mine")
		if err := s.Try(through(func([]Tensor) []Tensor { s.Fail(mine); return nil })); !errors.Is(err, mine) {
			t.Errorf("got %v, want the error passed to Fail", err)
		}
		wantValues(t, "a later slope", s.Grad([]Tensor{square(x)}, []Tensor{x}, nil)[0], 6)
	})
}

// checkAdam compares with the recursion as Kingma and Ba, and Loshchilov and Hutter, state it.
func checkAdam(t *testing.T, s *Session, o Options) {
	const rate, beta1, beta2, epsilon, decay, scale = 0.125, 0.9, 0.99, 1e-8, 0.3, 4
	scalars := Options{Device: o.Device}
	for _, decoupled := range []bool{false, true} {
		step := AdamStep{
			Params: []Tensor{s.Full(o, 1, 1).Leaf()}, Mean: []Tensor{s.Zeros(o, 1)}, Square: []Tensor{s.Zeros(o, 1)},
			Steps: []Tensor{s.Zeros(scalars)}, LearningRate: s.Full(scalars, rate), GradScale: s.Full(scalars, scale),
			Beta1: beta1, Beta2: beta2, Epsilon: epsilon, WeightDecay: decay, Decoupled: decoupled,
		}
		x, mean, variance, count := 1.0, 0.0, 0.0, 0.0
		for _, g := range []float64{2, math.NaN(), -1, 0.5} {
			step.Grads = []Tensor{s.Full(o, scale*g, 1)}
			step.FoundInf = s.Full(scalars, float64(flag(math.IsNaN(g))))
			s.Adam(step)
			if !math.IsNaN(g) {
				if decoupled {
					x -= rate * decay * x
				} else {
					g += decay * x
				}
				count++
				mean, variance = beta1*mean+(1-beta1)*g, beta2*variance+(1-beta2)*g*g
				x -= rate * mean / (1 - math.Pow(beta1, count)) / (math.Sqrt(variance/(1-math.Pow(beta2, count))) + epsilon)
			}
			wantValues(t, "parameter", step.Params[0], x)
			wantValues(t, "steps", step.Steps[0], count)
		}
	}
}

func TestAdam(t *testing.T) {
	inSession(t, func(s *Session) {
		checkAdam(t, s, Options{})
		checkAdam(t, s, double)
	})
}

func BenchmarkCustom(b *testing.B) {
	const chain = 100
	inSession(b, func(s *Session) {
		x := []Tensor{s.Zeros(Options{}).Leaf()}
		for b.Loop() {
			s.Scope(func() {
				y := x
				for range chain {
					y = s.Custom(y, func() []Tensor { return y }, func(grads []Tensor) []Tensor { return grads })
				}
				s.Grad(y, x, nil)
			})
		}
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*chain), "ns/node")
	})
}
