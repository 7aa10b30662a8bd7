package session

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHub(t *testing.T) (*Hub, *pgtest.Cluster) {
	t.Helper()
	cluster := pgtest.New(t)
	must(t, cluster.Exec("CREATE TABLE early (k int PRIMARY KEY); CREATE TABLE late (k int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE early"))
	dialer, err := server.NewDialer(nil, pgtest.DSN(cluster.Addr, "postgres", "postgres"))
	must(t, err)
	hub := NewHub(dialer, "p")
	t.Cleanup(hub.Close)
	return hub, cluster
}

func open(t *testing.T, hub *Hub, name string) (*Table, error) {
	table, err := hub.Open(t.Context(), Request{
		Targets:  []catalog.Target{{Table: name, Columns: []string{"k"}, Dependent: true}},
		CheckKey: func(_, _ *catalog.Shape, _ server.Facts) error { return nil },
	})
	if err == nil {
		t.Cleanup(table.Close)
	}
	return table, err
}

// On a coarse clock, a mark, a commit and a barrier can all have one time.
func TestABarrierUsesNoMarkFromItsOwnTick(t *testing.T) {
	fine := elapsed
	t.Cleanup(func() { elapsed = fine })
	elapsed = func() time.Duration { return fine().Truncate(200 * time.Millisecond) }
	hub, cluster := newHub(t)
	table, err := open(t, hub, "early")
	must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var applied atomic.Int32
	go table.Follow(ctx, func(*wal.Transaction) error { applied.Add(1); return nil }) //nolint:errcheck // Barrier has its error
	for commits := range int32(4) {
		if must(t, table.Barrier(ctx, epoch.Add(elapsed()))); applied.Load() != commits {
			t.Fatalf("a barrier passed with %d of %d commits applied", applied.Load(), commits)
		}
		must(t, cluster.Exec("SET synchronous_commit = off; INSERT INTO early SELECT count(*) FROM early"))
	}
}

func TestAnOldMinorVersionTakesANewSlotForANewTable(t *testing.T) {
	hub, cluster := newHub(t)
	_, err := open(t, hub, "early")
	must(t, err)
	first := hub.latest()
	first.server.Version = 15_00_12
	_, err = open(t, hub, "early")
	must(t, err)

	must(t, cluster.Exec("ALTER PUBLICATION p ADD TABLE late"))
	_, err = open(t, hub, "late")
	if must(t, err); hub.latest() == first {
		t.Error("the slot is the same")
	}
}

func TestANewlyPublishedTableLeavesTheSlotAsItIs(t *testing.T) {
	hub, cluster := newHub(t)
	_, err := open(t, hub, "early")
	must(t, err)
	first := hub.latest()
	if first.server.MissesLatePublishing() {
		t.Skip("this minor version needs a new slot")
	}
	must(t, cluster.Exec("ALTER PUBLICATION p ADD TABLE late"))
	_, err = open(t, hub, "late")
	if must(t, err); hub.latest() != first {
		t.Fatal("every table is rescanned for one that was published")
	}
}
