package train

import (
	"cmp"
	"context"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
)

// runner is a start at work on an engine. The start's own weights and memory lag behind, until they are read back.
type runner struct {
	*start
	spec    method.Start
	engine  *plain.Engine
	live    plain.Weights
	stepper *Stepper

	// These carry answers from the engine's goroutine to the loop's.
	steps          []Step
	latest         graph.Arrays
	remembered     memory
	now, beforeNow []float64 // validation samples of the latest and of the kept weights
	undone         bool      // the stage left it with the weights that it kept before
	print, before  []float64 // their fingerprints
}

// crew runs a stage's starts. With threads to spare each has an engine of its own, which is faster than
// sharing out a small batch. Otherwise they take turns. The results are the same.
type crew struct {
	runners []*runner
	engine  *plain.Engine
	// Worker w has every runner whose index is w modulo their number.
	workers []chan func(*plain.Engine)
}

func (c *crew) forked() bool { return c.workers != nil }

// Workers returns how many engines share a stage's starts, and the threads of each.
func Workers(starts, threads int) (workers, each int) {
	workers = max(1, min(starts, threads))
	return workers, max(1, threads/workers)
}

// withCrew calls f with the stage's crew in place.
func (l *Loop) withCrew(ctx context.Context, f func() error) (err error) {
	c := &crew{engine: l.Engine}
	for _, s := range l.Starts {
		at := slices.IndexFunc(l.stage.Starts, func(wanted method.Start) bool { return wanted.ID == s.ID })
		c.runners = append(c.runners, &runner{start: s, spec: l.stage.Starts[max(at, 0)]})
	}
	if workers, threads := Workers(len(c.runners), l.Engine.Session.Threads()); workers > 1 && l.Fork != nil {
		stop, err := c.fork(workers, func(f func(*plain.Engine) error) error { return l.Fork(threads, f) })
		defer stop()
		if err != nil {
			return err
		}
	}
	l.crew = c
	defer func() {
		err = cmp.Or(err, c.each(func(r *runner) error {
			if r.live.Free(); r.stepper != nil {
				r.stepper.Free()
			}
			return nil
		}))
	}()
	if err := c.each(func(r *runner) error {
		r.live = r.engine.Upload(l.Weights, r.weights)
		r.stepper = NewStepper(ctx, r.engine, l.stage, r.live)
		r.stepper.optimiser.restore(r.memory)
		return nil
	}); err != nil {
		return err
	}
	return f()
}

// fork starts the workers. The result ends them.
func (c *crew) fork(count int, withEngine func(func(*plain.Engine) error) error) (stop func(), err error) {
	ended, running := make(chan error), 0
	stop = func() {
		for _, tasks := range c.workers {
			close(tasks)
		}
		for range running {
			<-ended
		}
	}
	for range count {
		tasks, ready := make(chan func(*plain.Engine)), make(chan struct{})
		go func() {
			ended <- withEngine(func(e *plain.Engine) error {
				close(ready)
				for task := range tasks {
					task(e)
				}
				return nil
			})
		}()
		select {
		case <-ready:
			c.workers, running = append(c.workers, tasks), running+1
		case err := <-ended:
			return stop, err
		}
	}
	return stop, nil
}

// each calls f for every runner on its engine's goroutine, and waits for all.
func (c *crew) each(f func(*runner) error) (err error) {
	share := func(e *plain.Engine, first, stride int) (err error) {
		for i := first; i < len(c.runners); i += stride {
			r := c.runners[i]
			r.engine = e
			failure := e.Session.Try(func() { err = cmp.Or(err, f(r)) })
			err = cmp.Or(err, failure)
		}
		return err
	}
	if !c.forked() {
		return share(c.engine, 0, 1)
	}
	done := make(chan error, len(c.workers))
	for w, tasks := range c.workers {
		tasks <- func(e *plain.Engine) { done <- share(e, w, len(c.workers)) }
	}
	for range c.workers {
		err = cmp.Or(err, <-done)
	}
	return err
}

// readBack brings the starts' weights and memory up to date, unless any of them is not finite.
func (c *crew) readBack() (finite bool, err error) {
	err = c.each(func(r *runner) error {
		r.latest, r.remembered = r.live.Download(), r.stepper.optimiser.memory()
		return nil
	})
	if err != nil || slices.ContainsFunc(c.runners, func(r *runner) bool { return !r.latest.Finite() || !r.remembered.finite() }) {
		return false, err
	}
	for _, r := range c.runners {
		r.weights, r.memory = r.latest, r.remembered
	}
	return true, nil
}
