package sensitivity

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// maxComponents is the most that one call differentiates. Each takes four simulations or more.
const maxComponents = 200

// component is one number of a parameter.
type component struct {
	param  string
	shape  []int
	values []float64 // of the whole parameter, row by row
	index  int
}

// components returns the numbers that the names stand for, or all. A name is that of a parameter or a component.
func components(p *problem.Problem, names []string) (chosen []component, err error) {
	var known []string
	for _, param := range p.Params {
		c := component{param: param.Name}
		switch v := param.Value.(type) {
		case float64:
			c.values = []float64{v}
		case []float64:
			c.values, c.shape = v, []int{len(v)}
		case [][]float64:
			c.values, c.shape = slices.Concat(v...), []int{len(v), len(v[0])}
		}
		known = append(known, c.param)
		for c.index = range c.values {
			if known = append(known, c.name()); len(names) == 0 || slices.Contains(names, c.param) || slices.Contains(names, c.name()) {
				chosen = append(chosen, c)
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fault.Input.Errorf("--param: %s has no parameter %q%s", p.Name, name, formula.Hint(name, slices.Compact(known)))
		}
	}
	switch {
	case len(chosen) == 0:
		return nil, fault.Input.Errorf("%s has no [params]; name there the numbers that you want derivatives for", p.Name)
	case len(chosen) > maxComponents:
		return nil, fault.Input.Errorf("the parameters hold %d numbers, and the limit is %d; choose some with --param", len(chosen), maxComponents)
	}
	return chosen, nil
}

func (c component) name() string { return formula.Component(c.param, c.shape, c.index) }

// size returns the scale of the component's changes. One that is 0 takes that of its vector, or else 1.
func (c component) size() float64 {
	if v := c.values[c.index]; v != 0 {
		return math.Abs(v)
	} else if largest := floats.Norm(c.values, math.Inf(1)); largest > 0 {
		return largest
	}
	return 1
}

// direction says which entries of a parameter move with a component, and by what multiple of its change.
type direction struct {
	moves map[int]float64
	note  string
}

// directions returns the ways to change the component, to be tried in order. A matrix of rates must keep the sums of
// its rows, and a covariance matrix its symmetry.
func (c component) directions() []direction {
	ways := []direction{{moves: map[int]float64{c.index: 1}}}
	if len(c.shape) != 2 || c.shape[0] != c.shape[1] {
		return ways
	}
	n := c.shape[0]
	if row, column := c.index/n, c.index%n; row != column {
		name := func(index int) string { return formula.Component(c.param, c.shape, index) }
		if diagonal := row*n + row; c.values[diagonal] <= 0 {
			ways = append(ways, direction{map[int]float64{c.index: 1, diagonal: -1}, name(diagonal) + " falls as it rises"})
		}
		if mirror := column*n + row; c.values[mirror] == c.values[c.index] {
			ways = append(ways, direction{map[int]float64{c.index: 1, mirror: 1}, name(mirror) + " rises with it"})
		}
	}
	return ways
}

// assignment returns the changed parameter as NAME=VALUE.
func (c component) assignment(d direction, change float64) string {
	values := slices.Clone(c.values)
	for index, multiple := range d.moves {
		values[index] += multiple * change
	}
	var value any = values
	switch len(c.shape) {
	case 0:
		value = values[0]
	case 2:
		value = slices.Collect(slices.Chunk(values, c.shape[1]))
	}
	text, _ := json.Marshal(value) // parameters are finite
	return fmt.Sprintf("%s=%s", c.param, text)
}
