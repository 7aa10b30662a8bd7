package main

import (
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

type stringConfig = cachefilter.Config[string, int]

func filledWith(config stringConfig, keys []string) *cachefilter.Cache[string, int] {
	config.MaxCost = int64(len(keys))
	c := must(cachefilter.New(config))
	adapt(c).set(keys)
	c.Wait()
	return c
}

func (s *suite) cacheOperations() (string, error) {
	var t columns
	heads := []string{"ns a key"}
	for _, n := range s.sizesOr(cacheSizes...) {
		heads = append(heads, short(n)+" entries")
		keys, hot := stringKeys(span(0, n)), stringKeys(requests(s.scaled(lookups), n, 0, true))
		c, counted, expiring := filledWith(stringConfig{}, keys), filledWith(stringConfig{Metrics: true}, keys), filledWith(stringConfig{TTL: time.Hour}, keys)
		t.race(5, len(hot),
			operation{"Get hit", func() { adapt(c).get(hot) }},
			operation{"Get hit, with Metrics", func() { adapt(counted).get(hot) }},
			operation{"Get hit, with a TTL", func() { adapt(expiring).get(hot) }},
			operation{"GetTTL", func() { count(hot, func(k string) bool { _, ok := expiring.GetTTL(k); return ok }) }},
			operation{"MayContain", func() { count(hot, func(k string) bool { return c.MayContain(k) }) }},
			operation{"Set of a cached key", func() { adapt(c).set(hot) }},
			operation{"Set of a cached key, with a TTL", func() { adapt(expiring).set(hot) }})
		t.race(3, n, operation{"All", func() { c.All()(func(string, int) bool { return true }) }})
		t.add("Stats, ns a call", race(11, 1, func() { c.Stats() })[0])
		t.add("Del", timed(n, func() { count(keys, func(k string) bool { c.Del(k); return true }); c.Wait() }))
		t.add("UpdateMaxCost to half, for each evicted", timed(n/2, func() { counted.UpdateMaxCost(int64(n / 2)); counted.Wait() }))
		t.add("Clear", timed(n, expiring.Clear))
		t.add("Set, filling", timed(n, func() { adapt(expiring).set(keys); expiring.Wait() }))
		field[string]{adapt(c), adapt(counted), adapt(expiring)}.close()
	}
	return t.table(heads...), nil
}
