// Package team shares short jobs between threads. A time step offers some tens of microseconds of
// work, less than it takes to wake a thread, so helpers spin for a while between jobs.
package team

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
)

// patience is how long a thread spins for work, or for other threads' work, before it gives up its core.
const patience = 200 * time.Microsecond

// Team is the calling thread and its helpers. Idle helpers end by themselves, so it needs no closing.
// One goroutine at a time may use it.
type Team struct {
	job   atomic.Pointer[job]
	awake []atomic.Bool // by member; the caller is member 0
	peers int
	inner bool // its caller is doing a chunk for another team, and so flushes denormal numbers already
}

type job struct {
	work    func(chunk, member int)
	members int
	claimed []atomic.Bool
	left    atomic.Int64
	failure atomic.Pointer[any]
	done    chan struct{}
}

// New returns a team of at most the given number of threads.
func New(threads int) *Team {
	return &Team{awake: make([]atomic.Bool, max(1, min(threads, runtime.GOMAXPROCS(0)))), peers: 1}
}

// Part returns a new team for one of the given number of chunks that t runs at once, each with jobs of its own.
func (t *Team) Part(parts int) *Team {
	part := New(t.Size() / parts)
	part.peers, part.inner = parts, true
	return part
}

// Peers returns the number of teams that work side by side, this one included.
func (t *Team) Peers() int { return t.peers }

// Size returns the number of members.
func (t *Team) Size() int { return len(t.awake) }

// Run calls work once for each chunk, with denormal numbers flushed, and returns when all are done.
// Which member takes a chunk varies, so member may choose scratch memory but must not affect results.
// A panic in work is raised again in the caller.
func (t *Team) Run(chunks int, work func(chunk, member int)) {
	if !t.inner {
		defer leave(enter())
	}
	members := min(chunks, t.Size())
	if members <= 1 {
		for chunk := range chunks {
			work(chunk, 0)
		}
		return
	}
	j := &job{work: work, members: members, claimed: make([]atomic.Bool, chunks), done: make(chan struct{})}
	j.left.Store(int64(chunks))
	t.job.Store(j)
	for member := 1; member < members; member++ {
		if !t.awake[member].Swap(true) {
			go t.help(member)
		}
	}
	j.take(0)
	if !spin(func() bool { return j.left.Load() == 0 }) {
		<-j.done
	}
	t.job.Store(nil)
	if failure := j.failure.Load(); failure != nil {
		panic(*failure)
	}
}

// help takes part in jobs until none has come for a while. A job that it misses as it ends is done by the others.
func (t *Team) help(member int) {
	defer t.awake[member].Store(false)
	defer leave(enter())
	var last, next *job
	for spin(func() bool {
		next = t.job.Load()
		return next != nil && next != last && member < next.members
	}) {
		next.take(member)
		last = next
	}
}

// take does the member's own share of the chunks, which its cache is likely to hold, and then steals unclaimed ones.
func (j *job) take(member int) {
	n := len(j.claimed)
	first, end := member*n/j.members, (member+1)*n/j.members
	for i := range n {
		chunk := first + i
		if chunk >= end {
			chunk = (first + n - 1 - (chunk - end)) % n
		}
		if !j.claimed[chunk].Load() && !j.claimed[chunk].Swap(true) {
			j.do(chunk, member)
		}
	}
}

func (j *job) do(chunk, member int) {
	defer func() {
		if failure := recover(); failure != nil {
			kept := failure
			j.failure.Store(&kept)
		}
		if j.left.Add(-1) == 0 {
			close(j.done)
		}
	}()
	j.work(chunk, member)
}

// spin reports whether ready became true in time.
func spin(ready func() bool) bool {
	if ready() {
		return true
	}
	for start := time.Now(); time.Since(start) < patience; {
		for range 16 {
			if ready() {
				return true
			}
			simd.Pause()
		}
	}
	return false
}

func enter() uint32 {
	runtime.LockOSThread()
	return simd.FlushDenormals()
}

func leave(mode uint32) {
	simd.Restore(mode)
	runtime.UnlockOSThread()
}

// Split cuts rows into chunks of at least the given number of rows. The cut depends on nothing else, so that sums
// taken chunk by chunk come out the same with any number of threads.
type Split struct{ Rows, Chunks int }

// MaxChunks bounds both the threads that can share a job and the memory for partial sums.
const MaxChunks = 32

// Cut returns the split of rows into the most chunks, a power of two, that have about least rows or more.
func (t *Team) Cut(rows, least int) Split {
	chunks := 1
	for chunks*t.peers < MaxChunks && rows >= 2*chunks*least {
		chunks *= 2
	}
	return Split{rows, chunks}
}

// Range returns a chunk's first row and the one after its last.
func (s Split) Range(chunk int) (from, to int) { return s.edge(chunk), s.edge(chunk + 1) }

// edge prefers multiples of four, which suit the kernels.
func (s Split) edge(chunk int) int {
	edge := chunk * s.Rows / s.Chunks
	if chunk < s.Chunks && s.Rows >= 16*s.Chunks {
		return (edge + 2) &^ 3
	}
	return edge
}
