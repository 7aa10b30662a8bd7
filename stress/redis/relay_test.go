package redis

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/cachefilter/redisfeed"
	"github.com/cuckoocache/cuckoocache/internal/redistest"
)

const relayVariable = "CUCKOO_STRESS_RELAY"

// TestMain also runs the test's program as a relay.
func TestMain(m *testing.M) {
	logging.Disable()
	if text := os.Getenv(relayVariable); text != "" {
		var to addresses
		if err := json.Unmarshal([]byte(text), &to); err != nil {
			log.Fatal(err)
		}
		log.Fatal(to.relay())
	}
	goleak.VerifyTestMain(m)
}

// addresses say where the servers are.
type addresses struct {
	DSN      string
	Sentinel string
	File     string // without a Sentinel: holds the primary's address, as a name in DNS would
}

func (to addresses) config(logger *slog.Logger) redisfeed.Config {
	config := redisfeed.Config{Name: "items", Logger: logger}
	if to.Sentinel != "" {
		config.Client = redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.SentinelName, SentinelAddrs: []string{to.Sentinel}})
		return config
	}
	config.Client = redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		addr, err := os.ReadFile(to.File)
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, network, string(addr))
	}})
	return config
}

// relay runs until the process's input ends.
func (to addresses) relay() error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); stop() }()
	source, err := pgfeed.New(pgfeed.Config[int64]{DSN: to.DSN, Publication: "keys", Table: "items", KeyColumn: "id"})
	if err != nil {
		return err
	}
	return redisfeed.Relay(ctx, to.config(slog.Default()), source)
}

// A relay is a process.
type relay struct {
	*exec.Cmd
	serving, exited chan struct{}
}

func (w *world) startRelay() *relay {
	r := &relay{Cmd: exec.Command(os.Args[0]), serving: make(chan struct{}, 1), exited: make(chan struct{})}
	to, _ := json.Marshal(w.addresses)
	r.Env = append(os.Environ(), relayVariable+"="+string(to))
	_, err := r.StdinPipe()
	w.must(err)
	output, err := r.StderrPipe()
	w.must(err)
	w.must(r.Start())
	go func() {
		defer close(r.exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			_, _ = fmt.Fprintln(w.t.Output(), "relay", r.Process.Pid, lines.Text())
			if strings.Contains(lines.Text(), "the relay is serving") && len(r.serving) == 0 {
				r.serving <- struct{}{}
			}
		}
		_ = r.Wait()
	}()
	w.t.Cleanup(r.kill)
	return r
}

func (r *relay) kill() {
	_ = r.Process.Kill()
	<-r.exited
}

// awaitRelays waits until some new relays serve, and every follower could move to them.
func (w *world) awaitRelays(relays ...*relay) {
	for _, r := range relays {
		select {
		case <-r.serving:
		case <-time.After(patience):
			w.t.Fatal("a relay does not serve")
		}
	}
	for range 4 { // Syncs among the pauses make them longer on a busy machine
		time.Sleep(150 * time.Millisecond)
		w.sync()
	}
}
