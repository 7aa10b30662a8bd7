package redisfeed

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inBubble is synctest.Test on one processor. On more, the race detector itself can
// crash when many timers fire at one instant (go.dev/issue/78156).
func inBubble(t *testing.T, test func(*testing.T)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, test)
}

var (
	quiet   = slog.New(slog.DiscardHandler)
	errDown = errors.New("the server is down")
)

// A network is Pub/Sub in memory, for tests under synctest. With faults, it does
// to each delivery what no server should.
type network struct {
	mu          sync.Mutex
	rng         *rand.Rand
	faults      float64 // the share of deliveries each that are lost, repeated, delayed and damaged
	down        bool
	subscribers map[*subscriber]bool
	published   map[kind]int
}

type subscriber struct {
	port     *port
	channels []string
	queue    chan string
	hangUp   context.CancelCauseFunc
}

func newNetwork(t *testing.T) *network {
	return &network{rng: testseed.Rand(t), subscribers: map[*subscriber]bool{}, published: map[kind]int{}}
}

func (n *network) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *network) setFaults(share float64) { n.locked(func() { n.faults = share }) }

func (n *network) setDown(down bool) {
	n.locked(func() {
		n.down = down
		for s := range n.subscribers {
			s.hangUp(errDown)
		}
	})
}

func (n *network) count(k kind) (count int) {
	n.locked(func() { count = n.published[k] })
	return count
}

// A port is one process's bus.
type port struct {
	*network
	cut     bool // what it sends and is sent vanishes
	refused bool // it cannot publish, and is told so
}

func (p *port) setCut(cut bool) { p.locked(func() { p.cut = cut }) }

// connect returns a new process's topic.
func connect[K comparable](t *testing.T, n *network) (*topic, *port) {
	p := &port{network: n}
	topic, err := newTopic[K](p, "things", 0, quiet)
	if err != nil {
		t.Fatal(err)
	}
	return topic, p
}

func (p *port) publishAtPrimary(ctx context.Context, packets ...packet) error {
	return p.publish(ctx, packets...)
}

func (p *port) publish(_ context.Context, packets ...packet) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down || p.refused {
		return errDown
	}
	for _, packet := range packets {
		if len(packet.payload) > prefixSize {
			p.published[kind(packet.payload[prefixSize])]++
		}
		for s := range p.subscribers {
			if !p.cut && !s.port.cut && slices.Contains(s.channels, packet.channel) {
				p.deliver(s, packet.payload)
			}
		}
	}
	return nil
}

func (n *network) deliver(s *subscriber, payload []byte) {
	enqueue := func() {
		select {
		case s.queue <- string(payload):
		default:
			s.hangUp(errors.New("the subscriber is too slow"))
		}
	}
	later := func() { time.AfterFunc(time.Duration(n.rng.ExpFloat64()*float64(beatInterval)), enqueue) }
	switch luck := n.rng.Float64(); {
	case luck < n.faults:
	case luck < 2*n.faults:
		enqueue()
		later()
	case luck < 3*n.faults:
		later()
	case luck < 4*n.faults:
		payload = slices.Clone(payload)
		payload[n.rng.IntN(len(payload))] ^= 1 << n.rng.IntN(8)
		enqueue()
	default:
		enqueue()
	}
}

func (p *port) listen(ctx context.Context, channels []string, subscribed func(), receive func(string)) error {
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	s := &subscriber{port: p, channels: channels, queue: make(chan string, 1024), hangUp: hangUp}
	p.locked(func() {
		if p.subscribers[s] = true; p.down {
			hangUp(errDown)
		}
	})
	defer p.locked(func() { delete(p.subscribers, s) })
	if ctx.Err() == nil {
		subscribed()
	}
	for {
		select {
		case payload := <-s.queue:
			receive(payload)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
