package catalog

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

// An older server plays a newer one. Its view of what is published is shadowed by
// one that leaves out a table, for a reason that the catalog does not show.
func TestANewerServerSaysWhatIsPublished(t *testing.T) {
	ctx := t.Context()
	conn, err := pgx.Connect(ctx, pgtest.DSN(pgtest.New(t).Addr, "postgres", "postgres")+"&search_path=public,pg_catalog")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx) //nolint:errcheck // the server is about to stop
	if conn.PgConn().ParameterStatus("server_version") < "15" {
		t.Skip("needs PostgreSQL 15")
	}
	if _, err := conn.Exec(ctx, `
		CREATE TABLE kept (k int PRIMARY KEY) PARTITION BY LIST (k); CREATE TABLE part PARTITION OF kept DEFAULT;
		CREATE TABLE omitted (k int PRIMARY KEY); CREATE PUBLICATION p FOR ALL TABLES;
		CREATE VIEW pg_publication_tables AS SELECT * FROM pg_catalog.pg_publication_tables WHERE tablename <> 'omitted'`); err != nil {
		t.Fatal(err)
	}
	for table, want := range map[string]error{"kept": nil, "omitted": guard.ErrSetup} {
		shape, err := Reader{Publication: "p", Version: 19_00_00}.Describe(ctx, conn, Target{Schema: "public", Table: table, Columns: []string{"k"}})
		if err == nil {
			err = shape.CheckStream(ctx, conn)
		}
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", table, err, want)
		}
	}
}
