package cachefilter

import "context"

// This file lets the guard check itself against the loads that run anyway.

// observe is called before key is loaded. With Config.Audit, the guard hears of a
// wrong answer at once, at the price of a barrier.
func (c *Cache[K, V]) observe(key K) (report func(found bool)) {
	if c.config.Audit > 0 {
		return c.guard.Audit(key)
	}
	return c.guard.Observe(key)
}

// observedLoad returns Config.Load, with the guard watching.
func (c *Cache[K, V]) observedLoad() func(context.Context, K) (V, error) {
	load := c.config.Load
	if load == nil || c.config.Source == nil {
		return load
	}
	return func(ctx context.Context, key K) (V, error) {
		return c.observeOne(key, func() (V, error) { return load(ctx, key) })
	}
}

// observeFunc does the same for the function of a GetOrLoadFunc, which may be nil.
func (c *Cache[K, V]) observeFunc(key *K, load func(context.Context) (V, error)) func(context.Context) (V, error) {
	if load == nil || c.config.Source == nil {
		return load
	}
	return func(ctx context.Context) (V, error) {
		return c.observeOne(*key, func() (V, error) { return load(ctx) })
	}
}

func (c *Cache[K, V]) observeOne(key K, load func() (V, error)) (V, error) {
	report, found := c.observe(key), false
	defer func() { report(found) }()
	value, err := load()
	found = err == nil
	return value, err
}

// observedLoadMany does the same for Config.LoadMany.
func (c *Cache[K, V]) observedLoadMany() func(context.Context, []K) (map[K]V, error) {
	loadMany := c.config.LoadMany
	if loadMany == nil || c.config.Source == nil {
		return loadMany
	}
	return func(ctx context.Context, keys []K) (values map[K]V, err error) {
		for _, key := range keys {
			if !c.guard.MayContain(key) {
				report := c.observe(key)
				defer func() {
					_, found := values[key]
					report(found)
				}()
			}
		}
		return loadMany(ctx, keys)
	}
}
