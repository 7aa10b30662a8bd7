package session

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
)

// poolInterval is the least time between two checks of the loaders' pool.
const poolInterval = 50 * time.Millisecond

// watchPool checks the pool after barriers, and so as often as leases are renewed.
// A barrier does not wait for it, or a busy pool would end the lease.
func (s *session) watchPool(pool *server.PoolWatch) error {
	var tables []*Table
	for {
		select {
		case <-s.prober.passed:
		case <-s.ctx.Done():
			return nil
		}
		if now := s.prober.currentTables(); !slices.Equal(now, tables) {
			tables = now
			pool.StartOver() // what suited the others may not suit a new table
		}
		if err := s.checkPool(pool, tables); err != nil {
			return err
		}
		if err := sleep(s.ctx, poolInterval); err != nil {
			return err
		}
		s.prober.passed.clear() // the other tables' barriers of the same renewal
	}
}

// checkPool fails each table that the loaders no longer read as they did. It
// returns an error if they read another server.
func (s *session) checkPool(pool *server.PoolWatch, tables []*Table) error {
	var names []string
	for _, t := range tables {
		names = slices.AppendSeq(names, maps.Keys(t.schemas))
	}
	for _, loaders := range pool.Ask(s.ctx, names) {
		if err := loaders.CheckServer(s.server.Facts, s.history); err != nil {
			return err
		}
		for _, t := range tables {
			if err := t.checkLoaders(loaders); err != nil {
				t.fail(err)
			}
		}
	}
	return nil
}

func (t *Table) checkLoaders(loaders *server.Loaders) error {
	for name, schema := range t.schemas {
		if now, found := loaders.Schemas[name]; found && now != schema {
			return fmt.Errorf("a connection of Pool finds table %s in another schema than before", server.Quote(name))
		}
	}
	return loaders.CheckLag(t.replicaLag)
}
