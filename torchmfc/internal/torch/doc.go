// Package torch is the bridge to libtorch. It knows nothing of mean fields.
//
// The Go binary links no C++. A small shim, embedded as source, is compiled once for the libtorch
// at hand, cached, and opened with dlopen.
//
// All work happens inside [Run], on one goroutine. Operators panic when libtorch fails, so that
// formulas read as formulas, and Run turns the panic into an error:
//
//	err := torch.Run(func(s *torch.Session) error {
//		x := s.Full(torch.Options{}, 3, 2).Leaf()
//		slope = s.Grad([]torch.Tensor{x.Mul(x).SumAll()}, []torch.Tensor{x}, nil)[0].Float32s()
//		return nil
//	})
//
// Tensors are freed by scope, never by the garbage collector: see [Session.Scope].
package torch

import _ "github.com/torchmfc/torchmfc/torchmfc/internal/torch/needcgo" // for its message in a build without cgo
