package pgfeed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/session"
)

// Config names a table's key. Names are exact: they are quoted as identifiers,
// so case matters and a dot is part of the name.
type Config[K comparable] struct {
	// Conn is the stream to share with other sources.
	Conn *Conn

	// DSN and Publication stand in for Conn, and give the source a slot of its
	// own. DSN is a pgx connection string for the primary itself, not a pooler.
	DSN, Publication string

	// Table is required. By default the loaders' search path finds its Schema.
	Schema, Table string

	// KeyColumn holds the key. These types of K need no ParseKey:
	//
	//	smallint, integer, bigint   any integer type
	//	text, varchar, an enum      any string type
	//	bytea                       any string or byte array type, with the raw bytes
	//	uuid                        any [16]byte type, or pgtype.UUID
	//	boolean                     any bool type
	//	any column                  a type that implements encoding.TextUnmarshaler
	//
	// An integer type is not unmarshalled from a column of numbers, nor a byte array
	// from bytea, nor from uuid if its UnmarshalText does not accept one.
	KeyColumn string

	// KeyColumns stand in for KeyColumn. They fill the fields of a struct K, in
	// order, each as KeyColumn would.
	KeyColumns []string

	// ParseKey turns a key of one column, as PostgreSQL prints it, into any K.
	// With it, as with UnmarshalText, you promise that the loader finds a row
	// only by the K that it gives for that row.
	//
	// The text does not depend on the server's settings: dates are in ISO style,
	// times with a zone are in UTC, and bytea is \x followed by hex digits.
	ParseKey func(text string) (K, error)

	// Also lists the other tables that the value is read from. A change to one
	// of their rows drops the value of the key that it holds.
	Also []Dependent

	// InvalidateOnly leaves out the scan and the filter. Changes still drop
	// values, but the loader alone says which keys exist. Use it if the loader
	// has a value for a key with no row, such as an empty list, or if few
	// lookups are for missing keys.
	InvalidateOnly bool

	// IgnoreColumns are columns of Table that no cached value depends on. An
	// update that changes only these drops nothing. The table needs
	// REPLICA IDENTITY FULL, so that the feed can compare the old row with the new.
	IgnoreColumns []string
}

// A Dependent is a table whose rows are part of a cached value. Only the rows of
// Config.Table make a key exist.
type Dependent struct {
	Schema, Table string

	// KeyColumns hold the cache's key, in the order of its own columns.
	KeyColumns []string

	// AnyRow stands in for KeyColumns, for a table that does not hold the key.
	// Any change to it drops every value.
	AnyRow bool
}

type source[K comparable] struct {
	// hub returns the hub for one feed, and what to call when that feed is closed.
	hub     func() (_ *session.Hub, release func())
	targets []catalog.Target
	keys    *keyFormat[K]
}

// New returns a Source for the table. It does not connect; the guard or cache
// that is given the Source does, in the background.
func New[K comparable](c Config[K]) (_ guard.Source[K], err error) {
	s := new(source[K])
	if s.targets, err = c.targets(); err != nil {
		return nil, err
	}
	if s.keys, err = newKeyFormat(len(s.targets[0].Columns), c.ParseKey); err != nil {
		return nil, err
	}
	if c.Conn != nil {
		if c.DSN != "" || c.Publication != "" {
			return nil, errors.New("pgfeed: Conn is set beside DSN or Publication, want one or the other")
		}
		s.hub = func() (*session.Hub, func()) { return c.Conn.hub, func() {} }
		return s, nil
	}
	dialer, err := Database{DSN: c.DSN, Publication: c.Publication}.dialer()
	if err != nil {
		return nil, err
	}
	// A Source has no Close, so each feed takes its hub with it.
	s.hub = func() (*session.Hub, func()) {
		hub := session.NewHub(dialer, c.Publication)
		return hub, hub.Close
	}
	return s, nil
}

func (c Config[K]) targets() ([]catalog.Target, error) {
	columns, field := c.KeyColumns, "KeyColumns"
	if len(columns) == 0 {
		columns, field = []string{c.KeyColumn}, "KeyColumn"
	} else if c.KeyColumn != "" {
		return nil, errors.New("pgfeed: KeyColumn and KeyColumns are both set, want one")
	}
	targets := []catalog.Target{{Schema: c.Schema, Table: c.Table, Columns: slices.Clone(columns), Dependent: c.InvalidateOnly}}
	for _, column := range c.IgnoreColumns {
		if slices.Contains(columns, column) {
			return nil, fmt.Errorf("pgfeed: IgnoreColumns has %q, want only columns outside the key", column)
		}
		if err := checkName("IgnoreColumns", column); err != nil {
			return nil, err
		}
		targets[0].Ignored = append(targets[0].Ignored, column)
	}
	if err := checkTarget(targets[0], "", field); err != nil {
		return nil, err
	}
	for i, d := range c.Also {
		prefix := fmt.Sprintf("Also[%d].", i)
		if d.AnyRow && len(d.KeyColumns) > 0 {
			return nil, fmt.Errorf("pgfeed: %sAnyRow and KeyColumns are both set, want one", prefix)
		}
		if !d.AnyRow && len(d.KeyColumns) != len(columns) {
			return nil, fmt.Errorf("pgfeed: %sKeyColumns has %d names, want %d, as the key has, or else AnyRow", prefix, len(d.KeyColumns), len(columns))
		}
		t := catalog.Target{Schema: d.Schema, Table: d.Table, Columns: slices.Clone(d.KeyColumns), Dependent: true}
		if err := checkTarget(t, prefix, "KeyColumns"); err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func checkTarget(t catalog.Target, prefix, columnsField string) error {
	errs := []error{checkName(prefix+"Table", t.Table)}
	if t.Schema != "" {
		errs = append(errs, checkName(prefix+"Schema", t.Schema))
	}
	for _, column := range t.Columns {
		errs = append(errs, checkName(prefix+columnsField, column))
	}
	return errors.Join(errs...)
}

func (s *source[K]) Open(ctx context.Context) (guard.Feed[K], error) {
	hub, release := s.hub()
	table, err := hub.Open(ctx, session.Request{Targets: s.targets, CheckKey: s.keys.check})
	if err != nil {
		release()
		return nil, explain(err)
	}
	return &feed[K]{table: table, keys: s.keys, noKeys: s.targets[0].Dependent, release: release}, nil
}
