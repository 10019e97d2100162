package exact

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// Game is the equilibrium of a linear-quadratic game. In its LQ, Optimal is the equilibrium's cost. Gap is a distance
// from the equilibrium, weighted by the curvature of an agent's own cost; it is not the exploitability.
type Game struct {
	*LQ
	contests []*contest
}

// contest is one part of a game, the mean or the deviation. Its regulator has the states and then the controls
// of both the twins and the crowd (see [graph.Program.Twins]), and the twins' costs.
type contest struct {
	*regulator
	// fold has a 1 for each state and the crowd's counterpart of it, which may be itself.
	fold *mat.Dense
	// At each step, the controls of the equilibrium are -replies·x. Errors r in them cost r'·(forms·r + slopes·x).
	replies, forms, slopes []*mat.Dense
}

// Solution returns the optimum or, if the agents compete, the equilibrium, which is then the second result too. Either may be nil.
// The problem keeps the result, since a run asks for it several times.
func Solution(p *problem.Problem, compete bool, particles int) (*LQ, *Game, error) {
	type question struct {
		p         *problem.Problem
		compete   bool
		particles int
	}
	type answer struct {
		lq   *LQ
		game *Game
		err  error
	}
	q := question{p, compete, particles}
	known, ok := p.Derived.Load(q)
	a, _ := known.(answer)
	if !ok {
		a.lq, a.game, a.err = solution(p, compete, particles)
		p.Derived.Store(q, a)
	}
	return a.lq, a.game, a.err
}

func solution(p *problem.Problem, compete bool, particles int) (*LQ, *Game, error) {
	if !compete {
		lq, err := Solve(p, particles)
		return lq, nil, err
	}
	game, err := Equilibrium(p, particles)
	if game == nil {
		return nil, nil, err
	}
	return game.LQ, game, nil
}

// Equilibrium is [Solve] for agents who compete, up to a horizon. It refuses a game in which an agent's own cost has no
// lower bound, or whose equilibrium is unstable. The planner's cost may have no lower bound.
func Equilibrium(p *problem.Problem, particles int) (*Game, error) {
	if !solvable(p.Control) || p.Endless() {
		return nil, nil
	}
	doubled, controls, crowd := withCrowd(p)
	s := readSystem(doubled, particles)
	if s == nil {
		return nil, nil
	}
	game := &Game{LQ: &LQ{controls: controls}}
	for _, share := range []part{mean, deviation}[:min(particles, 2)] {
		c := newContest(doubled.Graph, s.regulator(share), crowd)
		cost, err := c.solve(controls)
		if err != nil || !graph.Finite(cost) {
			return nil, err
		}
		game.Optimal, game.parts, game.contests = game.Optimal+cost, append(game.parts, c.regulator), append(game.contests, c)
	}
	return game, nil
}

// withCrowd returns the problem of twins and their crowd, with the controls of both still variables.
// It also returns the twins' controls, and the crowd's variable for each of the twins' states.
func withCrowd(p *problem.Problem) (_ *problem.Problem, controls []*graph.Node, crowd map[*graph.Node]*graph.Node) {
	doubled, c, g := *p, *p.Control, p.Graph.Fork()
	theirs, own, action := map[*graph.Node]*graph.Node{}, map[*graph.Node]*graph.Node{}, problem.Action{}
	for _, a := range c.Controls {
		for _, u := range a.Vars {
			theirs[u], own[u] = g.Variable("the crowd's "+u.Name, u.Axes), u
			controls, action.Vars = append(controls, u), append(action.Vars, theirs[u])
		}
	}
	twins, crowd := p.ControlProgram().Twins(g, theirs, own)
	c.Controls, c.Costs, c.States, c.Observe = append(slices.Clip(c.Controls), action), twins.Costs, nil, slices.Clip(c.Observe)
	for _, s := range twins.States {
		c.States = append(c.States, problem.State{State: s})
	}
	for _, f := range p.Control.Observe {
		f.Value = g.Substitute(crowd, f.Value)[0]
		c.Observe = append(c.Observe, f)
	}
	doubled.Graph, doubled.Control = g, &c
	return &doubled, controls, crowd
}

// newContest pairs up a regulator's states. It then names each of the crowd's by its twin's, without a gradient,
// so that the solution is a formula of the problem's own variables.
func newContest(g *graph.Graph, r *regulator, crowd map[*graph.Node]*graph.Node) *contest {
	n := max(len(r.states), 1)
	c, states := &contest{regulator: r, fold: mat.NewDense(n, n, nil)}, slices.Clone(r.states)
	for i, s := range states {
		j := slices.IndexFunc(states, func(other source) bool { return other.node == crowd[s.node] })
		if j < 0 {
			j = i
		} else {
			r.states[j].node = g.Detach(s.node)
		}
		c.fold.Set(i, j, 1)
	}
	return c
}

// solve runs the recursion of a twin's value, while the crowd plays what a twin would in its place. It returns the
// cost, which is NaN if the game is degenerate.
func (c *contest) solve(controls []*graph.Node) (cost float64, _ error) {
	n, m := len(c.states), len(controls)
	k, value := n+2*m, c.final
	for _, list := range []*[]*mat.Dense{&c.gains, &c.curvatures, &c.replies, &c.forms, &c.slopes} {
		*list = make([]*mat.Dense, c.steps)
	}
	for step := c.steps - 1; step >= 0; step-- {
		running, move := c.running(step), c.move(step)
		total, sizes := pullBack(running, move, value), pullBack(absolute(running), absolute(move), absolute(value)).Slice(n, n+m, n, n+m)
		if !graph.Finite(mat.Sum(total)) {
			return math.NaN(), nil
		}
		for i, variance := range c.noise {
			cost += total.At(k+i, k+i) * variance
		}
		slope, own, theirs := total.Slice(n, n+m, 0, n), mat.DenseCopyOf(total.Slice(n, n+m, n, n+m)), total.Slice(n, n+m, n+m, k)
		flat := mat.NewDense(m, 1, nil)
		if gain, control := minimise(own, flat, sizes, flat); gain == nil {
			return 0, fault.Input.Errorf("%s: the game is ill-posed: at step %d an agent's own cost falls without limit as control %s grows; "+
				"raise the cost of the control, or bound it", controls[control].Origin, step, controls[control].Name)
		}
		for j := range m {
			if own.At(j, j) <= 1e-10*sizes.At(j, j) { // an agent does not mind what it does, up to rounding
				return math.NaN(), nil
			}
		}
		var joint, folded, crowdGain, rest, twinGain, replies, loop mat.Dense
		joint.Add(own, theirs)
		folded.Mul(slope, c.fold)
		if crowdGain.Solve(&joint, &folded) != nil {
			return math.NaN(), nil
		}
		rest.Mul(theirs, &crowdGain)
		if rest.Sub(slope, &rest); twinGain.Solve(own, &rest) != nil {
			return math.NaN(), nil
		}
		if !stable(own, &joint) {
			return 0, fault.Input.Errorf("%s: the game diverges, and has no stable equilibrium: at step %d, the further all the agents move their controls, "+
				"the further each one wants to move its own; weaken the interaction, raise the cost of the controls, or bound them", controls[0].Origin, step)
		}
		replies.Stack(&twinGain, &crowdGain)
		loop.Apply(func(i, j int, _ float64) float64 { // from the states to the states and controls
			switch {
			case i >= n:
				return -replies.At(i-n, j)
			case i == j:
				return 1
			}
			return 0
		}, total.Slice(0, k, 0, n))
		slopes := mat.NewDense(2*m, n, nil) // a twin's own are 0, since it plays its best reply
		crowdSlopes := slopes.Slice(m, 2*m, 0, n).(*mat.Dense)
		crowdSlopes.Mul(total.Slice(n+m, k, 0, k), &loop)
		slopes.Scale(2, slopes)
		c.gains[step], c.curvatures[step], c.replies[step], c.slopes[step] = &crowdGain, own, &replies, slopes
		c.forms[step] = mat.DenseCopyOf(total.Slice(n, k, n, k))
		value = pullBack(mat.NewDense(n, n, nil), &loop, mat.DenseCopyOf(total.Slice(0, k, 0, k)))
	}
	var weighted mat.Dense
	weighted.MulElem(value, c.start)
	return cost + mat.Sum(&weighted), nil
}

// stable reports whether agents who each move a little towards their best reply approach the equilibrium of a step.
// own is the curvature of an agent's cost, and joint the change in its slope when all move together.
func stable(own, joint *mat.Dense) bool {
	var pull mat.Dense
	var eigen mat.Eigen
	return pull.Solve(own, joint) == nil && eigen.Factorize(&pull, mat.EigenNone) &&
		!slices.ContainsFunc(eigen.Values(nil), func(v complex128) bool { return real(v) <= 0 })
}

// Excess returns a running cost whose expected total, under any feedback, is that feedback's cost less the equilibrium's.
// Its gradient is on average that of [graph.Program.Held], and its noise vanishes at the equilibrium.
// It holds the population by itself, so only the feedback is left to hold.
func (game *Game) Excess(g *graph.Graph) *graph.Node {
	excess := g.Const(0)
	controls := slices.Clone(game.controls)
	for _, u := range game.controls {
		controls = append(controls, g.Detach(u))
	}
	for _, c := range game.contests {
		var states, errors []*graph.Node
		for _, x := range c.states {
			states = append(states, c.part.of(g, x.value(g)))
		}
		row := func(matrices []*mat.Dense, j int, values []*graph.Node) *graph.Node {
			sum := g.Const(0)
			for i, x := range values {
				sum = g.Add(sum, g.Mul(x, overTime(g, matrices, j, i)))
			}
			return sum
		}
		for j, u := range controls {
			errors = append(errors, g.Add(c.part.of(g, u), row(c.replies, j, states)))
		}
		for j, r := range errors {
			excess = g.Add(excess, g.Mul(r, g.Add(row(c.forms, j, errors), row(c.slopes, j, states))))
		}
	}
	return excess
}
