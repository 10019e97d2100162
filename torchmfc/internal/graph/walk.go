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
// which it must not change, and returns the node's replacement, or nil to keep its operation.
func (g *Graph) Rewrite(rule func(n *Node, args []*Node) *Node, roots ...*Node) []*Node {
	return g.rewrite(All(roots...), rule, roots)
}

func (g *Graph) rewrite(order []*Node, rule func(n *Node, args []*Node) *Node, roots []*Node) []*Node {
	var result Map[*Node]
	for _, n := range order {
		args, changed := n.Args, false
		for _, a := range n.Args {
			changed = changed || result.Get(a) != a
		}
		if changed {
			args = result.Each(n.Args)
		}
		replacement := rule(n, args)
		switch {
		case replacement != nil:
		case changed:
			replacement = g.rebuild(n, args)
		default:
			replacement = n
		}
		result.Set(n, replacement)
	}
	return result.Each(roots)
}

// walk lists what the roots reach through next, depth first, each node after those it reaches.
func walk(roots []*Node, next func(*Node) []*Node) (order []*Node) {
	type visit struct {
		node *Node
		left []*Node
	}
	var seen Map[bool]
	for path := []visit{{nil, roots}}; ; {
		top := &path[len(path)-1]
		switch {
		case len(top.left) > 0:
			n := top.left[0]
			top.left = top.left[1:]
			if mark := seen.At(n); !*mark {
				*mark, path = true, append(path, visit{n, next(n)})
			}
		case top.node == nil:
			return order
		default:
			order, path = append(order, top.node), path[:len(path)-1]
		}
	}
}

// Find returns the nodes with the given operation that the roots need, in [Order].
func Find(op Op, roots ...*Node) []*Node { return find(1<<op, roots) }

func find(ops opSet, roots []*Node) []*Node {
	lacking := func(n *Node) bool { return n.below&ops == 0 }
	return slices.DeleteFunc(Until(lacking, roots...), func(n *Node) bool { return ops&(1<<n.Op) == 0 })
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

func set(nodes []*Node) map[*Node]bool {
	members := make(map[*Node]bool, len(nodes))
	for _, n := range nodes {
		members[n] = true
	}
	return members
}
