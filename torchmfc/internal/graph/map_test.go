package graph

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// randomGraph returns nodes on many pages, some of which depend on a variable.
func randomGraph(r *rand.Rand) []*Node {
	g := New()
	nodes := []*Node{g.Variable("x", Own), g.Noise("a", Own, Normal), g.Noise("b", Common, Uniform), g.Const(3)}
	for range 5 * pageSize {
		a, b := nodes[r.IntN(len(nodes))], nodes[r.IntN(len(nodes))]
		nodes = append(nodes, []*Node{g.Add(a, b), g.Mul(a, b), g.Apply(Sin, a), g.Mean(a)}[r.IntN(4)])
	}
	return nodes
}

func TestMapAgreesWithABuiltInMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	nodes, want := randomGraph(r), map[*Node]int{}
	var m Map[int]
	for i := range 10_000 {
		n := nodes[r.IntN(len(nodes))]
		if m.Get(n) != want[n] {
			t.Fatalf("access %d gives %d, want %d", i, m.Get(n), want[n])
		}
		m.Set(n, i)
		want[n] = i
	}
}

func TestFindAndDynamicAgreeWithAWholeWalk(t *testing.T) {
	for _, root := range randomGraph(rand.New(rand.NewPCG(3, 4))) {
		all := func(op Op) []*Node { return slices.DeleteFunc(Order(root), func(n *Node) bool { return n.Op != op }) }
		for _, op := range []Op{Variable, Noise, Sin, Mean, Pair} {
			if !slices.Equal(Find(op, root), all(op)) {
				t.Fatalf("Find gives %d nodes of %s, want %d", len(Find(op, root)), op, len(all(op)))
			}
		}
		if want := len(all(Variable)) > 0; root.Dynamic() != want {
			t.Fatalf("Dynamic is %t, want %t", root.Dynamic(), want)
		}
	}
}
