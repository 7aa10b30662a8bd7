package main

import (
	"context"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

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
	for _, n := range each(cacheSizes, s.scaled) {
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

func loadOne(context.Context, string) (int, error) { return 1, nil }

func loadAll(_ context.Context, keys []string) (map[string]int, error) {
	values := make(map[string]int, len(keys))
	for _, key := range keys {
		values[key] = 1
	}
	return values, nil
}

func (s *suite) loading() (string, error) {
	const bulk, rounds = 100, 5
	ctx, t := context.Background(), newTable("ns a key", ours, "otter", "our Get")
	for _, n := range each(cacheSizes, s.scaled) {
		keys, hot, at := stringKeys(span(0, n)), stringKeys(requests(s.scaled(lookups), n, 0, true)), ", "+short(n)+" entries"
		c, rival := filledWith(stringConfig{Load: loadOne, LoadMany: loadAll}, keys), otter.Must(&otter.Options[string, int]{MaximumSize: n})
		count(keys, func(k string) bool { _, ok := rival.Set(k, 1); return ok })

		singles := []func([]string){
			func(keys []string) {
				count(keys, func(k string) bool { _, err := c.GetOrLoad(ctx, k); return err == nil })
			},
			func(keys []string) {
				count(keys, func(k string) bool {
					_, err := rival.Get(ctx, k, otter.LoaderFunc[string, int](loadOne))
					return err == nil
				})
			},
		}
		bulks := each([]func([]string){
			func(keys []string) { must(c.GetOrLoadMany(ctx, keys)) },
			func(keys []string) { must(rival.BulkGet(ctx, keys, otter.BulkLoaderFunc[string, int](loadAll))) },
		}, func(get func([]string)) func([]string) {
			return func(keys []string) { slices.Chunk(keys, bulk)(func(part []string) bool { get(part); return true }) }
		})
		hits := func(get func([]string)) func() { return func() { get(hot) } }
		t.numbers("hit"+at, race(15, len(hot), hits(singles[0]), hits(singles[1]), func() { count(hot, func(k string) bool { _, ok := c.Get(k); return ok }) })...)
		t.numbers("hits, 100 at a time"+at, append(race(rounds, len(hot), each(bulks, hits)...), none)...)

		ops, next := s.scaled(50_000), absent
		misses := func(get func([]string)) func() {
			fresh := stringKeys(span(next, rounds*ops))
			next += len(fresh)
			return func() { get(fresh[:ops]); fresh = fresh[ops:] }
		}
		t.numbers("miss"+at, append(race(rounds, ops, each(singles, misses)...), none)...)
		t.numbers("misses, 100 at a time"+at, append(race(rounds, ops, each(bulks, misses)...), none)...)
		c.Close()
	}
	return t.String(), nil
}
