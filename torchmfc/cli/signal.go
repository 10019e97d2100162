package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// interrupt is the cause of a context that a signal cancelled.
type interrupt struct{ signal syscall.Signal }

func (i interrupt) Error() string { return "stopped by " + unix.SignalName(i.signal) }
func (i interrupt) exitCode() int { return 128 + int(i.signal) }

// watchSignals returns a context that SIGINT, SIGTERM, SIGHUP or SIGUSR1 cancels. Further signals
// are ignored so that they cannot cut a checkpoint short, except that a later Ctrl-C ends the process.
func watchSignals(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A write to a closed pipe then fails with EPIPE, and so training outlives the reader of its log.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		select {
		case received := <-signals:
			cancel(interrupt{received.(syscall.Signal)})
			time.Sleep(time.Second)
			// Restoring the default action would make a container's first process exit with 2.
			again := make(chan os.Signal, 1)
			signal.Notify(again, syscall.SIGINT)
			<-again
			os.Exit(interrupt{syscall.SIGINT}.exitCode())
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
