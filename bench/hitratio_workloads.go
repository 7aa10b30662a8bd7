package main

import (
	"fmt"
	"math/rand/v2"
	"slices"

	family "github.com/cuckoocache/cuckoocache/internal/workload"
)

// A workloadCache lets a workload use a contender. It never waits for one.
type workloadCache struct {
	cache[int]
	key [1]int
}

func (c *workloadCache) Get(key int) bool        { c.key[0] = key; return c.get(c.key[:]) == 1 }
func (c *workloadCache) Set(key int, cost int64) { c.put(key, int(cost)) }
func (c *workloadCache) Del(key int)             { c.key[0] = key; c.del(c.key[:]) }

// workloadHitRatio measures programs that no trace can stand for, such as sessions and tokens.
func (s *suite) workloadHitRatio() (string, error) {
	peers := []cachePeer[int]{ourCache[int](), otterCache[int](), lruCache[int]()}
	sizes := s.sizesOr(100, 5000, 20_000)
	t := newTable(slices.Concat([]string{"hit ratio, %: ours / otter / LRU"},
		each(sizes, func(size int) string { return fmt.Sprint(size, " entries") }),
		[]string{"our least lead on the better"})...)
	for _, w := range family.Family {
		if !s.rows.matches(w.Name) {
			continue
		}
		var leads []float64
		cells := each(sizes, func(size int) string {
			ratios := each(peers, func(p cachePeer[int]) float64 {
				c := p.open(setup{maxCost: size * family.UsualCost, meanCost: family.UsualCost, replay: true})
				defer c.close()
				return w.HitRatio(&workloadCache{cache: c}, size, rand.New(rand.NewPCG(2, 2)))
			})
			leads = append(leads, ratios[0]-slices.Max(ratios[1:]))
			return fmt.Sprintf("%.1f / %.1f / %.1f", ratios[0], ratios[1], ratios[2])
		})
		t.row(w.Name, append(cells, lead(slices.Min(leads)))...)
	}
	return t.String(), nil
}
