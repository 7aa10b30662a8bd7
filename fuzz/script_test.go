package fuzz

import (
	"math/rand/v2"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// The fuzzing engine watches for signals.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

// A script is fuzz input, read as a series of choices.
type script []byte

func (s *script) more() bool { return len(*s) > 0 }

// pick returns a number below n, which is at most 256. Past the end it is 0.
func (s *script) pick(n int) int {
	if !s.more() {
		return 0
	}
	b := (*s)[0]
	*s = (*s)[1:]
	return int(b) % n
}

// addScripts seeds the corpus with pseudo-random scripts, short to long.
func addScripts(f *testing.F) {
	const seed = 1
	f.Logf("corpus seed %d", seed)
	source := rand.NewChaCha8([32]byte{seed})
	for n := range 40 {
		data := make([]byte, n*n)
		_, _ = source.Read(data)
		f.Add(data)
	}
}
