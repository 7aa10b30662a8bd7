package pgfeed_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestFollowing(t *testing.T) {
	onOneServer(t, []string{"max_prepared_transactions=2"}, map[string]func(*testing.T, *pgtest.Cluster){
		"every kind of change reaches both replicas": everyKindOfChange,
		"a write is read back at once":               ownWrites,
		"commits out of the order of their ids":      commitsOutOfOrder,
		"changes during the scan":                    changesDuringScans,
		"partitions":                                 partitions,
		"a partition that stops being published":     partitionLeavesItsPublication,
		"deletes of rows that were never streamed":   deletesOfUnstreamedRows,
		"changes that are not streamed":              unstreamedChanges,
		"names and keys of any shape":                oddNamesAndKeys,
		"a killed connection":                        killedConnection,
	})
}

func everyKindOfChange(t *testing.T, cluster *pgtest.Cluster) {
	for _, identity := range []string{"DEFAULT", "FULL"} {
		db := newDatabase(t, cluster, usersTable+`
			ALTER TABLE users REPLICA IDENTITY `+identity+`;
			CREATE TABLE other (id bigint PRIMARY KEY);
			ALTER PUBLICATION keys ADD TABLE other;`)
		replicas := []replica{db.replica(db.dsn(), 0), db.replica(db.dsn()+"&pool_max_conns=3", 0)}
		for _, step := range []struct {
			sql  string
			want map[int64]string
		}{
			{"INSERT INTO users VALUES (500, 'new')", map[int64]string{500: "new"}},
			{"UPDATE users SET name = 'renamed' WHERE id = 1", map[int64]string{1: "renamed"}},
			{"UPDATE users SET id = 600 WHERE id = 2", map[int64]string{2: "", 600: "user 2"}},
			{"DELETE FROM users WHERE id = 3", map[int64]string{3: ""}},
			{"DELETE FROM users WHERE id = 4; INSERT INTO users VALUES (4, 'again')", map[int64]string{4: "again"}},
			{"BEGIN; DELETE FROM users; ROLLBACK", map[int64]string{5: "user 5"}},
			{"BEGIN; SAVEPOINT s; DELETE FROM users; ROLLBACK TO s; INSERT INTO users VALUES (700, 'sub'); COMMIT", map[int64]string{700: "sub"}},
			{"INSERT INTO other VALUES (5), (800); DELETE FROM other; TRUNCATE other", map[int64]string{5: "user 5", 800: ""}},
			{"SET LOCAL synchronous_commit = off; INSERT INTO users VALUES (900, 'async')", map[int64]string{900: "async"}},
			{"ALTER TABLE users ADD COLUMN age int; UPDATE users SET name = 'wider' WHERE id = 6", map[int64]string{6: "wider"}},
		} {
			for _, r := range replicas {
				for id := range step.want {
					_, _ = r.GetOrLoad(db.ctx, id) // so that there is something to invalidate
				}
			}
			db.exec(step.sql)
			for _, r := range replicas {
				r.sync()
				for id, name := range step.want {
					r.want(id, name)
				}
			}
		}

		r, before := replicas[0], replicas[0].Stats()
		for id := range int64(1000) {
			r.want(-id, "")
		}
		if s := r.Stats(); s.Loads > before.Loads+3 || s.Guard.Saved < 997 || s.Guard.Rebuilds != 0 || s.Guard.State != guard.Trusted {
			t.Errorf("went from %+v to %+v", before, s)
		}
		for _, r := range replicas {
			r.Close()
		}
		if slots := db.count("SELECT count(*) FROM pg_replication_slots"); slots != 0 {
			t.Errorf("%d slots are left after Close", slots)
		}
	}
}

func ownWrites(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	r, lost := db.replica(db.dsn(), 0), errors.New("the reply was lost")
	write := func(id int64, sql string) {
		if err := r.Write(db.ctx, id, func(context.Context) error { db.exec(sql, id); return lost }); !errors.Is(err, lost) {
			t.Fatal(err)
		}
	}
	for id := int64(1000); id < 1100; id++ {
		r.want(id%3+1000, "")
		write(id%3+1000, "INSERT INTO users VALUES ($1, 'mine')")
		r.want(id%3+1000, "mine")
		write(id%3+1000, "DELETE FROM users WHERE id = $1")
	}
	r.sync()
}

func commitsOutOfOrder(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	r := db.replica(db.dsn(), 0)
	early := db.begin("INSERT INTO users VALUES (201, 'early')")
	r.sync() // the open transaction's log is not flushed
	db.exec("BEGIN; INSERT INTO users VALUES (202, 'prepared'); PREPARE TRANSACTION 'p'")
	db.exec("INSERT INTO users VALUES (203, 'late')")
	r.sync()
	r.want(201, "")
	r.want(202, "")
	r.want(203, "late")
	db.exec("COMMIT PREPARED 'p'")
	db.must(early.Commit(db.ctx))
	r.sync()
	r.want(201, "early")
	r.want(202, "prepared")
}

func changesDuringScans(t *testing.T, cluster *pgtest.Cluster) {
	db, seed := newDatabase(t, cluster, usersTable), testseed.Seed(t)
	writing, stop := context.WithCancel(db.ctx)
	var wg sync.WaitGroup
	for w := range 2 {
		wg.Go(func() {
			for rng := testseed.Fork(seed, w); writing.Err() == nil; {
				_, err := db.pool.Exec(db.ctx, [...]string{
					"DELETE FROM users WHERE id = $1",
					"INSERT INTO users VALUES ($1, random()) ON CONFLICT (id) DO UPDATE SET name = random()",
				}[rng.IntN(2)], rng.Int64N(200))
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	var replicas []replica
	for range 4 {
		replicas = append(replicas, db.replica(db.dsn(), 0))
		for id := range int64(400) {
			_, _ = replicas[int(id)%len(replicas)].GetOrLoad(db.ctx, id/2)
		}
	}
	stop()
	wg.Wait()
	for _, r := range replicas {
		r.sync()
		for id := range int64(200) {
			var name string
			db.must(db.pool.QueryRow(db.ctx, "SELECT coalesce(max(name), '') FROM users WHERE id = $1", id).Scan(&name))
			r.want(id, name)
		}
	}
}

func partitions(t *testing.T, cluster *pgtest.Cluster) {
	for _, viaRoot := range []bool{false, true} {
		db := newDatabase(t, cluster, fmt.Sprintf(`
			CREATE TABLE users (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
			CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (100);
			CREATE TABLE mid (name text, id bigint PRIMARY KEY);
			ALTER TABLE users ATTACH PARTITION mid FOR VALUES FROM (100) TO (200);
			CREATE TABLE high (id bigint PRIMARY KEY, name text);
			INSERT INTO high VALUES (250, 'attached');
			CREATE PUBLICATION keys FOR TABLE users WITH (publish_via_partition_root = %v);`, viaRoot))
		r := db.replica(db.dsn(), 0)
		for _, step := range []struct {
			sql, name string
			id        int64
		}{
			{"INSERT INTO users VALUES (1, 'mover')", "mover", 1},
			{"UPDATE users SET id = 150", "mover", 150},
			{"ALTER TABLE users ATTACH PARTITION high FOR VALUES FROM (200) TO (300)", "attached", 250},
			{"TRUNCATE mid", "", 150},
			{"ALTER TABLE users DETACH PARTITION high", "", 250},
		} {
			db.exec(step.sql)
			r.sync()
			r.want(step.id, step.name)
		}
	}
}

func partitionLeavesItsPublication(t *testing.T, cluster *pgtest.Cluster) {
	for _, leave := range []string{"ALTER TABLE everyone DETACH PARTITION users", "ALTER PUBLICATION keys DROP TABLE everyone"} {
		db := newDatabase(t, cluster, `
			CREATE TABLE everyone (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
			CREATE TABLE users PARTITION OF everyone DEFAULT;
			CREATE PUBLICATION keys FOR TABLE everyone;`)
		r := db.replica(db.dsn(), 0)
		db.exec(leave + "; INSERT INTO users VALUES (1, 'unpublished')")
		if err := r.Sync(db.ctx); !errors.Is(err, guard.ErrSetup) {
			t.Errorf("after %s: Sync = %v", leave, err)
		}
		r.want(1, "unpublished")
	}
}

func deletesOfUnstreamedRows(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE TABLE users (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (100);
		CREATE TABLE high (id bigint PRIMARY KEY, name text);
		INSERT INTO high VALUES (150, 'never scanned');
		CREATE PUBLICATION keys FOR TABLE users WITH (publish_via_partition_root);`)
	r := db.replica(db.dsn(), time.Hour) // so no barrier notices first
	db.exec("ALTER TABLE users ATTACH PARTITION high FOR VALUES FROM (100) TO (200); DELETE FROM users")
	db.eventually("the delete is refused and the table rescanned", func() bool { return r.Stats().Guard.Rebuilds == 1 })
}

func unstreamedChanges(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	r := db.replica(db.dsn(), 0)
	for i, around := range [][2]string{
		{"TRUNCATE users", ""},
		{"ALTER PUBLICATION keys DROP TABLE users", "ALTER PUBLICATION keys ADD TABLE users"},
		{"ALTER PUBLICATION keys SET (publish = 'update')", "ALTER PUBLICATION keys SET (publish = 'insert, update, delete, truncate')"},
		{"ALTER TABLE users RENAME TO old; CREATE TABLE users (LIKE old INCLUDING ALL)", "ALTER PUBLICATION keys ADD TABLE users"},
	} {
		id := int64(300 + i)
		db.exec(fmt.Sprintf("%s; INSERT INTO users VALUES (%d, 'quiet'); %s", around[0], id, around[1]))
		r.sync()
		r.want(id, "quiet")
		r.want(1, "")
	}
	// More keys than the filter can grow to hold.
	db.exec("INSERT INTO users SELECT n, 'bulk' FROM generate_series(1000, 100000) n")
	r.sync()
	r.want(100_000, "bulk")
}

func oddNamesAndKeys(t *testing.T, cluster *pgtest.Cluster) {
	const table = `"My Schema"."a.b""; DROP TABLE x; --"`
	db := newDatabase(t, cluster, `
		CREATE SCHEMA "My Schema";
		CREATE DOMAIN slug AS varchar;
		CREATE TABLE `+table+` ("Key's" slug, n bigint, u uuid DEFAULT gen_random_uuid());
		ALTER TABLE `+table+` REPLICA IDENTITY FULL, ALTER "Key's" SET STORAGE EXTERNAL;
		INSERT INTO `+table+` VALUES ('', 1), (NULL, -1), ('twice', 1000), ('twice', NULL);
		CREATE PUBLICATION "Pub, 'x' \" FOR ALL TABLES;`)
	type word string
	words := follow(db, pgfeed.Config[word]{KeyColumn: "Key's"})
	bytes := follow(db, pgfeed.Config[uint8]{KeyColumn: "n"})
	uuids := follow(db, pgfeed.Config[[36]byte]{KeyColumn: "u", ParseKey: func(text string) ([36]byte, error) {
		return [36]byte([]byte(text)), nil
	}})

	long := strings.Repeat("stored out of line ", 1000)
	db.exec("INSERT INTO "+table+" VALUES ($1, 2), ('Ünï\n', 3), ('', 257)", long)
	db.exec("UPDATE " + table + " SET n = 4 WHERE n = 2; DELETE FROM " + table + " WHERE n IN (1, 1000, -1)")
	db.must(errors.Join(words.Sync(db.ctx), bytes.Sync(db.ctx), uuids.Sync(db.ctx)))
	for _, key := range []word{"", "twice", word(long), "Ünï\n"} {
		if words.Absent(key) {
			t.Errorf("%.20q is denied", key)
		}
	}
	if w, b, u := words.Stats(), bytes.Stats(), uuids.Stats(); w.Keys != 4 || b.Keys != 2 || u.Keys != 4 || w.Rebuilds != 0 || bytes.Absent(4) {
		t.Errorf("%+v\n%+v\n%+v", w, b, u)
	}
}

func follow[K comparable](db *database, c pgfeed.Config[K]) *guard.Guard[K] {
	db.t.Helper()
	c.DSN, c.Publication, c.Schema, c.Table = db.dsn(), `Pub, 'x' \`, "My Schema", `a.b"; DROP TABLE x; --`
	g := newGuard(db, c, guard.Config[K]{})
	db.must(g.Ready(db.ctx))
	return g
}

// wantFreshAfterLag changes rows that r has an answer for, and checks that the
// old answers are gone once maxLag has passed.
func wantFreshAfterLag(r replica, maxLag time.Duration, disturb func()) {
	r.db.t.Helper()
	r.want(1, "user 1")
	r.want(500, "")
	disturb()
	r.db.exec("UPDATE users SET name = 'changed' WHERE id = 1; INSERT INTO users VALUES (500, 'new')")
	time.Sleep(maxLag)
	if name, ok := r.Get(1); ok {
		r.db.t.Errorf("Get served %q", name)
	}
	r.want(1, "changed")
	r.want(500, "new")
}

func wantTrustBack(r replica) {
	r.db.t.Helper()
	r.db.eventually("trust returns", func() bool { s := r.Stats().Guard; return s.Rebuilds > 0 && s.State == guard.Trusted })
	r.sync()
	r.want(500, "new")
}

const shortLag = 300 * time.Millisecond

func killedConnection(t *testing.T, cluster *pgtest.Cluster) {
	for backend, rescans := range map[string]uint64{"walsender": 1, "client backend": 0} {
		db := newDatabase(t, cluster, usersTable)
		r := db.replica(db.dsn(), shortLag)
		wantFreshAfterLag(r, shortLag, func() { db.kill(backend) })
		r.sync()
		r.wantRescans(rescans)
	}
}
