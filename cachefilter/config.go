package cachefilter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// Config describes a cache. A zero field takes its default.
type Config[K comparable, V any] struct {
	// MaxCost is required. It bounds the total cost of the entries; with
	// default costs, that is their number. Above 2^60 it acts as 2^60.
	MaxCost int64

	// Cost gives the cost of a loaded value, and of one that Set is given with
	// cost 0. The default is 1, and a result of 0 counts as 1.
	Cost func(K, V) int64

	// TTL is the lifetime of loaded values and those given to Set. The default
	// is no limit.
	TTL time.Duration

	// OnEvict is called once for each stored value that leaves, for any cause.
	// It runs with no lock of the cache held, on a background goroutine or on
	// one that is writing to the cache, and calls may overlap. It may use any
	// method but Wait and Close.
	OnEvict func(K, V, Cause)

	// Metrics counts hits, misses, shortcuts and false positives.
	Metrics bool

	// Logger, if set, is told of failures that no caller sees. Without it,
	// only a loader's panic is logged, to slog.Default.
	Logger *slog.Logger

	// Load fetches one value, or returns an error that matches ErrNotFound.
	// LoadMany fetches several; a key that it leaves out does not exist.
	// Either one serves both GetOrLoad and GetOrLoadMany.
	Load     func(context.Context, K) (V, error)
	LoadMany func(context.Context, []K) (map[K]V, error)

	// NegativeTTL is how long to remember that a key was not found. The default
	// is not to. MaxNegatives bounds such keys, apart from MaxCost; the default
	// is 65,536, and the oldest goes first.
	NegativeTTL  time.Duration
	MaxNegatives int

	// RefreshAfter is the age from which a read reloads a value in the
	// background, while the old one is served. A failed reload is tried again
	// after the same time. The new value keeps the old one's TTL, counted
	// afresh, and without Cost its cost too. The default is never.
	RefreshAfter time.Duration

	// LoadTimeout bounds one call of a loader. The default is 30 s.
	LoadTimeout time.Duration

	// MaxLoads bounds the loader calls that run at once. The default is 1,024.
	MaxLoads int

	// Source tells which keys exist, so that the others are not loaded.
	// Without it every miss is loaded.
	Source guard.Source[K]

	// MaxLag is how long a change by another writer to the Source's store may
	// go unseen. The default is 2 s.
	MaxLag time.Duration

	// Audit is the share, from 0 to 1, of the keys that the Source rules out
	// to load anyway. A key that turns out to exist is returned. If no recent
	// change explains it, it is counted and logged, and the keys are rescanned.
	Audit float64
}

const (
	defaultMaxNegatives = 1 << 16
	defaultLoadTimeout  = 30 * time.Second
	defaultMaxLoads     = 1024
)

func (c *Config[K, V]) hasLoader() bool { return c.Load != nil || c.LoadMany != nil }

func (c *Config[K, V]) setDefaults() {
	c.MaxNegatives = cmp.Or(c.MaxNegatives, defaultMaxNegatives)
	c.LoadTimeout = cmp.Or(c.LoadTimeout, defaultLoadTimeout)
	c.MaxLoads = cmp.Or(c.MaxLoads, defaultMaxLoads)
	c.MaxLag = cmp.Or(c.MaxLag, guard.DefaultMaxLag)
}

func (c *Config[K, V]) validate() error {
	switch {
	case c.MaxCost < 1:
		return fmt.Errorf("cachefilter: MaxCost is %d, want at least 1", c.MaxCost)
	case !(c.Audit >= 0 && c.Audit <= 1):
		return fmt.Errorf("cachefilter: Audit is %g, want 0 to 1", c.Audit)
	case c.Audit > 0 && c.Source == nil:
		return errors.New("cachefilter: Audit needs a Source")
	case c.RefreshAfter > 0 && !c.hasLoader():
		return errors.New("cachefilter: RefreshAfter needs Load or LoadMany")
	}
	return cmp.Or(
		notNegative("TTL", c.TTL),
		notNegative("NegativeTTL", c.NegativeTTL),
		notNegative("MaxNegatives", c.MaxNegatives),
		notNegative("RefreshAfter", c.RefreshAfter),
		notNegative("LoadTimeout", c.LoadTimeout),
		notNegative("MaxLoads", c.MaxLoads),
		notNegative("MaxLag", c.MaxLag),
	)
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("cachefilter: %s is %v, want 0 or more", field, value)
	}
	return nil
}
