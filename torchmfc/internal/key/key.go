// Package key derives every random draw from its purpose, never from a running stream.
// That makes resume exact and keeps concurrent runs independent.
package key

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// Purpose keeps the draws of one activity apart from those of the others.
type Purpose string

// The purposes of a run's draws.
const (
	Weights    Purpose = "weights"
	Pilot      Purpose = "pilot"
	Training   Purpose = "training"
	Probe      Purpose = "probe"
	Validation Purpose = "validation"
	Evaluation Purpose = "evaluation"
	Reply      Purpose = "reply"
)

// Trains reports whether the draws serve training alone, so that no figure which is printed for a given policy rests on them.
func (p Purpose) Trains() bool { return p == Training || p == Probe || p == Validation }

// Key identifies one batch of draws.
type Key struct {
	Seed    int64
	Purpose Purpose
	Index   int // the iteration, or the batch's number
}

func (k Key) hash(name string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%d/%s/%d/%s", k.Seed, k.Purpose, k.Index, name))
}

// Bits returns the seed of the named noise, for a generator outside Go.
func (k Key) Bits(name string) uint64 {
	sum := k.hash(name)
	return binary.LittleEndian.Uint64(sum[:])
}

// Rand returns the generator of the named noise.
func (k Key) Rand(name string) *rand.Rand {
	return rand.New(rand.NewChaCha8(k.hash(name)))
}
