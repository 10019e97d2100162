package cli

// Go's runtime exits with 2, our code for bad input, on a panic in any goroutine, on a fatal error and
// on a fatal signal. With the traceback level "crash" it raises SIGABRT instead, and passes that signal
// to any handler that was there before the runtime started. The one below exits with 1, the code of an
// internal error. Dying of the signal would not do: the kernel ignores a signal's default action in a
// container's first process, and the runtime then falls back to 2.
//
// The runtime also passes on a fault in C code, for which the handler prints the C stack.

/*
#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void exitAfterCrash(int number) {
	static const char message[] = "torchmfc: internal error: the process crashed\n";
	void *frames[64];
	if (write(STDERR_FILENO, message, sizeof message - 1) > 0 && number != SIGABRT && number != SIGQUIT)
		backtrace_symbols_fd(frames, backtrace(frames, 64), STDERR_FILENO);
	_exit(1);
}

__attribute__((constructor)) static void handleCrashes(void) {
	const char *traceback = getenv("GOTRACEBACK");
	if (traceback && !strcmp(traceback, "crash")) return; // the user wants a core dump
	void *frame;
	backtrace(&frame, 1); // the first call loads a library, which a signal handler must not do
	const int fatal[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTRAP};
	struct sigaction action = {.sa_handler = exitAfterCrash, .sa_flags = SA_ONSTACK};
	for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) sigaction(fatal[i], &action, NULL);
}
*/
import "C"
