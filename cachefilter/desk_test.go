package cachefilter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A desk is a loader whose calls wait until the test answers them.
type desk struct {
	t     *testing.T
	cache *Cache[string, int]
	calls chan *call
	log   logBuffer
}

type call struct {
	ctx   context.Context
	keys  []string
	reply chan func() (map[string]int, error)
}

// withDesk runs test on a fake clock, once with each kind of loader.
func withDesk(t *testing.T, config Config[string, int], test func(*testing.T, *desk), loaders ...string) {
	t.Helper()
	if loaders == nil {
		loaders = []string{"Load", "LoadMany"}
	}
	for _, loader := range loaders {
		t.Run(loader, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, config := &desk{t: t, calls: make(chan *call, 100)}, config
				config.MaxCost, config.Logger = 100, d.log.logger()
				if loader == "LoadMany" {
					config.LoadMany = d.loadMany
				} else {
					config.Load = d.load
				}
				d.cache = newCache(t, config)
				test(t, d)
				d.wantNoCall()
			})
		})
	}
}

func (d *desk) loadMany(ctx context.Context, keys []string) (map[string]int, error) {
	c := &call{ctx, keys, make(chan func() (map[string]int, error))}
	d.calls <- c
	return (<-c.reply)()
}

func (d *desk) load(ctx context.Context, key string) (int, error) {
	values, err := d.loadMany(ctx, []string{key})
	value, ok := values[key]
	if err == nil && !ok {
		err = fmt.Errorf("no row: %w", ErrNotFound)
	}
	return value, err
}

func (d *desk) next(keys ...string) *call {
	d.t.Helper()
	synctest.Wait()
	select {
	case c := <-d.calls:
		if !slices.Equal(c.keys, keys) {
			d.t.Fatalf("loading %q, want %q", c.keys, keys)
		}
		return c
	default:
		d.t.Fatalf("%q is not being loaded", keys)
		return nil
	}
}

// nextRefresh waits out the time in which refreshes gather.
func (d *desk) nextRefresh(keys ...string) *call {
	d.t.Helper()
	time.Sleep(10 * time.Millisecond)
	return d.next(keys...)
}

func (d *desk) wantNoCall() {
	d.t.Helper()
	if synctest.Wait(); len(d.calls) > 0 {
		d.t.Fatalf("unexpected load of %q", (<-d.calls).keys)
	}
}

func (c *call) end(how func() (map[string]int, error)) {
	c.reply <- how
	synctest.Wait()
}

func (c *call) give(values map[string]int) {
	c.end(func() (map[string]int, error) { return values, nil })
}
func (c *call) answer(value int) { c.give(map[string]int{c.keys[0]: value}) }
func (c *call) fail(err error)   { c.end(func() (map[string]int, error) { return nil, err }) }

// A client is a GetOrLoad or GetOrLoadMany on its own goroutine.
type client struct {
	t        *testing.T
	cancel   context.CancelFunc
	done     atomic.Bool
	values   map[string]int
	err      error
	panicked any
}

type callerKey struct{}

func (d *desk) start(get func(context.Context) (map[string]int, error)) *client {
	ctx, cancel := context.WithCancel(context.WithValue(d.t.Context(), callerKey{}, "value"))
	c := &client{t: d.t, cancel: cancel}
	go func() {
		defer func() { c.panicked = recover(); c.done.Store(true) }()
		c.values, c.err = get(ctx)
	}()
	synctest.Wait()
	return c
}

func (d *desk) get(key string) *client {
	return d.start(func(ctx context.Context) (map[string]int, error) {
		value, err := d.cache.GetOrLoad(ctx, key)
		return map[string]int{"": value}, err
	})
}

func (d *desk) getMany(keys ...string) *client {
	return d.start(func(ctx context.Context) (map[string]int, error) { return d.cache.GetOrLoadMany(ctx, keys) })
}

func (c *client) wantAll(values map[string]int, err error) {
	c.t.Helper()
	if synctest.Wait(); !c.done.Load() {
		c.t.Fatal("the caller is still waiting")
	}
	if !maps.Equal(c.values, values) || !errors.Is(c.err, err) {
		c.t.Fatalf("got %v, %v; want %v, %v", c.values, c.err, values, err)
	}
}

func (c *client) want(value int, err error) {
	c.t.Helper()
	c.wantAll(map[string]int{"": value}, err)
}

var errDown = errors.New("the database is down")
