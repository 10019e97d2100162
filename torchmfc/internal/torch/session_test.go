package torch

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

var double = Options{DType: Float64}

func inSession(tb testing.TB, f func(s *Session)) {
	tb.Helper()
	if err := Run(func(s *Session) error { s.SetThreads(1); f(s); return nil }); err != nil {
		tb.Fatal(err)
	}
}

func wantValues(t *testing.T, what string, got Tensor, want ...float64) {
	t.Helper()
	if values := got.Float64s(); len(values) != len(want) || !floats.EqualApprox(values, want, 1e-6) {
		t.Errorf("%s = %v, want %v", what, values, want)
	}
}

func wantError(t *testing.T, s *Session, kind fault.Kind, text string, f func()) {
	t.Helper()
	if err := s.Try(f); err == nil || fault.Of(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q of kind %q", err, text, kind)
	}
}

func TestFailuresBecomeErrors(t *testing.T) {
	inSession(t, func(s *Session) {
		x := s.Zeros(double, 2)
		wantError(t, s, fault.Internal, "must match", func() { x.Add(s.Zeros(double, 3)) })
		wantError(t, s, fault.Device, "allocate", func() { s.Empty(double, 1<<55) })
		wantError(t, s, fault.Internal, "undefined", func() { x.Add(Tensor{}) })
		wantError(t, s, fault.Internal, "undefined", func() { Tensor{}.Exp() })
		wantError(t, s, fault.Internal, "nothing to join", func() { Cat(nil, 0) })
		wantError(t, s, fault.Internal, "does not hold 1 ", func() { x.Item() })
		wantError(t, s, fault.Internal, "does not hold 3 ", func() { x.Load(make([]float32, 3)) })
		wantError(t, s, fault.Internal, "no dimension", func() { x.Size(1) })
		wantError(t, s, fault.Internal, "float32", func() { x.Data() })
		wantError(t, s, fault.Internal, "neither cpu nor", func() { s.Zeros(Options{Device: "tpu"}) })
		wantError(t, s, fault.Internal, "uses no GPU", func() { s.Capture(func() {}) })
		wantError(t, s, fault.Device, "GPU", func() { s.UseDevice(CUDA(100)) })
		inSession(t, func(other *Session) {
			wantError(t, other, fault.Internal, "another session", func() { other.Zeros(double, 2).Add(x) })
		})
		wantValues(t, "after the failures, 1 - x", x.RSubScalar(1), 1, 1)
	})
}

func TestFailReturnsItsErrorAndOtherPanicsGoOn(t *testing.T) {
	mine := errors.New("mine")
	if err := Run(func(s *Session) error { s.Fail(mine); return nil }); !errors.Is(err, mine) || errors.Unwrap(err) != nil {
		t.Errorf("Run returned %v, want the error itself", err)
	}
	defer func() {
		if p := recover(); p != "a bug" {
			t.Errorf("recovered %v", p)
		}
	}()
	inSession(t, func(*Session) { panic("a bug") })
}

func TestScopes(t *testing.T) {
	var outlived Tensor
	inSession(t, func(s *Session) {
		var lost, kept Tensor
		s.Scope(func() {
			lost = s.Full(double, 2)
			kept = lost.Keep()
		})
		s.Scope(func() {
			many := s.Returning(func() []Tensor { return s.Arange(double, 40).Split(1, 0) })
			few := s.Returning(func() []Tensor { return []Tensor{many[7].Add(many[1]).Mul(kept), kept, {}} })
			wantValues(t, "a returned tensor", few[0], 16)
			wantError(t, s, fault.Internal, "scope ended", func() { lost.Item() }) // Its slot is in use again.
			if s.Live() != 42 {
				t.Errorf("%d handles, want 42", s.Live())
			}
			few[0].Free()
		})
		wantError(t, s, fault.Internal, "undefined", func() { s.Scope(func() { s.Zeros(double).Add(Tensor{}) }) })
		wantValues(t, "a kept tensor", kept, 2)
		kept.Free()
		kept.Free()
		if s.Live() != 0 {
			t.Errorf("%d handles are left", s.Live())
		}
		outlived = s.Zeros(double)
	})
	inSession(t, func(s *Session) {
		wantError(t, s, fault.Internal, "scope ended", func() { outlived.Item() })
		wantError(t, s, fault.Internal, "session has ended", func() { outlived.Session().Zeros(double) })
	})
}

func residentBytes(t *testing.T) int {
	var size, resident int
	text, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(text), &size, &resident)
	}
	if err != nil {
		t.Fatal(err)
	}
	return resident * os.Getpagesize()
}

// Each round touches several tensors of 1 MB, so that a leak of any one of them would show as 300 MB.
func TestMemoryIsFlat(t *testing.T) {
	round := func(s *Session) {
		x := s.Full(Options{}, 1, 1<<18).Leaf()
		x.Detach().CopyFrom(x.Detach().MulScalar(2))
		square(square(x)) // Its backward pass never runs.
		s.Grad([]Tensor{square(x).SumAll()}, []Tensor{x}, nil)
		_ = s.Try(func() { x.Neg().Add(s.Zeros(Options{}, 3)) })
	}
	inSession(t, round)
	before := residentBytes(t)
	inSession(t, func(s *Session) {
		for range 300 {
			s.Scope(func() { round(s) })
			inSession(t, func(s *Session) { square(s.Full(Options{}, 1, 1<<18).Leaf()).Keep() })
		}
		if s.Live() != 0 {
			t.Errorf("%d handles and nodes are left", s.Live())
		}
	})
	if grown := residentBytes(t) - before; grown > 100<<20 {
		t.Errorf("memory grew by %d MB", grown>>20)
	}
}

func TestSessionsAreIndependent(t *testing.T) {
	descend := func(id int) (result []float32, err error) {
		err = Run(func(s *Session) error {
			s.SetThreads(1 + id%2)
			x := s.Empty(Options{}, 50)
			x.Normal(uint64(id))
			for range 200 {
				s.Scope(func() {
					leaf := x.Leaf()
					slope := s.Grad([]Tensor{square(leaf.Sin()).SumAll()}, []Tensor{leaf}, nil)[0]
					s.NoGrad(func() { x.CopyFrom(x.AddScaled(slope, -0.001)) })
				})
			}
			if s.Threads() != 1+id%2 {
				return fmt.Errorf("session %d has %d threads", id, s.Threads())
			}
			result = x.Float32s()
			return nil
		})
		return result, err
	}
	together := make([][]float32, 6)
	var group sync.WaitGroup
	for id := range together {
		group.Go(func() {
			var err error
			if together[id], err = descend(id); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	for id := range together {
		if alone, err := descend(id); err != nil || len(alone) != 50 || !slices.Equal(alone, together[id]) {
			t.Errorf("session %d gives %v, %v alone and %v among others", id, alone, err, together[id])
		}
	}
}

func checkNoise(t *testing.T, s *Session, device Device) {
	const n = 40000
	draw := func(fill func(Tensor, uint64), seed uint64) Tensor {
		x := s.Empty(Options{Device: device}, n)
		fill(x, seed)
		return x
	}
	normal, uniform := draw(Tensor.Normal, 1), draw(Tensor.Uniform, 1).Sub(s.Full(Options{}, 0.5))
	if !slices.Equal(normal.Float32s(), draw(Tensor.Normal, 1).Float32s()) {
		t.Error("one seed gave two samples")
	}
	for name, c := range map[string]struct {
		terms           Tensor
		mean, deviation float64
	}{
		"normal mean":      {normal, 0, 1},
		"normal variance":  {square(normal), 1, math.Sqrt2},
		"uniform mean":     {uniform, 0, math.Sqrt(1.0 / 12)},
		"uniform variance": {square(uniform), 1.0 / 12, math.Sqrt(1.0 / 180)},
		"correlation with a seed that differs in its upper half": {normal.Mul(draw(Tensor.Normal, 1+1<<32)), 0, 1},
	} {
		if got := c.terms.Mean().Item(); math.Abs(got-c.mean) > 4*c.deviation/math.Sqrt(n) {
			t.Errorf("%s = %g, want %g", name, got, c.mean)
		}
	}
}

func TestNoise(t *testing.T) { inSession(t, func(s *Session) { checkNoise(t, s, CPU) }) }

func BenchmarkOperator(b *testing.B) {
	inSession(b, func(s *Session) {
		x := s.Zeros(Options{}, 8)
		b.ReportAllocs()
		for b.Loop() {
			s.Scope(func() { x.Add(x) })
		}
	})
}
