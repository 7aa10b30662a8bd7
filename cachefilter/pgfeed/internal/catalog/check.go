package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
)

// CheckColumns checks that the table and its key exist, and that role can scan them.
func (s *Shape) CheckColumns(role string) error {
	if len(s.family) == 0 {
		return server.Errorf("there is no table %s; names are exact, and a schema goes in Schema", s.name())
	}
	for _, c := range slices.Concat(s.KeyColumns, s.ignored) {
		if !c.Exists {
			return server.Errorf("table %s has no column %s; names are exact", s.Name(), server.Quote(c.Name))
		}
	}
	for _, c := range s.KeyColumns {
		switch column := server.Quote(c.Name); {
		case c.Generated:
			return server.Errorf("column %s of %s is generated, so it is not replicated; "+
				"follow the column that it is computed from, and compute the key in ParseKey or UnmarshalText", column, s.Name())
		case !c.Readable && !s.Dependent:
			return server.Errorf("role %s may not read the key; run: GRANT SELECT (%s) ON %s TO %[1]s", role, QuoteAll(s.Columns), s.Name())
		}
	}
	if s.tree()[0].RowSecurity && !s.Dependent {
		return server.Errorf("row-level security hides rows of %s from role %s; "+
			"give the feed, in DSN, a role of its own that has BYPASSRLS", s.Name(), role)
	}
	return nil
}

// CheckStream checks that the stream carries every change to a key.
func (s *Shape) CheckStream(ctx context.Context, conn *pgx.Conn) error {
	if v := s.reader.Version; s.Ignored != nil && (15_00_00 <= v && v < 15_00_06 || 16_00_00 <= v && v < 16_00_02) {
		return server.Errorf("IgnoreColumns could hide a change on this server, which streams the default of an added column " +
			"as NULL in an old row; update it to 15.6, 16.2 or later")
	}
	// Replica identities come first: publishing a table that has none makes
	// its updates and deletes fail.
	for _, r := range s.tree() {
		switch {
		case r.Kind != "r" && r.Kind != "p":
			return server.Errorf("%s is a view or a foreign table, whose changes are not replicated; follow an ordinary table", r.Name)
		case !r.KeyInIdentity && (r.Kind == "r" || s.publication.ViaRoot):
			return s.adviseIdentity(ctx, conn, r)
		case r.Derived != "":
			return server.Errorf("column %s of %s is generated from one of IgnoreColumns, and the stream may not show its changes; "+
				"add it to IgnoreColumns if no cached value depends on it, or else do not ignore what it reads", server.Quote(r.Derived), r.Name)
		}
	}
	for _, r := range s.tree() {
		if !r.Logged && r.Kind == "r" {
			return s.advisePublishing(ctx, conn, fmt.Sprintf("table %s is unlogged", r.Name), "ALTER TABLE "+r.Name+" SET LOGGED")
		}
	}
	return s.checkPublication(ctx, conn)
}

func (s *Shape) checkPublication(ctx context.Context, conn *pgx.Conn) error {
	// To alter what a publication sends could break its other subscribers, or
	// the writes to its other tables.
	const ownPublication = "; give the feed a publication of its own"
	name := server.Quote(s.reader.Publication)
	switch {
	case !s.publication.Exists:
		return s.advisePublishing(ctx, conn, "there is no publication "+name, "CREATE PUBLICATION "+name+" FOR TABLE "+s.Name())
	case !s.publication.Complete:
		return server.Errorf("publication %s omits some kinds of change"+ownPublication, name)
	}
	family, err := s.listedByServer(ctx, conn)
	if err != nil {
		return err
	}
	published := make(map[uint32]bool)
	for i, r := range family {
		if r.Depth <= 0 && i > 0 {
			r.Parent = s.family[i-1].OID
		}
		published[r.OID] = r.Listed || r.Partition && published[r.Parent]
		switch {
		case r.Excepted:
			return server.Errorf("publication %s makes an exception of %s"+ownPublication, name, r.Name)
		case r.Filtered:
			return server.Errorf("publication %s has a row filter on %s, or a column list without the key"+ownPublication, name, r.Name)
		case r.Depth < 0 && r.Listed && s.publication.ViaRoot:
			return server.Errorf("table %s is a partition that publication %s does not publish under its own name; "+
				"follow its root, or publish it without publish_via_partition_root", s.Name(), name)
		case r.Kind == "r" && !published[r.OID]:
			missing := r.Name
			if r.Partition {
				missing = s.Name() // with all partitions to come
			}
			return s.advisePublishing(ctx, conn, fmt.Sprintf("publication %s lacks table %s", name, r.Name),
				"ALTER PUBLICATION "+name+" ADD TABLE ONLY "+missing)
		}
	}
	return nil
}

// listedByServer returns the family. A version that is newer than familyQuery may have
// other ways to leave a table out, so there the server says what is listed. Its view
// is not used on every version because it waits for a lock on each published table.
func (s *Shape) listedByServer(ctx context.Context, conn *pgx.Conn) ([]relation, error) {
	const firstUnknownVersion = 19_00_00
	if s.reader.Version < firstUnknownVersion {
		return s.family, nil
	}
	var names []string
	err := conn.QueryRow(ctx, "SELECT ARRAY(SELECT format('%I.%I', schemaname, tablename) FROM pg_publication_tables WHERE pubname = $1)",
		s.reader.Publication).Scan(&names)
	family := slices.Clone(s.family)
	for i, r := range family {
		family[i].Listed = slices.Contains(names, r.Name)
	}
	return family, err
}

// From version 18, updates of a published table fail if its replica identity
// has a generated column that is not published.
const generatedInIdentityQuery = `
	SELECT EXISTS (
		SELECT FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
		WHERE c.oid = ANY ($1) AND a.attgenerated <> '' AND NOT a.attisdropped AND (c.relreplident = 'f' OR EXISTS (
			SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey::int2[])
			AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident))))`

func (s *Shape) advisePublishing(ctx context.Context, conn *pgx.Conn, problem, statement string) error {
	var generated bool
	if err := conn.QueryRow(ctx, generatedInIdentityQuery, s.Relations()).Scan(&generated); err != nil {
		return err
	}
	if generated && s.reader.Version >= 18_00_00 {
		return server.Errorf("%s, and the replica identity of %s has a generated column; "+
			"first give it one without, or its updates will fail once it is published", problem, s.Name())
	}
	return server.Errorf("%s; run: %s", problem, statement)
}

// identityFacts decide which replica identity is safe for a table.
type identityFacts struct {
	Current     []string // the columns of its replica identity, or else of its primary key
	Generated   bool     // it has such a column
	ColumnLists bool     // some publication has one for it, or for an ancestor
	Listed      bool     // all of those have the key
	Indexable   bool     // the key is NOT NULL, and cannot outgrow an index entry
	IndexName   string
}

const identityQuery = `
	key AS (SELECT * FROM pg_attribute WHERE attrelid = $1 AND attname = ANY ($2::name[])),
	lists AS (SELECT * FROM pg_publication_rel WHERE prattrs IS NOT NULL AND prrelid = ANY ($3))
	SELECT ARRAY(SELECT attname::text FROM (SELECT * FROM pg_index WHERE indrelid = $1 AND (indisreplident OR indisprimary) AND indimmediate
	                                        ORDER BY indisreplident DESC LIMIT 1) AS i
	             JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) ORDER BY attnum),
	       EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attgenerated <> '' AND NOT attisdropped),
	       EXISTS (SELECT FROM lists),
	       NOT EXISTS (SELECT FROM lists JOIN pg_attribute ON attrelid = prrelid AND attname = ANY ($2) WHERE attnum <> ALL (prattrs::int2[])),
	       true = ALL (SELECT attnotnull AND (attlen > 0 OR EXISTS (SELECT FROM pg_index WHERE indrelid = $1 AND indisunique AND indpred IS NULL
	                                                                AND attnum = ANY (indkey::int2[]))) FROM key),
	       'identity_' || left(md5(concat($1::regclass, $2)), 12)`

func (s *Shape) adviseIdentity(ctx context.Context, conn *pgx.Conn, r relation) error {
	var family []uint32
	for _, member := range s.family {
		family = append(family, member.OID)
	}
	var f identityFacts
	rows, _ := conn.Query(ctx, s.reader.with()+identityQuery, r.OID, s.Columns, family)
	if err := collectOne(&f)(rows); err != nil {
		return err
	}
	const fullDangers = "REPLICA IDENTITY FULL logs the whole old row with each update and delete, and makes both fail " +
		"once a publication has a column list for the table or, from version 18, the table has a generated column that is not published"
	problem := fmt.Sprintf("the replica identity of %s lacks %s, so a delete would not name its key", r.Name, QuoteAll(s.Columns))
	if s.Ignored != nil {
		problem = "IgnoreColumns needs the old row of each update of " + r.Name
	} else if len(s.Columns) == 0 {
		problem = "table " + r.Name + " has no replica identity, which a published table needs for updates and deletes"
	}
	columns := slices.Concat(slices.DeleteFunc(slices.Clone(s.Columns), func(c string) bool { return slices.Contains(f.Current, c) }), f.Current)
	switch {
	case !f.ColumnLists && (!f.Generated || s.reader.Version < 18_00_00):
		return server.Errorf("%s; note that "+fullDangers+"; run: ALTER TABLE %s REPLICA IDENTITY FULL", problem, r.Name)
	case s.Ignored != nil:
		return server.Errorf("%s, and so REPLICA IDENTITY FULL, which this table cannot take: "+fullDangers, problem)
	case len(f.Current) > 0 && len(columns) > len(f.Current) && f.Listed && f.Indexable && r.Kind == "r":
		return server.Errorf("%s; note that updates and deletes will fail if this index is dropped before ALTER TABLE %[3]s REPLICA IDENTITY DEFAULT"+
			"; run: CREATE UNIQUE INDEX CONCURRENTLY %[2]s ON %[3]s (%[4]s); ALTER TABLE %[3]s REPLICA IDENTITY USING INDEX %[2]s",
			problem, f.IndexName, r.Name, QuoteAll(columns))
	}
	return server.Errorf("%s; it needs REPLICA IDENTITY USING INDEX, with a unique index on NOT NULL columns that include the key "+
		"and are in every publication's column list, since REPLICA IDENTITY FULL would make its updates fail", problem)
}

// QuoteAll returns names as a list of SQL identifiers.
func QuoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = server.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
