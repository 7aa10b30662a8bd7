package cachefilter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

var errLoaderExited = errors.New("cachefilter: the loader called runtime.Goexit")

// A loaderPanic is the error, and the panic value, that callers get when the
// loader panics.
type loaderPanic struct {
	value any
	stack []byte
}

func (p *loaderPanic) Error() string {
	return fmt.Sprintf("cachefilter: the loader panicked: %v\n\n%s", p.value, p.stack)
}

func (c *Cache[K, V]) logPanic(p *loaderPanic) {
	cmp.Or(c.config.Logger, slog.Default()).Error("cachefilter: the loader panicked", "panic", p.value, "stack", string(p.stack))
}

type loadResult[K comparable, V any] struct {
	entries  []*entry[K, V] // one for each flight; nil where the key does not exist
	err      error
	panicked *loaderPanic
}

// callLoader runs the user's code for a load, and calls finish however it ends.
func (c *Cache[K, V]) callLoader(ctx context.Context, l *load[K, V], finish func(loadResult[K, V])) {
	flights := l.flights
	r := loadResult[K, V]{entries: make([]*entry[K, V], len(flights)), err: errLoaderExited}
	reports := c.startAudits(flights)
	defer func() {
		if value := recover(); value != nil {
			r.panicked = &loaderPanic{value, debug.Stack()}
			r.err = r.panicked
		}
		for i, report := range reports {
			report(r.err == nil && r.entries[i] != nil)
		}
		finish(r)
	}()

	if c.config.LoadMany == nil || c.config.Load != nil && l.kind != bulkLoad {
		r.err = c.callLoad(ctx, flights[0], r.entries)
	} else {
		r.err = c.callLoadMany(ctx, flights, r.entries)
	}
}

func (c *Cache[K, V]) callLoad(ctx context.Context, f *flight[K, V], entries []*entry[K, V]) error {
	value, err := c.config.Load(ctx, f.key)
	if err == nil {
		entries[0] = c.newEntry(f.key, value, f.cost, f.ttl)
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (c *Cache[K, V]) callLoadMany(ctx context.Context, flights []*flight[K, V], entries []*entry[K, V]) error {
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.key
	}
	values, err := c.config.LoadMany(ctx, keys)
	switch notFound := errors.Is(err, ErrNotFound); {
	case notFound && len(keys) > 1:
		// It says nothing of the other keys, so it must not pass for their absence.
		return fmt.Errorf("cachefilter: LoadMany must leave out a missing key, not fail with %q", err.Error())
	case err != nil && !notFound:
		return err
	}
	for i, f := range flights {
		if value, ok := values[f.key]; ok {
			entries[i] = c.newEntry(f.key, value, f.cost, f.ttl)
		}
	}
	return nil
}

// startAudits returns the guard's report function for each flight that is an
// audit, by its position.
func (c *Cache[K, V]) startAudits(flights []*flight[K, V]) (reports map[int]func(found bool)) {
	for i, f := range flights {
		if f.audit {
			if reports == nil {
				reports = make(map[int]func(bool))
			}
			reports[i] = c.guard.Audit(f.key)
		}
	}
	return reports
}
