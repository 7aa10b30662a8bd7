package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// sync waits until the replica has caught up, and from then on holds it to that.
func (r *replica) sync() {
	r.retry("syncing replica "+r.name, r.trySync) // a server in transition can look wrongly set up
}

func (r *replica) syncIfQuick() (synced bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	return r.trySync(ctx) == nil
}

func (r *replica) trySync(ctx context.Context) error {
	began := time.Now()
	err := r.cache.Sync(ctx)
	if err == nil {
		r.synced.Store(&began)
	}
	return err
}

// compareKeys checks that the guard has one copy of each of the table's keys, and
// no other key. Nobody may write meanwhile.
func (r *replica) compareKeys(table []string) {
	if r.sync(); r.feed.InvalidateOnly {
		table = nil
	}
	given, stats := r.mirror.current(), r.checkedStats()
	for _, key := range table {
		if given[key] != 1 {
			r.failf("the guard was given %d copies of %q, and the table has one", given[key], key)
		}
		delete(given, key)
	}
	switch {
	case len(given) > 0:
		r.failf("the guard was given keys that the table lacks: %v", given)
	case stats.State == guard.Trusted && stats.Keys != len(table):
		r.failf("the guard has %d keys, and the table %d", stats.Keys, len(table))
	}
}

// checkedStats fails the test if the guard has counted a wrong answer. The set-up is
// right, so either the feed or the guard's check of itself is then at fault.
func (r *replica) checkedStats() guard.Stats {
	stats := r.cache.Stats().Guard
	if stats.Wrong > 0 {
		r.failf("the guard has counted a wrong answer: %+v", stats)
	}
	return stats
}

// read asks for keys and judges the answers. With own set, the replica has just
// been told of a change to each. A read may fail, but it may not lie.
func (r *replica) read(own bool, keys ...string) { r.readWithin(patience, own, keys) }

func (r *replica) readWithin(timeout time.Duration, own bool, keys []string) {
	a := r.promise(own)
	items, err := r.get(timeout, keys)
	if err != nil {
		return
	}
	for _, a.key = range keys {
		if a.item, a.found = items[a.key]; a.found {
			r.found.Add(1)
		} else {
			r.denied.Add(1)
		}
		err := r.oracle.check(a)
		if !a.found && r.isList(a.key) {
			err = errors.New("an empty list is not found")
		}
		if err != nil && !r.wasSetLate(a.key) {
			r.failf("key %q: %v; %+v", a.key, err, r.cache.Stats().Guard)
		}
	}
}

// promise says how old the answer to a read that begins now may be.
func (r *replica) promise(own bool) answer {
	now := time.Now()
	since := now.Add(-maxLag - r.config.ReplicaLag)
	a := answer{joined: r == r.joined, rowSince: since, absentSince: since, restSince: since}
	if r.config.ReplicaLag > 0 {
		return a
	}
	if synced := *r.synced.Load(); synced.After(since) && r != r.writtenThrough {
		a.rowSince, a.absentSince, a.restSince = synced, synced, synced
	}
	if own {
		a.rowSince = now
	}
	if own || !r.config.EventualAbsent {
		a.absentSince = now
	}
	return a
}

func (r *replica) get(timeout time.Duration, keys []string) (map[string]item, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if len(keys) != 1 {
		return r.cache.GetOrLoadMany(ctx, keys)
	}
	it, err := r.cache.GetOrLoad(ctx, keys[0])
	if errors.Is(err, cachefilter.ErrNotFound) {
		return nil, nil
	}
	return map[string]item{keys[0]: it}, err
}
