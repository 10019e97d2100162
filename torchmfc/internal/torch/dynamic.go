package torch

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

// dlerror belongs to the thread, so it is read in the call that failed.
static char* tm_dlopen(const char* path, void** library) {
	*library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	return *library ? NULL : strdup(dlerror());
}

// On 64-bit Linux every integer or pointer argument fills one word, and spare ones are ignored.
typedef uintptr_t W;
static W tm_call(void* f, W* a) {
	return ((W (*)(W, W, W, W, W, W, W, W, W, W, W))f)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"
)

// library is a shared library. It is never closed.
type library struct{ handle unsafe.Pointer }

func openLibrary(path string) (library, error) {
	var handle unsafe.Pointer
	if message := C.tm_dlopen((*C.char)(unsafe.Pointer(cString(path))), &handle); message != nil {
		return library{}, errors.New(takeString(message))
	}
	return library{handle}, nil
}

// symbol returns the address of a function, or nil.
func (l library) symbol(name string) unsafe.Pointer {
	return C.dlsym(l.handle, (*C.char)(unsafe.Pointer(cString(name))))
}

// call calls a C function of up to eleven integers and pointers, and returns its int result.
// As with a system call, a Go pointer must be converted to uintptr in the call's own arguments.
//
//go:uintptrescapes
func (l library) call(name string, args ...uintptr) int {
	f := l.symbol(name)
	if f == nil {
		panic(&Error{Op: name, Message: "no such function in the library"})
	}
	return callAt(f, args...)
}

func callAt(f unsafe.Pointer, args ...uintptr) int {
	var words [11]C.W
	for i, a := range args {
		words[i] = C.W(a)
	}
	return int(int32(C.tm_call(f, &words[0])))
}

func goString(text *byte) string { return C.GoString((*C.char)(unsafe.Pointer(text))) }

// argumentList lays out a kernel's arguments as CUDA wants them: an array of pointers to the values.
// A Tensor is passed as its address, an int as a C int, and an int64, uintptr or float32 as it is.
func argumentList(op string, args []any, pins *runtime.Pinner) *unsafe.Pointer {
	values, pointers := make([]int64, len(args)+1), make([]unsafe.Pointer, len(args)+1)
	pins.Pin(&values[0])
	for i, arg := range args {
		at := unsafe.Pointer(&values[i])
		pointers[i] = at
		switch v := arg.(type) {
		case Tensor:
			if v.Defined() {
				*(*uintptr)(at) = v.Pointer()
			}
		case uintptr:
			*(*uintptr)(at) = v
		case int:
			*(*int32)(at) = int32(v)
			if int(int32(v)) != v {
				panic(&Error{Op: op, Message: fmt.Sprintf("argument %d, %d, does not fit a C int", i, v)})
			}
		case int64:
			values[i] = v
		case float32:
			*(*float32)(at) = v
		default:
			panic(&Error{Op: op, Message: fmt.Sprintf("argument %d has type %T", i, arg)})
		}
	}
	return &pointers[0]
}

// HostFunction is a C function `void f(void** args)`. It lets tests run a kernel's source on the CPU.
type HostFunction struct {
	library library
	name    string
}

// LoadHostFunction opens the shared library at path and finds a function in it.
func LoadHostFunction(path, name string) (*HostFunction, error) {
	lib, err := openLibrary(path)
	if err != nil {
		return nil, err
	}
	if lib.symbol(name) == nil {
		return nil, fmt.Errorf("%s has no function %s", path, name)
	}
	return &HostFunction{lib, name}, nil
}

// Call passes args as [Kernel.Launch] does: the function's args[i] points to the value of argument i.
func (f *HostFunction) Call(args ...any) {
	var pins runtime.Pinner
	defer pins.Unpin()
	f.library.call(f.name, uintptr(unsafe.Pointer(argumentList(f.name, args, &pins))))
}
