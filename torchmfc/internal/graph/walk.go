package graph

import "slices"

// Order returns the nodes that a back end computes to get the roots, each after its inputs.
// It leaves out the insides of Pair nodes.
func Order(roots ...*Node) []*Node { return walk(roots, (*Node).Inputs) }

// Until is [Order], except that it lists a known node without what that node needs.
func Until(known func(*Node) bool, roots ...*Node) []*Node {
	return walk(roots, func(n *Node) []*Node {
		if known(n) {
			return nil
		}
		return n.Inputs()
	})
}

// All is [Order] with the insides of Pair nodes.
func All(roots ...*Node) []*Node { return walk(roots, func(n *Node) []*Node { return n.Args }) }

// Rewrite rebuilds the roots from the leaves up. The rule is given each node with its rebuilt arguments,
// and returns the node's replacement, or nil to keep its operation.
func (g *Graph) Rewrite(rule func(n *Node, args []*Node) *Node, roots ...*Node) []*Node {
	return g.rewrite(All(roots...), rule, roots)
}

func (g *Graph) rewrite(order []*Node, rule func(n *Node, args []*Node) *Node, roots []*Node) []*Node {
	result := map[*Node]*Node{}
	for _, n := range order {
		args := pick(result, n.Args)
		switch result[n] = rule(n, args); {
		case result[n] != nil:
		case slices.Equal(args, n.Args):
			result[n] = n
		default:
			result[n] = g.rebuild(n, args)
		}
	}
	return pick(result, roots)
}

// walk lists what the roots reach through next, depth first, each node after those it reaches.
func walk(roots []*Node, next func(*Node) []*Node) (order []*Node) {
	seen := map[uint64]uint64{} // a bit for each id, which keeps the map small
	var visit func(*Node)
	visit = func(n *Node) {
		word, bit := n.id/64, uint64(1)<<(n.id%64)
		if seen[word]&bit != 0 {
			return
		}
		seen[word] |= bit
		for _, a := range next(n) {
			visit(a)
		}
		order = append(order, n)
	}
	for _, n := range roots {
		visit(n)
	}
	return order
}

// Find returns the nodes with the given operation that the roots need, in [Order].
func Find(op Op, roots ...*Node) []*Node {
	return slices.DeleteFunc(Order(roots...), func(n *Node) bool { return n.Op != op })
}

// Substitute returns the roots with each key of the map replaced by its value.
func (g *Graph) Substitute(with map[*Node]*Node, roots ...*Node) []*Node {
	return g.rewrite(walk(roots, func(n *Node) []*Node {
		if with[n] != nil {
			return nil
		}
		return n.Args
	}), func(n *Node, _ []*Node) *Node { return with[n] }, roots)
}

func pick(from map[*Node]*Node, keys []*Node) []*Node {
	values := make([]*Node, len(keys))
	for i, k := range keys {
		values[i] = from[k]
	}
	return values
}

func set(nodes []*Node) map[*Node]bool {
	members := make(map[*Node]bool, len(nodes))
	for _, n := range nodes {
		members[n] = true
	}
	return members
}
