package graph

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
)

// Array is a float32 array in row-major order.
type Array struct {
	Shape  []int
	Values []float32
}

// Arrays are arrays by name.
type Arrays map[string]Array

// Finite reports whether no element is NaN or infinite.
func (arrays Arrays) Finite() bool {
	for _, a := range arrays {
		if slices.ContainsFunc(a.Values, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }) {
			return false
		}
	}
	return true
}

// Match checks that there is an array of the right shape for each weight.
func (arrays Arrays) Match(list []*Weight) error {
	for _, w := range list {
		if a, ok := arrays[w.Name]; !ok {
			return fmt.Errorf("the policy needs a weight %s that the run does not have", w.Name)
		} else if !slices.Equal(a.Shape, w.Shape) {
			return fmt.Errorf("the policy needs the weight %s to have shape %v, and the run's has %v", w.Name, w.Shape, a.Shape)
		}
	}
	return nil
}

// FirstValues draws the initial values of weights.
func FirstValues(list []*Weight, k key.Key) Arrays {
	arrays := Arrays{}
	for _, w := range list {
		arrays[w.Name] = Array{w.Shape, w.Draw(k.Rand(w.Name))}
	}
	return arrays
}

// With returns a copy in which one array is added or replaced. It shares the others' memory.
func (arrays Arrays) With(name string, a Array) Arrays {
	changed := maps.Clone(arrays)
	changed[name] = a
	return changed
}
