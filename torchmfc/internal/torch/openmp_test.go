package torch

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestOpenMPLeavesNoFileInSharedMemory(t *testing.T) {
	err := Run(func(s *Session) error {
		s.SetThreads(2)
		s.Full(Options{}, 3, 1<<20).Exp().SumAll().Float32s()
		return nil
	})
	left, _ := filepath.Glob(fmt.Sprintf("/dev/shm/__KMP_*_%d_*", os.Getpid()))
	if err != nil || left != nil {
		t.Errorf("the process has the files %v (%v)", left, err)
	}
}

func TestSeriallyHasOneThreadAndPutsTheCountBack(t *testing.T) {
	if err := Run(func(s *Session) error {
		s.SetThreads(2)
		inside := 0
		_ = s.Try(func() {
			s.Serially(func() {
				inside = s.Threads()
				s.Fail(os.ErrInvalid)
			})
		})
		if inside != 1 || s.Threads() != 2 {
			t.Errorf("there are %d threads inside and %d afterwards, want 1 and 2", inside, s.Threads())
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}
