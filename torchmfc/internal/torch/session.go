package torch

/*
#include <stdlib.h>
#include "libtorch/csrc/shim.h"

static tm_reply tm_ask(void* entry, int64_t session, int64_t verb, int64_t* words, int64_t count, char* data) {
	return ((tm_entry)entry)(session, verb, words, count, data);
}
*/
import "C"

import (
	"context"
	"errors"
	"runtime"
	"runtime/cgo"
	"strings"
	"unsafe"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// Session drives libtorch from one goroutine. Sessions are independent, and may run concurrently.
// Neither a session nor its tensors may be used from another goroutine.
type Session struct {
	entry unsafe.Pointer // the shim's one function; nil once the session has ended
	peer  int64          // the C++ side of the session
	self  cgo.Handle     // how the C++ side names this session
	words []int64        // the request being built

	slots  []slot
	vacant []int32
	scoped []Tensor // the tensors of the open scopes, oldest first
	doomed []int64  // handles to release with the next flush

	nodes    map[int64]node
	lastNode int64
	failed   error // why a backward pass written in Go failed

	device    Device
	graphs    map[*Graph]struct{}
	modules   []uintptr
	exclusive bool // it holds wholeGPU
}

// Error is a failure inside libtorch or CUDA, or a misuse of this package.
type Error struct {
	Op          string
	Message     string
	OutOfMemory bool
}

func (e *Error) Error() string { return e.Op + ": " + e.Message }

// Unwrap gives the kind of fault.
func (e *Error) Unwrap() error {
	if e.OutOfMemory || strings.Contains(e.Message, "CUDA error") {
		return fault.Device
	}
	return fault.Internal
}

// Run calls f with a new session, and frees all the session's tensors afterwards. It returns f's
// error, or the one that ended f early. The first call loads libtorch, and installs it if there is none.
func Run(f func(s *Session) error) (err error) {
	if err := Load(context.Background()); err != nil {
		return err
	}
	// Grad mode, the thread count and the CUDA stream belong to the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer catch(&err)
	s := &Session{entry: loaded.Load().entry, nodes: map[int64]node{}, graphs: map[*Graph]struct{}{}}
	s.peer = s.ask("open", C.TM_OPEN, int64(runtime.GOMAXPROCS(0)))[0]
	s.self = cgo.NewHandle(s)
	defer s.close()
	return f(s)
}

func (s *Session) close() {
	for g := range s.graphs {
		g.Free()
	}
	s.unloadKernels()
	for _, held := range s.slots {
		s.doomed = append(s.doomed, held.handle)
	}
	s.slots, s.nodes = nil, nil
	s.flush()
	s.ask("close", C.TM_CLOSE)
	s.self.Delete()
	s.entry = nil
}

// Try calls f and returns the failure that ended it early, if any. It opens no scope.
func (s *Session) Try(f func()) (err error) {
	defer catch(&err)
	f()
	return nil
}

// Fail ends the innermost [Run] or [Session.Try], which returns err unchanged.
func (s *Session) Fail(err error) { panic(abort{err}) }

type abort struct{ err error }

// catch turns this package's panics into an error, and also a device fault such as the native engine's lack of
// memory. Other panics go on.
func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case *Error:
		*err = p
	case abort:
		*err = p.err
	case error:
		if *err = p; !errors.Is(p, fault.Device) {
			panic(p)
		}
	default:
		panic(p)
	}
}

// SetThreads sets how many CPU threads this session's operators may use. A count below 1 changes nothing.
func (s *Session) SetThreads(count int) { s.ask("threads", C.TM_THREADS, int64(max(count, 0))) }

// Threads returns how many CPU threads this session's operators may use.
func (s *Session) Threads() int { return int(s.ask("threads", C.TM_THREADS, 0)[0]) }

// ask makes a request of the shim. The reply is valid until the next request.
func (s *Session) ask(op string, verb int64, words ...int64) []int64 {
	s.words = append(s.words[:0], words...)
	return s.send(op, verb, s.words, nil)
}

func (s *Session) send(op string, verb int64, words []int64, data unsafe.Pointer) []int64 {
	if s.entry == nil {
		panic(&Error{Op: op, Message: "the session has ended"})
	}
	reply := C.tm_ask(s.entry, C.int64_t(s.peer), C.int64_t(verb),
		(*C.int64_t)(unsafe.SliceData(words)), C.int64_t(len(words)), (*C.char)(data))
	if reply.error != nil {
		message := takeString(reply.error)
		// The CPU allocator and CUDA itself report a lack of memory in words only.
		exhausted := reply.count != 0 || strings.Contains(message, "can't allocate memory") ||
			strings.Contains(message, "out of memory")
		panic(&Error{Op: op, Message: message, OutOfMemory: exhausted})
	}
	return unsafe.Slice((*int64)(reply.words), reply.count)
}

// takeString frees a C string and returns its text.
func takeString(text *C.char) string {
	defer C.free(unsafe.Pointer(text))
	return strings.TrimSpace(C.GoString(text))
}

func flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
