package policy

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// An arrayStore is a Store for one goroutine that costs next to nothing, so a
// benchmark times the policy. A key is its own index and the low bits of its hash.
type arrayStore struct {
	nodes    []Node
	arrivals []Arrival
}

const arrayKeyBits = 22

func (s *arrayStore) node(id ID) *Node         { return &s.nodes[id>>16%(1<<arrayKeyBits)] }
func (s *arrayStore) Stripes() int             { return 1 }
func (s *arrayStore) Departures() (int, int64) { return 0, 0 }
func (s *arrayStore) Prefetch([]ID)            {}
func (s *arrayStore) Find(id ID) *Node         { return s.node(id) }
func (s *arrayStore) Evict(id ID) int64        { *s.node(id) = Node{}; return 1 }

func (s *arrayStore) Arrivals(int) (taken []Arrival) {
	taken, s.arrivals = s.arrivals, s.arrivals[:0]
	return taken
}

func BenchmarkInsertThatEvicts(b *testing.B) {
	for _, entries := range []int{10_000, 1_000_000} {
		for _, read := range []bool{false, true} {
			b.Run(fmt.Sprintf("entries=%d/read=%v", entries, read), func(b *testing.B) {
				s := &arrayStore{nodes: make([]Node, 1<<arrayKeyBits)}
				p := New(s, int64(entries))
				defer p.Close()
				var key ID
				insert := func() {
					for key++; s.node(key<<16).ID != 0; {
						key++
					}
					id := ID(rand.Uint64())<<(16+arrayKeyBits) | key%(1<<arrayKeyBits)<<16 | 1
					if s.node(id).ID = id; read {
						s.node(id).Touch()
					}
					if s.arrivals = append(s.arrivals, Arrival{id, 1}); len(s.arrivals) == 32 {
						p.Admit(0)
					}
				}
				for range 2 * entries {
					insert()
				}
				for b.Loop() {
					insert()
				}
			})
		}
	}
}
