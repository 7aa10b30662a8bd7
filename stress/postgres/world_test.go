package postgres

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/internal/pgtest"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

var (
	rounds = flag.Int("rounds", 1, "how many times to run, each on new servers")
	only   = flag.String("event", "", "run only the events whose names contain this")
)

const (
	patience        = 30 * time.Second
	writers         = 3
	readersPerCache = 2
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestNoRowIsDeniedAndNoValueIsTooOld(t *testing.T) {
	if testing.Short() {
		t.Skip("starts three servers")
	}
	seed := testseed.Seed(t)
	for round := range *rounds {
		if !t.Run(fmt.Sprint("round ", round), func(t *testing.T) { newWorld(t, layoutOf(round), testseed.Fork(seed, round)).run() }) {
			break
		}
	}
}

// A world is the servers, the replicas of a service, and other programs that write.
type world struct {
	t   *testing.T
	rng *rand.Rand // for the events
	layout
	primary, standby, delayed *pgtest.Cluster
	pools                     []*pgxpool.Pool
	first, second, ofStandby  process
	tallies                   map[string]tally
	writersPool               *pgxpool.Pool
	replicas                  []*replica
	oracle                    oracle

	writtenThrough, joined, ignoring *replica // those with writers of their own; the last may be nil

	writing      sync.RWMutex // an event takes it to hold the writers up
	scripting    sync.Mutex   // one script's ballast would have another streamed early
	idle         chan row     // the rows that exist and that no writer is changing
	lastID       atomic.Int64 // that the server made
	chosenIDs    atomic.Int64
	largeCommits atomic.Int64
	event        atomic.Pointer[string]
	failed       atomic.Bool
}

func newWorld(t *testing.T, layout layout, rng *rand.Rand) *world {
	w := &world{t: t, rng: rng, layout: layout, idle: make(chan row, 2*maxRows), tallies: make(map[string]tally)}
	w.oracle.rate, w.oracle.label, w.oracle.side, w.oracle.edition = newRegister(), newRegister(), newRegister(), newRegister()
	w.event.Store(new("the start"))
	w.startServers()
	t.Logf("%+v", w.layout)
	w.writersPool = w.newPool(w.dsn("postgres") + "&default_query_exec_mode=exec&pool_max_conns=8")
	w.startProcesses()
	return w
}

func (w *world) run() {
	var pending []event
	for _, i := range w.rng.Perm(len(events)) {
		if strings.Contains(events[i].name, *only) {
			pending = append(pending, events[i])
		}
	}
	for len(pending) > 0 && !w.t.Failed() {
		pending = w.runReplicas(pending)
	}
	if *only == "" && !w.t.Failed() {
		w.checkCoverage()
	}
}

// runReplicas takes new replicas through some of the events, and returns the rest.
// It ends at the second rescan, since a guard doubles its pause before each.
func (w *world) runReplicas(events []event) (rest []event) {
	w.startReplicas()
	defer w.closeReplicas()
	defer w.startTraffic()()
	w.settle()
	for len(events) > 0 && w.joined.cache.Stats().Guard.Rebuilds < 2 && !w.t.Failed() {
		began := time.Now()
		w.event.Store(&events[0].name)
		events[0].happen(w)
		w.settle()
		w.t.Logf("%s (%.1f s)", events[0].name, time.Since(began).Seconds())
		events = events[1:]
	}
	return events
}

func (w *world) startTraffic() (stop func()) {
	var workers sync.WaitGroup
	var stopped atomic.Bool
	repeat := func(step func(*rand.Rand)) {
		rng := testseed.Fork(w.rng.Uint64(), 0)
		workers.Go(func() {
			for !stopped.Load() && !w.t.Failed() {
				step(rng)
				time.Sleep(time.Duration(rng.IntN(4000)) * time.Microsecond)
			}
		})
	}
	for range writers {
		repeat(w.write)
	}
	repeat(w.writeMuch)
	repeat(w.writeThrough)
	repeat(w.changeRate)
	for _, r := range w.replicas {
		for range readersPerCache {
			repeat(r.readSome)
		}
	}
	return func() { stopped.Store(true); workers.Wait() }
}

// readSome asks for rows that exist, that are deleted, and that are about to be made.
func (r *replica) readSome(rng *rand.Rand) {
	keys := make([]string, 1+rng.IntN(2)*rng.IntN(8))
	for i := range keys {
		spread := [...]int64{4, 2 * maxRows, 1 << 20}[rng.IntN(3)]
		keys[i] = keyOf(r.lastID.Load() + 3 - rng.Int64N(spread))
	}
	r.read(false, keys...)
}

// settle has each replica catch up, compares its keys with the table's, and has it
// read every row. That shows at once what an event left wrong, and fills the
// caches for the next.
func (w *world) settle() {
	w.eachReplica((*replica).sync)
	time.Sleep(50 * time.Millisecond) // of work beside guards that are trusted
	w.compareKeys()
	keys := keysOf(w.oracle.allRows())
	w.eachReplica(func(r *replica) { r.read(false, keys...) })
}

func (w *world) compareKeys() {
	w.writing.Lock()
	defer w.writing.Unlock()
	keys := query[string](w, w.primary, "SELECT key FROM app.items")
	w.eachReplica(func(r *replica) { r.compareKeys(keys) })
}

// eachReplica runs step for all of them side by side.
func (w *world) eachReplica(step func(*replica)) {
	var steps sync.WaitGroup
	defer steps.Wait()
	for _, r := range w.replicas {
		steps.Go(func() { step(r) })
	}
}

// A tally is how much the replicas of one name were put to the test.
type tally struct {
	keyless, eventual                         bool
	found, denied, ruledOut, audited, rescans uint64
}

func (w *world) closeReplicas() {
	for _, r := range w.replicas {
		s, sum := r.checkedStats(), w.tallies[r.name]
		w.tallies[r.name] = tally{
			r.feed.InvalidateOnly, r.config.EventualAbsent, sum.found + r.found.Load(), sum.denied + r.denied.Load(),
			sum.ruledOut + s.Saved, sum.audited + s.Audited, sum.rescans + s.Rebuilds,
		}
		r.cache.Close()
	}
	w.replicas = nil
}

// checkCoverage fails a round that passed only because nothing was put to the test.
func (w *world) checkCoverage() {
	if w.t.Log(w.largeCommits.Load(), "large transactions committed"); w.largeCommits.Load() == 0 {
		w.t.Error("want large transactions")
	}
	for name, n := range w.tallies {
		w.t.Logf("%s: %+v", name, n)
		if n.found == 0 || n.denied == 0 || n.rescans == 0 {
			w.t.Errorf("replica %q: want rows found and not found, and rescans", name)
		}
		if (n.ruledOut == 0) != n.keyless || n.audited == 0 && !n.keyless && !n.eventual {
			w.t.Errorf("replica %q: want keys ruled out and audited if it has a filter, and only then", name)
		}
	}
}

// must is for the test's own goroutine, and failf for any.
func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("after %s: %v", *w.event.Load(), err)
	}
}

func (w *world) failf(format string, args ...any) {
	if !w.failed.Swap(true) {
		w.t.Errorf("after %s: %s", *w.event.Load(), fmt.Sprintf(format, args...))
	}
}
