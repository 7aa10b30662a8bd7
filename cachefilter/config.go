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

	// Cost gives the cost of a loaded or computed value, and of one that Set is
	// given with cost 0. The default is 1, and a result of 0 counts as 1.
	Cost func(K, V) int64

	// TTL is the lifetime of a value that is loaded, computed or given to Set.
	// The default is no limit.
	TTL time.Duration

	// TTLFunc gives each such value a lifetime of its own, also at a refresh.
	// With 0 or less the value is not stored, and the key's old one is removed.
	// TTL, if set, is the most that it can give.
	TTLFunc func(K, V) time.Duration

	// IdleTTL also ends a value that has not been read or written for this
	// long, whichever comes first. It may do so up to 1 ms early. The default
	// is no limit.
	IdleTTL time.Duration

	// OnEvict is called once for each stored value that leaves, for any cause, and
	// for a loaded value that was not stored and reached no caller.
	// It runs with no lock of the cache held, on a background goroutine or on
	// one that is writing to the cache, and calls may overlap. It may use any
	// method but Wait and Close. If it falls behind, writers are slowed. If it
	// panics, that is logged.
	OnEvict func(K, V, Cause)

	// Metrics counts hits, misses, shortcuts and false positives.
	Metrics bool

	// Logger, if set, is told of failures that no caller sees. Without it,
	// only panics and a Source's failures are logged, to slog.Default.
	Logger *slog.Logger

	// Load fetches one value, or returns an error that matches ErrNotFound.
	// LoadMany fetches several; a key that it leaves out does not exist.
	// With an error, the values that it does return are used. Either one serves
	// both GetOrLoad and GetOrLoadMany. A loader that asks the cache for other
	// keys must pass on its context.
	Load     func(context.Context, K) (V, error)
	LoadMany func(context.Context, []K) (map[K]V, error)

	// LoadContext chooses which of a caller's context values a load gets. The load has
	// the values of the result, and never its deadline or cancellation. The default is
	// none: a load is shared, cached and may outlast its caller, so a transaction or a
	// tenant in the context would reach other callers.
	LoadContext func(caller context.Context) context.Context

	// NegativeTTL is how long to remember that a key was not found. The default
	// is not to. MaxNegatives bounds such keys, apart from MaxCost; the default
	// is 65,536, and the oldest goes first.
	NegativeTTL  time.Duration
	MaxNegatives int

	// RefreshAfter is the age from which a read reloads a value in the
	// background, while the old one is served. A failed reload is tried again
	// after the same time. Without TTLFunc the new value keeps the old one's TTL,
	// counted afresh, and without Cost its cost. The default is never.
	RefreshAfter time.Duration

	// StaleIfError lets a load that fails or times out be answered with the
	// value that expired, or that a silent feed stopped covering, less than this
	// long ago. Until then the value counts against MaxCost. One that was
	// deleted or replaced is never served, and Get serves none. The default is 0.
	StaleIfError time.Duration

	// LoadTimeout bounds one call of a loader. A call that waits for a place
	// among MaxLoads also fails once the queue has not moved for that long. The
	// default is 30 s.
	LoadTimeout time.Duration

	// MaxLoads bounds the loader calls that run at once. The default is 1,024.
	MaxLoads int

	// MaxBatch lets the misses of different callers share calls of LoadMany, and
	// limits each call to this many keys. A miss waits up to 1 ms for others, and
	// not at all if it is alone. If a shared call fails, each caller's keys
	// are tried again apart. The default is to share none.
	MaxBatch int

	// Source tells which keys exist, so that the others are not loaded.
	// Without it every miss is loaded.
	Source guard.Source[K]

	// MaxLag is how long a change by another writer to the Source's store may
	// go unseen. The default is 2 s. It and EventualAbsent have no effect without a Source.
	MaxLag time.Duration

	// ReplicaLag says that the loader may read a copy of the store that is up to this
	// far behind. A value or an absence that is loaded within that time of a change to
	// its key ends with that time. The default is 0: the loader reads the primary.
	ReplicaLag time.Duration

	// EventualAbsent lets a cache with a feed say "not found" at once, although
	// the row may have been inserted up to MaxLag ago. By default it first makes
	// sure, which takes a round trip that all callers share.
	EventualAbsent bool

	// Audit is the share, from 0 to 1, of the keys that the Source rules out
	// to load anyway. A key that turns out to exist is returned. If no recent
	// change explains it, it is counted and logged, and the keys are rescanned.
	// Every load that runs anyway is checked so, also with the default of 0.
	Audit float64
}

const (
	defaultMaxNegatives = 1 << 16
	defaultLoadTimeout  = 30 * time.Second
	defaultMaxLoads     = 1024
)

func (c *Config[K, V]) hasLoader() bool { return c.Load != nil || c.LoadMany != nil }

// hasGroup reports whether the Source knows only of the changes that caches report.
func (c *Config[K, V]) hasGroup() bool {
	_, ok := c.Source.(guard.Group[K])
	return ok
}

func (c *Config[K, V]) setDefaults() {
	c.MaxNegatives = cmp.Or(c.MaxNegatives, defaultMaxNegatives)
	c.LoadTimeout = cmp.Or(c.LoadTimeout, defaultLoadTimeout)
	c.MaxLoads = cmp.Or(c.MaxLoads, defaultMaxLoads)
	c.MaxLag = cmp.Or(c.MaxLag, guard.DefaultMaxLag)
	if c.hasGroup() {
		c.NegativeTTL = min(c.NegativeTTL, c.TTL)
	}
}

func (c *Config[K, V]) validate() error {
	switch {
	case c.MaxCost < 1:
		return fmt.Errorf("cachefilter: MaxCost is %d, want at least 1", c.MaxCost)
	case !(c.Audit >= 0 && c.Audit <= 1):
		return fmt.Errorf("cachefilter: Audit is %g, want 0 to 1", c.Audit)
	case c.Audit > 0 && c.Source == nil:
		return errors.New("cachefilter: Audit needs a Source")
	case c.hasGroup() && c.TTL == 0:
		return errors.New("cachefilter: this Source needs a TTL above 0, since a writer can die between its commit and its report")
	case c.RefreshAfter > 0 && !c.hasLoader():
		return errors.New("cachefilter: RefreshAfter needs Load or LoadMany")
	case c.MaxBatch > 0 && c.LoadMany == nil:
		return errors.New("cachefilter: MaxBatch needs LoadMany")
	}
	return cmp.Or(
		notNegative("TTL", c.TTL),
		notNegative("IdleTTL", c.IdleTTL),
		notNegative("StaleIfError", c.StaleIfError),
		notNegative("MaxBatch", c.MaxBatch),
		notNegative("NegativeTTL", c.NegativeTTL),
		notNegative("MaxNegatives", c.MaxNegatives),
		notNegative("RefreshAfter", c.RefreshAfter),
		notNegative("LoadTimeout", c.LoadTimeout),
		notNegative("MaxLoads", c.MaxLoads),
		notNegative("MaxLag", c.MaxLag),
		notNegative("ReplicaLag", c.ReplicaLag),
	)
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("cachefilter: %s is %v, want 0 or more", field, value)
	}
	return nil
}
