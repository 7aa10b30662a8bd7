package pgfeed

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// withTree lists the table $1 and all that hold its rows: partitions, and
// tables that inherit from it. It takes no lock on them.
const withTree = `
	WITH RECURSIVE tree (oid, parent, depth, link) AS (
		SELECT to_regclass($1)::oid, 0::oid, 0, ''
		UNION ALL
		SELECT i.inhrelid, i.inhparent, depth + 1, i.xmin::text FROM pg_inherits i JOIN tree ON i.inhparent = tree.oid
	)`

// A member is one table of the tree.
type member struct {
	OID, Parent                 uint32
	Name                        string // quoted
	Ordinary, Partitioned       bool
	Logged, Partition           bool
	Published, Filtered, HasKey bool // in the publication
	KeyInIdentity               bool
}

// checkTree checks that the publication carries every change to a key, and
// returns the ids of the tables that such changes can name.
func checkTree(ctx context.Context, conn *pgx.Conn, t target) (map[uint32]bool, error) {
	// to_jsonb reads columns that older servers lack.
	rows, _ := conn.Query(ctx, withTree+`
		SELECT c.oid, tree.parent, c.oid::regclass::text, c.relkind = 'r', c.relkind = 'p',
		       c.relpersistence = 'p', c.relispartition,
		       p.pubname IS NOT NULL, to_jsonb(p)->>'rowfilter' IS NOT NULL, coalesce(to_jsonb(p)->'attnames' ? a.attname, true),
		       c.relreplident = 'f' OR EXISTS (
		           SELECT FROM pg_index i
		           WHERE i.indrelid = c.oid AND i.indimmediate AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
		             AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident))
		FROM tree
		JOIN pg_class c ON c.oid = tree.oid
		JOIN pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = $2
		LEFT JOIN pg_publication_tables p ON (p.pubname, p.schemaname, p.tablename) = ($3, n.nspname, c.relname)
		ORDER BY depth`, t.table, t.column, t.publication)
	members, err := pgx.CollectRows(rows, pgx.RowToStructByPos[member])
	if err != nil {
		return nil, err
	}
	published := make(map[uint32]bool)
	for _, m := range members {
		// A partition's changes may be published under an ancestor's name.
		published[m.OID] = m.Published || m.Partition && published[m.Parent]
		if err := m.check(t, published[m.OID]); err != nil {
			return nil, err
		}
	}
	return published, nil
}

func (m member) check(t target, published bool) error {
	publication := quote(t.publication)
	switch {
	case !m.Ordinary && !m.Partitioned:
		return setupError("%s is a view or a foreign table, whose changes are not replicated; follow an ordinary table", m.Name)
	case m.Partitioned && !m.Published:
		return nil // its partitions answer for themselves
	case !m.Logged:
		return setupError("table %s is unlogged; run: ALTER TABLE %[1]s SET LOGGED", m.Name)
	case !published && m.Partition && m.Parent == 0:
		return setupError("table %s is a partition that publication %s does not publish under its own name; "+
			"follow its root, or publish it without publish_via_partition_root", m.Name, publication)
	case !published:
		return setupError("publication %s lacks table %s; run: ALTER PUBLICATION %[1]s ADD TABLE %[2]s", publication, m.Name)
	case m.Filtered || !m.HasKey:
		return setupError("publication %s has a row filter on %s, or a column list without the key; "+
			"run: ALTER PUBLICATION %[1]s DROP TABLE %[2]s; ALTER PUBLICATION %[1]s ADD TABLE %[2]s", publication, m.Name)
	case !m.KeyInIdentity:
		return setupError("the replica identity of %s lacks column %s, so a delete would not name its key; "+
			"run: ALTER TABLE %[1]s REPLICA IDENTITY FULL", m.Name, quote(t.column))
	}
	return nil
}

// catalogQuery returns a query for a digest of all that the checks relied on.
// It includes the versions of catalog rows, so a change that was undone shows.
func catalogQuery(s server) string {
	schemas := "NULL"
	if s.version >= 15_00_00 {
		schemas = `(SELECT array_agg(oid ORDER BY oid) FROM pg_publication_namespace WHERE pnpubid = p.oid)`
	}
	// Ancestors count too, since a partition can be published through them.
	return withTree + `, ancestors (oid, link) AS (
			SELECT inhparent, xmin::text FROM pg_inherits WHERE inhrelid = to_regclass($1)
			UNION ALL
			SELECT i.inhparent, i.xmin::text FROM pg_inherits i JOIN ancestors ON i.inhrelid = ancestors.oid
		)
		SELECT md5(concat_ws(';', current_setting('synchronous_standby_names'), string_agg(concat_ws(',',
		           c.oid, family.link, c.relnamespace, c.relfilenode, c.relreplident, row_security_active(c.oid),
		           a.attnum, a.xmin, p.xmin, ` + schemas + `,
		           (SELECT oid FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = p.oid)
		       ), ';' ORDER BY c.oid, family.link)))
		FROM (SELECT oid, link FROM tree UNION ALL SELECT oid, link FROM ancestors) AS family
		JOIN pg_class c ON c.oid = family.oid
		LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = $2
		JOIN pg_publication p ON p.pubname = $3`
}
