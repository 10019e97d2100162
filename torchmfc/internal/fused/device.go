package fused

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Device compiles and runs kernels. It is a GPU or, in tests, an emulation of one.
type Device interface {
	GPU() torch.GPU
	// FreeMemory returns the bytes that nothing has allocated.
	FreeMemory() int64
	// Compile compiles a kernel whose source lacks only the primitives of cuda/device.cuh. Any goroutine may call it.
	Compile(source, name string) (image []byte, err error)
	Load(image []byte, name string) Kernel
	// Empty returns a float32 tensor that a kernel is to fill.
	Empty(shape ...int) torch.Tensor
}

// Kernel is what this package needs of a [torch.Kernel].
type Kernel interface {
	MaxBlocks(threads, sharedBytes int) int
	Launch(grid torch.Grid, args ...any)
}

// CUDA returns the GPU that a session uses.
func CUDA(s *torch.Session, d torch.Device) Device { return &card{s, d, s.GPU(d)} }

type card struct {
	session *torch.Session
	device  torch.Device
	gpu     torch.GPU
}

func (c *card) GPU() torch.GPU { return c.gpu }

func (c *card) FreeMemory() int64 {
	free, _ := c.session.GPUMemory()
	return free
}

func (c *card) Compile(source, name string) ([]byte, error) { return compile(source, name, c.gpu.Arch) }

func (c *card) Load(image []byte, name string) Kernel { return c.session.LoadKernel(image, name) }

func (c *card) Empty(shape ...int) torch.Tensor {
	return c.session.Empty(torch.Options{Device: c.device}, shape...)
}

func compile(source, name string, arch int) ([]byte, error) {
	return torch.CompileCUDA(headers("device.cuh")+source, name, arch)
}
