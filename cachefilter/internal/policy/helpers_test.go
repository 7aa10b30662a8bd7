package policy

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/cespare/xxhash/v2"
)

const testStripes = 4

// A mapStore is the simplest Store, with the cache's Get, Set and Delete.
type mapStore struct {
	policy              *Policy
	onEvict, onArrivals func() // called first, if set

	mu           sync.Mutex
	nodes        map[uint64]*Node // by hash
	arrivals     [testStripes][]Arrival
	serial       uint16
	cost         int64
	departed     int
	departedCost int64
	evictions    int
	finds        int
}

func newStore(tb testing.TB, budget int64) *mapStore {
	s := &mapStore{nodes: map[uint64]*Node{}}
	s.policy = New(s, budget)
	tb.Cleanup(s.policy.Close)
	return s
}

func hashOf(key int) uint64 {
	return xxhash.Sum64([]byte{byte(key), byte(key >> 8), byte(key >> 16), byte(key >> 24)}) & HashMask
}

func stripeOf(key int) int { return key & (testStripes - 1) }

func (s *mapStore) Stripes() int  { return testStripes }
func (s *mapStore) Prefetch([]ID) {}

func (s *mapStore) Arrivals(stripe int) []Arrival {
	if s.onArrivals != nil {
		s.onArrivals()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.arrivals[stripe]
	s.arrivals[stripe] = nil
	return taken
}

func (s *mapStore) Departures() (entries int, cost int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, cost = s.departed, s.departedCost
	s.departed, s.departedCost = 0, 0
	return entries, cost
}

func (s *mapStore) Find(id ID) *Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finds++
	if n := s.nodes[id.Hash()]; n != nil && n.ID == id {
		return n
	}
	return nil
}

func (s *mapStore) Evict(id ID) int64 {
	if s.onEvict != nil {
		s.onEvict()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodes[id.Hash()]
	if n == nil || n.ID != id {
		return 0
	}
	s.evictions++
	return s.remove(n)
}

func (s *mapStore) remove(n *Node) int64 {
	delete(s.nodes, n.ID.Hash())
	s.cost -= n.Cost()
	return n.Cost()
}

func (s *mapStore) node(key int) *Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[hashOf(key)]
}

func (s *mapStore) has(key int) bool { return s.node(key) != nil }

func (s *mapStore) get(key int) bool {
	n := s.node(key)
	if n != nil {
		n.Touch()
	} else if s.policy.Watches(hashOf(key)) {
		s.policy.Missed(hashOf(key))
	}
	return n != nil
}

// put stores a key without telling the policy.
func (s *mapStore) put(key int, cost int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	n := &Node{ID: NewID(hashOf(key), s.serial)}
	n.SetCost(cost)
	if old := s.nodes[hashOf(key)]; old != nil {
		n.Inherit(old)
		s.departed++
		s.departedCost += s.remove(old)
	}
	s.nodes[hashOf(key)] = n
	s.cost += cost
	s.arrivals[stripeOf(key)] = append(s.arrivals[stripeOf(key)], Arrival{n.ID, cost})
}

func (s *mapStore) set(key int, cost int64) bool {
	if !s.has(key) && !s.policy.Accepts(hashOf(key), cost) {
		return false
	}
	s.put(key, cost)
	s.policy.Admit(stripeOf(key))
	return true
}

func (s *mapStore) delete(key int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.nodes[hashOf(key)]; n != nil {
		s.departed++
		s.departedCost += s.remove(n)
	}
}

// fill sets the keys from first up to end.
func (s *mapStore) fill(first, end int, cost int64) {
	for key := first; key < end; key++ {
		s.set(key, cost)
	}
}

// read gets the keys from first up to end, and counts the hits.
func (s *mapStore) read(first, end int) (hits int) {
	for key := first; key < end; key++ {
		if s.get(key) {
			hits++
		}
	}
	return hits
}

// serve asks for random keys, sets those that miss, and maintains the policy as the cache's timer would.
func (s *mapStore) serve(rng *rand.Rand, requests, first, end int) {
	for i := range requests {
		if key := first + rng.IntN(end-first); !s.get(key) {
			s.set(key, 1)
		}
		if i%16 == 0 {
			s.policy.Maintain()
		}
	}
}

// findsOf counts the entries that the policy looks at during f.
func (s *mapStore) findsOf(f func()) int {
	before := s.finds
	f()
	return s.finds - before
}

// checkAccounts fails unless the policy, once maintained, knows of exactly the store's entries.
func (s *mapStore) checkAccounts(tb testing.TB) {
	tb.Helper()
	p := s.policy
	p.Maintain()
	if p.cost != s.cost || p.entries != len(s.nodes) || s.cost > p.budget {
		tb.Fatalf("the policy counts %d entries of cost %d; the store has %d of cost %d; budget %d", p.entries, p.cost, len(s.nodes), s.cost, p.budget)
	}
	known := map[ID]bool{p.victim.id: true}
	for _, id := range append(p.window.ids(), p.main.ids()...) {
		known[id] = true
	}
	for _, n := range s.nodes {
		if !known[n.ID] {
			tb.Fatalf("entry %x can never be evicted", n.ID)
		}
	}
}

func (q *queue) ids() (ids []ID) {
	for c := q.head; c != nil; c = c.next {
		ids = append(ids, c.held()...)
	}
	return ids
}
