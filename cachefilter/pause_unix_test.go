//go:build unix

package cachefilter

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const pausedChild = "CUCKOO_PAUSED_CHILD"

// The child reads values whose deadlines are far enough off for the counter to vouch
// for them, and is stopped until they have passed.
func TestNoValueIsServedLateAfterTheProcessWasStopped(t *testing.T) {
	const ttl, rounds = 150 * time.Millisecond, 4
	if os.Getenv(pausedChild) != "" {
		readUntilExpired(t, ttl, rounds)
		return
	}
	t.Parallel()
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), pausedChild+"=1")
	pipe, err := child.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Skip("cannot run the test binary again:", err)
	}
	out, stops := bufio.NewReader(pipe), 0
	line, _ := out.ReadString('\n')
	for ; line == "reading\n"; line, _ = out.ReadString('\n') {
		_ = child.Process.Signal(syscall.SIGSTOP)
		time.Sleep(ttl + ttl/4)
		_ = child.Process.Signal(syscall.SIGCONT)
		stops++
	}
	rest, _ := io.ReadAll(out)
	if err := child.Wait(); err != nil || stops != rounds {
		t.Errorf("after %d stops: %v\n%s%s", stops, err, line, rest)
	}
}

func readUntilExpired(t *testing.T, ttl time.Duration, rounds int) {
	for round := range rounds {
		config := Config[string, int]{MaxCost: 10, TTL: ttl, LoadMany: poisonable(func() error { return errDown })}
		if round == 1 {
			config.IdleTTL = time.Hour
		}
		c := newCache(t, config)
		c.Set("poison", 1, 0)
		deadline := time.Now().Add(ttl)
		fmt.Println("reading")
		for served := true; served; {
			asked := time.Now()
			if round < 2 {
				_, served = c.Get("poison")
			} else {
				values, _ := c.GetOrLoadMany(t.Context(), []string{"poison"})
				served = len(values) > 0
			}
			if served && asked.After(deadline) {
				t.Fatalf("served %v late", asked.Sub(deadline))
			}
		}
	}
}
