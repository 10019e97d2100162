package graph

// pageSize is how many nodes with consecutive ids share a page of a [Map].
const pageSize = 128

// Map gives each node a value, which is zero until it is set. Nodes that were made together share a page, so on a large
// graph it is several times as fast as a built-in map. Its zero value is ready to use. Not even Get is safe for concurrent use.
type Map[V any] struct {
	pages map[uint64]*[pageSize]V
	// The page of the last access is likely to be that of the next.
	last       *[pageSize]V
	lastNumber uint64
}

// At returns the place of a node's value.
func (m *Map[V]) At(n *Node) *V {
	if number := n.id / pageSize; number != m.lastNumber || m.last == nil {
		m.turnTo(number)
	}
	return &m.last[n.id%pageSize]
}

func (m *Map[V]) turnTo(number uint64) {
	if m.pages == nil {
		m.pages = map[uint64]*[pageSize]V{}
	}
	if m.last, m.lastNumber = m.pages[number], number; m.last == nil {
		m.last = new([pageSize]V)
		m.pages[number] = m.last
	}
}

// Get returns a node's value.
func (m *Map[V]) Get(n *Node) V { return *m.At(n) }

// Set gives a node a value.
func (m *Map[V]) Set(n *Node, v V) { *m.At(n) = v }

// Each returns the values of some nodes.
func (m *Map[V]) Each(nodes []*Node) []V {
	values := make([]V, len(nodes))
	for i, n := range nodes {
		values[i] = m.Get(n)
	}
	return values
}
