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
