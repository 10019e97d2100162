package torch

// #include "libtorch/csrc/shim.h"
import "C"

var (
	opEmpty  = op("empty.memory_format")
	opZeros  = op("zeros")
	opFull   = op("full")
	opArange = op("arange")
)

// Empty returns a tensor whose elements are not set.
func (s *Session) Empty(o Options, shape ...int) Tensor {
	return s.call(opEmpty).ints(shape).options(o).one()
}

// Zeros returns a tensor of zeros.
func (s *Session) Zeros(o Options, shape ...int) Tensor {
	return s.call(opZeros).ints(shape).options(o).one()
}

// Full returns a tensor whose elements are all v.
func (s *Session) Full(o Options, v float64, shape ...int) Tensor {
	return s.call(opFull).ints(shape).scalar(v).options(o).one()
}

// Arange returns 0, 1, ..., n-1.
func (s *Session) Arange(o Options, n int) Tensor { return s.call(opArange).int(n).options(o).one() }

// FromFloat32s returns a copy of data with the given shape, converted to o.
func (s *Session) FromFloat32s(o Options, data []float32, shape ...int) Tensor {
	t := s.Empty(o, shape...)
	transfer(t, C.TM_WRITE, Float32, data)
	return t
}

// FromFloat64s returns a copy of data with the given shape, converted to o.
func (s *Session) FromFloat64s(o Options, data []float64, shape ...int) Tensor {
	t := s.Empty(o, shape...)
	transfer(t, C.TM_WRITE, Float64, data)
	return t
}

// FromInts returns a copy of data with the given shape, converted to o.
func (s *Session) FromInts(o Options, data []int, shape ...int) Tensor {
	t := s.Empty(o, shape...)
	transfer(t, C.TM_WRITE, Int64, data)
	return t
}
