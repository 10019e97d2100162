package torch

import (
	"fmt"
	"os"
)

// removeOpenMPFile removes the file with which LLVM's and Intel's OpenMP runtimes detect a second copy of
// themselves in a process. They remove it in an exit handler, which neither Go nor a killed process runs.
func removeOpenMPFile(shim library) {
	const start = "omp_get_max_threads" // The first call into the runtime writes the file.
	if shim.symbol(start) == nil {
		return
	}
	shim.call(start)
	for _, folder := range []string{"/dev/shm", "/tmp"} { // The second serves where the first is missing.
		_ = os.Remove(fmt.Sprintf("%s/__KMP_REGISTERED_LIB_%d_%d", folder, os.Getpid(), os.Getuid())) // GNU's runtime has none.
	}
}

// Serially calls f with libtorch's operators on the calling thread alone. Some wake the other threads however little
// there is to do, and those then spin on cores that the caller has a use for. It is far cheaper than [Session.SetThreads].
func (s *Session) Serially(f func()) {
	if set, threads := loaded.Load().setOpenMPThreads, s.Threads(); set != nil && threads > 1 {
		callAt(set, 1)
		defer callAt(set, uintptr(threads))
	}
	f()
}
