package torch

import (
	"math"
	"slices"
	"testing"
)

func TestElementwise(t *testing.T) {
	const a, b = 0.6, -1.5
	inSession(t, func(s *Session) {
		x, y := s.Full(double, a), s.Full(double, b)
		for name, c := range map[string]struct {
			got  Tensor
			want float64
		}{
			"Add":        {x.Add(y), a + b},
			"Sub":        {x.Sub(y), a - b},
			"Mul":        {x.Mul(y), a * b},
			"Div":        {x.Div(y), a / b},
			"Pow":        {x.Pow(y), math.Pow(a, b)},
			"Atan2":      {x.Atan2(y), math.Atan2(a, b)},
			"AddScaled":  {x.AddScaled(y, 0.25), a + b/4},
			"MulScalar":  {x.MulScalar(0.5), a / 2},
			"RSubScalar": {x.RSubScalar(2), 2 - a},
			"ClampMin":   {y.ClampMin(-1), -1},
			"Neg":        {x.Neg(), -a},
			"Exp":        {x.Exp(), math.Exp(a)},
			"Log":        {x.Log(), math.Log(a)},
			"Sqrt":       {x.Sqrt(), math.Sqrt(a)},
			"Sin":        {x.Sin(), math.Sin(a)},
			"Cos":        {x.Cos(), math.Cos(a)},
			"Tanh":       {x.Tanh(), math.Tanh(a)},
			"Abs":        {y.Abs(), -b},
			"Sigmoid":    {x.Sigmoid(), 1 / (1 + math.Exp(-a))},
			"Softplus":   {x.Softplus(), math.Log1p(math.Exp(a))},
			"SiLU":       {x.SiLU(), a / (1 + math.Exp(-a))},
			"ReLU":       {y.ReLU(), 0},
			"Floor":      {y.Floor(), -2},
			"Sign":       {y.Sign(), -1},
			"IsFinite":   {y.Log().IsFinite(), 0},
			"Less":       {x.Less(x), 0},
			"LessEqual":  {x.LessEqual(x), 1},
			"Equal":      {x.Equal(y), 0},
			"NotZero":    {y.NotZero(), 1},
			"Where":      {y.Less(x).Where(x, y), a},
		} {
			wantValues(t, name, c.got, c.want)
		}
	})
}

func TestShapesAndLayers(t *testing.T) {
	inSession(t, func(s *Session) {
		m := s.Arange(double, 6).Reshape(2, -1)
		index := s.FromInts(Options{DType: Int64}, []int{1, 1}, 2)
		pair := s.FromFloat32s(double, []float32{1, 10}, 2)
		unit := 1 / math.Sqrt(2.0/3+1e-5)
		for name, c := range map[string]struct {
			got   Tensor
			shape []int
			want  []float64
		}{
			"To":          {m.MulScalar(0.5).To(Options{DType: Int32}), []int{2, 3}, []float64{0, 0, 1, 1, 2, 2}},
			"Sum":         {m.Sum(0), []int{1, 3}, []float64{3, 5, 7}},
			"Mean":        {m.Mean(-1), []int{2, 1}, []float64{1, 4}},
			"SumAll":      {m.SumAll(), nil, []float64{15}},
			"Norm":        {m.Norm(), nil, []float64{math.Sqrt(55)}},
			"Gather":      {m.Gather(1, m.Neg().Argsort(1)), []int{2, 3}, []float64{2, 1, 0, 5, 4, 3}},
			"Transpose":   {m.Transpose(0, 1).Contiguous().View(6), []int{6}, []float64{0, 3, 1, 4, 2, 5}},
			"Expand":      {pair.View(2, 1).Expand(-1, 2), []int{2, 2}, []float64{1, 1, 10, 10}},
			"Narrow":      {m.Narrow(1, 1, 2), []int{2, 2}, []float64{1, 2, 4, 5}},
			"Select":      {m.Select(1, 2), []int{2}, []float64{2, 5}},
			"Split":       {m.Split(2, 1)[1], []int{2, 1}, []float64{2, 5}},
			"Cat":         {Cat(m.Split(1, 1), 0), []int{6, 1}, []float64{0, 3, 1, 4, 2, 5}},
			"Stack":       {Stack([]Tensor{pair, pair}, 1), []int{2, 2}, []float64{1, 1, 10, 10}},
			"IndexSelect": {pair.IndexSelect(0, index), []int{2}, []float64{10, 10}},
			"IndexAdd":    {pair.IndexAdd(0, index, pair), []int{2}, []float64{1, 21}},
			"ScatterAdd":  {pair.ScatterAdd(0, index, pair), []int{2}, []float64{1, 21}},
			"MatMul":      {pair.MatMul(m), []int{3}, []float64{30, 41, 52}},
			"Linear":      {m.Linear(m, pair), []int{2, 2}, []float64{6, 24, 15, 60}},
			"Conv 1-d":    {m.View(2, 1, 3).Conv(pair.View(1, 1, 2), Tensor{}), []int{2, 1, 2}, []float64{10, 21, 43, 54}},
			"Conv 2-d":    {m.View(1, 1, 2, 3).Conv(pair.View(1, 1, 2, 1), s.Full(double, 1, 1)), []int{1, 1, 1, 3}, []float64{31, 42, 53}},
			"GroupNorm":   {m.View(1, 2, 3).GroupNorm(2, pair, Tensor{}), []int{1, 2, 3}, []float64{-unit, 0, unit, -10 * unit, 0, 10 * unit}},
		} {
			wantValues(t, name, c.got, c.want...)
			if !slices.Equal(c.got.Shape(), c.shape) {
				t.Errorf("%s has shape %v, want %v", name, c.got.Shape(), c.shape)
			}
		}
		if got := index.MulScalar(3).Options(); got != (Options{CPU, Int64}) {
			t.Errorf("integers times 3 have %v", got)
		}
	})
}

func TestWritingInPlace(t *testing.T) {
	inSession(t, func(s *Session) {
		m := s.Zeros(Options{}, 2, 2)
		m.Transpose(0, 1).Load([]float32{1, 2, 3, 4})
		m.Data()[0] = 5
		wantValues(t, "m", m, 5, 3, 2, 4)
		m.Select(0, 1).Fill(7)
		m.Select(1, 0).CopyFrom(s.Arange(double, 2))
		wantValues(t, "m", m, 0, 3, 1, 7)
		if m.Select(0, 1).Pointer() != m.Pointer()+8 || m.Size(-1) != 2 || m.Transpose(0, 1).IsContiguous() {
			t.Error("wrong layout")
		}
		wantValues(t, "an empty tensor", s.FromFloat32s(Options{}, nil, 0, 3))
	})
}
