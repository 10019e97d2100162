package torch

var (
	opTo          = op("to.dtype_layout")
	opReshape     = op("reshape")
	opView        = op("view")
	opExpand      = op("expand")
	opTranspose   = op("transpose.int")
	opNarrow      = op("narrow")
	opSelect      = op("select.int")
	opSplit       = op("split.Tensor")
	opContiguous  = op("contiguous")
	opDetach      = op("detach")
	opCat         = op("cat")
	opStack       = op("stack")
	opIndexSelect = op("index_select")
	opIndexAdd    = op("index_add")
	opGather      = op("gather")
	opScatterAdd  = op("scatter_add")
)

// To converts t. If nothing changes, the result shares t's memory.
func (t Tensor) To(o Options) Tensor { return t.call(opTo).options(o).one() }

// Reshape returns t with another shape, copying only if it must. One size may be -1.
func (t Tensor) Reshape(shape ...int) Tensor { return t.call(opReshape).ints(shape).one() }

// View is [Tensor.Reshape], but fails rather than copy.
func (t Tensor) View(shape ...int) Tensor { return t.call(opView).ints(shape).one() }

// Expand broadcasts t without copying. A size of -1 is left as it is.
func (t Tensor) Expand(shape ...int) Tensor { return t.call(opExpand).ints(shape).one() }

// Transpose returns a view with two dimensions swapped.
func (t Tensor) Transpose(a, b int) Tensor { return t.call(opTranspose).int(a).int(b).one() }

// Narrow returns a view of a range along dim.
func (t Tensor) Narrow(dim, start, length int) Tensor {
	return t.call(opNarrow).int(dim).int(start).int(length).one()
}

// Select returns a view of one slice, without dimension dim.
func (t Tensor) Select(dim, index int) Tensor { return t.call(opSelect).int(dim).int(index).one() }

// Split returns views of the given size along dim. The last may be shorter.
func (t Tensor) Split(size, dim int) []Tensor { return t.call(opSplit).int(size).int(dim).all() }

// Contiguous returns t in row-major order, copying only if it must.
func (t Tensor) Contiguous() Tensor { return t.call(opContiguous).one() }

// Detach returns a tensor that shares t's memory and has no history.
func (t Tensor) Detach() Tensor { return t.call(opDetach).one() }

// Cat joins tensors along an existing dimension.
func Cat(parts []Tensor, dim int) Tensor { return join(opCat, parts, dim) }

// Stack joins tensors of one shape along a new dimension.
func Stack(parts []Tensor, dim int) Tensor { return join(opStack, parts, dim) }

// IndexSelect returns the slices along dim that a vector of integers names.
func (t Tensor) IndexSelect(dim int, index Tensor) Tensor {
	return t.call(opIndexSelect).int(dim).tensor(index).one()
}

// IndexAdd returns t with slice i of source added to its slice index[i], along dim.
func (t Tensor) IndexAdd(dim int, index, source Tensor) Tensor {
	return t.call(opIndexAdd).int(dim).tensor(index).tensor(source).one()
}

// Gather returns the element of t at each position along dim that index gives.
func (t Tensor) Gather(dim int, index Tensor) Tensor {
	return t.call(opGather).int(dim).tensor(index).one()
}

// ScatterAdd returns t with each element of source added at the position along dim that index gives it.
func (t Tensor) ScatterAdd(dim int, index, source Tensor) Tensor {
	return t.call(opScatterAdd).int(dim).tensor(index).tensor(source).one()
}

func join(op *operator, parts []Tensor, dim int) Tensor {
	if len(parts) == 0 || !parts[0].Defined() {
		panic(&Error{Op: op.name, Message: "nothing to join"})
	}
	return parts[0].s.call(op).tensors(parts).int(dim).one()
}
