package torch

var (
	opSum     = op("sum.dim_IntList")
	opMean    = op("mean.dim")
	opLargest = op("amax")
	opSumAll  = op("sum")
	opNorm    = op("linalg_vector_norm")
	opSort    = op("sort")
)

// Sum sums over dims, which keep size 1. With no dims it sums over all.
func (t Tensor) Sum(dims ...int) Tensor { return t.call(opSum).ints(dims).bool(true).one() }

// Mean averages over dims, which keep size 1. With no dims it averages over all.
func (t Tensor) Mean(dims ...int) Tensor { return t.call(opMean).ints(dims).bool(true).one() }

// Largest returns the maximum over dims, which keep size 1.
func (t Tensor) Largest(dims ...int) Tensor { return t.call(opLargest).ints(dims).bool(true).one() }

// SumAll returns the sum of all elements, with no dimensions.
func (t Tensor) SumAll() Tensor { return t.call(opSumAll).one() }

// Norm returns the Euclidean norm of all elements, with no dimensions.
func (t Tensor) Norm() Tensor { return t.call(opNorm).one() }

// Argsort returns the positions along dim of the values in ascending order.
func (t Tensor) Argsort(dim int) Tensor { return t.call(opSort).int(dim).all()[1] }
