// Package catalog reads what the stream does not tell: how tables are built and
// published, whether they can be followed, and whether that has changed.
//
// None of its queries locks a user's table.
package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
)

// A Target is a table, and its columns that hold a cache's key.
type Target struct {
	Schema, Table string
	Columns       []string // none if any of its rows may be part of any value
	Ignored       []string // columns whose updates change no value
	Dependent     bool     // its rows are part of a value, and do not make a key exist

	path string // the loaders', if it found Schema
}

// Locate gives a target with no schema the one in which the loaders find it.
func (t Target) Locate(ctx context.Context, conn *pgx.Conn, loaders *server.Loaders) (Target, error) {
	if t.Schema != "" {
		return t, nil
	}
	t.path = loaders.Path
	err := conn.QueryRow(ctx, "SELECT nspname::text FROM pg_namespace WHERE oid = $1", loaders.Schemas[t.Table]).Scan(&t.Schema)
	if errors.Is(err, pgx.ErrNoRows) {
		err = server.Errorf("there is no table %s in the loaders' search path; names are exact, and a schema goes in Schema", server.Quote(t.Table))
	}
	return t, err
}

func (t Target) name() string { return pgx.Identifier{t.Schema, t.Table}.Sanitize() }

// A Reader describes the tables of one publication.
type Reader struct {
	Publication string
	Version     int // the server's
}

// with starts a query. On version 14 it stands in for what 15 added.
func (r Reader) with() string {
	if r.Version >= 15_00_00 {
		return "WITH RECURSIVE "
	}
	return `WITH RECURSIVE
		pg_publication_namespace (pnpubid, pnnspid, xmin, xmax) AS NOT MATERIALIZED (SELECT 0::oid, 0::oid, '0'::xid, '0'::xid WHERE false),
		pg_publication_rel AS NOT MATERIALIZED (SELECT *, xmin, xmax, NULL AS prqual, NULL::int2vector AS prattrs FROM pg_catalog.pg_publication_rel), `
}

// A Shape is a target as the catalog had it at one time.
//
// It holds the versions (xmin) of catalog rows, so a change shows even after it
// was undone. For the rows that steer the stream it holds xmax too: see [Shape.Stamps].
type Shape struct {
	Target
	KeyColumns []Column

	reader      Reader
	ignored     []Column
	family      []relation // ancestors first; empty if there is no such table
	publication publication
	contents    contents
	rivals      string
}

// A relation is the table, one that holds its rows, or one that it is a partition of.
type relation struct {
	OID, Parent, Schema uint32
	Depth               int    // 0 for the table, below 0 for an ancestor
	Name                string // qualified and quoted
	Kind                string
	Logged, Partition   bool
	Listed              bool   // in the publication, without regard to its ancestors
	Excepted            bool   // from a publication of all tables
	Filtered            bool   // by rows, or by a column list without the key
	KeyInIdentity       bool   // and the whole row, if columns are ignored
	Derived             string // a generated column that is not ignored, and reads one that is
	RowSecurity         bool
	Stamps              []Stamp // of the rows that list it, link it to the table, or give its partitions a schema
	Moved               Stamp   // of its row type, if it is partitioned and its schema is published
	Version             string
	Storage             uint32 // changes when it is truncated or rewritten
}

// A partition whose DETACH CONCURRENTLY was cancelled is not read, so it is not followed either.
const familyQuery = `
	tree (oid, parent, depth, link) AS (
		SELECT to_regclass($1)::oid, 0::oid, 0, NULL
		UNION ALL
		SELECT inhrelid, inhparent, depth + 1, concat(i.xmin, ',', i.xmax) FROM pg_inherits i JOIN tree ON inhparent = tree.oid WHERE NOT inhdetachpending
	), ancestors (oid, depth, link) AS (
		SELECT to_regclass($1)::oid, 0, NULL
		UNION ALL
		SELECT inhparent, depth - 1, concat(i.xmin, ',', i.xmax) FROM pg_inherits i JOIN ancestors ON inhrelid = ancestors.oid
		WHERE NOT inhdetachpending AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid)
	)
	SELECT c.oid, family.parent, n.oid, family.depth, format('%I.%I', n.nspname, c.relname), c.relkind::text,
	       c.relpersistence = 'p', c.relispartition,
	       coalesce(p.puballtables OR r.prrelid IS NOT NULL OR s.pnnspid IS NOT NULL, false),
	       coalesce(p.puballtables AND r.prrelid IS NOT NULL, false),
	       r.prqual IS NOT NULL OR coalesce(NOT key.columns <@ r.prattrs::int2[], false),
	       c.relreplident = 'f' OR $4::name[] IS NULL AND coalesce(key.columns <@ (i.indkey::int2[])[0:i.indnkeyatts - 1], false),
	       (SELECT coalesce(min(g.attname::text), '') FROM pg_attribute g
	        JOIN pg_attrdef ON (adrelid, adnum) = (g.attrelid, g.attnum)
	        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = ANY ($4)
	        WHERE g.attrelid = c.oid AND g.attgenerated <> '' AND g.attname <> ALL ($4) AND adbin::text ~ format(':varattno %s ', a.attnum)),
	       row_security_active(c.oid),
	       array_remove(ARRAY[family.link, r.xmin::text || ',' || r.xmax::text, s.xmin::text || ',' || s.xmax::text,
	                          CASE c.relkind WHEN 'p' THEN concat(t.xmin, ',', t.xmax) END], NULL),
	       CASE WHEN c.relkind = 'p' AND s.pnnspid IS NOT NULL THEN concat(t.xmin, ',', t.xmax) ELSE '' END,
	       concat_ws(',', t.xmin,
	           -- Under its root's name, the stream does not show a partition's replica identity.
	           CASE WHEN p.pubviaroot AND family.depth > 0 THEN concat(c.xmin, ',', i.xmin) END),
	       c.relfilenode
	FROM (SELECT * FROM tree UNION ALL SELECT oid, 0, depth, link FROM ancestors WHERE depth < 0) AS family
	JOIN pg_class c ON c.oid = family.oid
	JOIN pg_namespace n ON n.oid = c.relnamespace
	-- The row type is rewritten when the table changes its name or schema.
	LEFT JOIN pg_type t ON t.oid = c.reltype
	CROSS JOIN LATERAL (SELECT coalesce(array_agg(attnum), '{}') AS columns FROM pg_attribute WHERE attrelid = c.oid AND attname = ANY ($2::name[])) AS key
	LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
	                    AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident)
	LEFT JOIN pg_publication p ON p.pubname = $3
	LEFT JOIN pg_publication_rel r ON (r.prpubid, r.prrelid) = (p.oid, c.oid)
	LEFT JOIN pg_publication_namespace s ON (s.pnpubid, s.pnnspid) = (p.oid, n.oid)
	ORDER BY family.depth, c.oid, family.parent`

// A Column holds a key, or a part of one.
type Column struct {
	Name          string
	Exists        bool
	Type          string // as people write it
	BaseType      string // under any domain; "enum" for all enums
	BuiltIn       bool
	Deterministic bool // its collation
	Folded        bool // an index is on its lower or upper case
	Generated     bool
	Readable      bool
	Version       string
}

const columnsQuery = `
	SELECT name, a.attnum IS NOT NULL, coalesce(format_type(a.atttypid, a.atttypmod), ''),
	       CASE WHEN base.typtype = 'e' THEN 'enum' ELSE coalesce(base.typname, '') END, coalesce(a.atttypid < ` + firstUserOID + `, true),
	       coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation), true),
	       -- pg_get_expr would lock the table, so this reads the stored expression.
	       EXISTS (SELECT FROM pg_index, pg_proc f WHERE indrelid = a.attrelid AND f.proname IN ('lower', 'upper', 'casefold')
	               AND indexprs::text ~ format(':funcid %s [^}]*:varattno %s ', f.oid, a.attnum)),
	       coalesce(a.attgenerated <> '', false), coalesce(has_column_privilege(a.attrelid, a.attnum, 'select'), false),
	       concat(a.attnum, ',', a.xmin)
	FROM unnest($2::text[]) WITH ORDINALITY AS key (name, position)
	LEFT JOIN pg_attribute a ON a.attrelid = to_regclass($1) AND a.attname = name::name AND a.attnum > 0
	LEFT JOIN LATERAL (
		WITH RECURSIVE domains AS (
			SELECT typname, typtype, typbasetype FROM pg_type WHERE oid = a.atttypid
			UNION ALL SELECT t.typname, t.typtype, t.typbasetype FROM pg_type t JOIN domains d ON t.oid = d.typbasetype
		) SELECT * FROM domains WHERE typbasetype = 0
	) AS base ON true
	ORDER BY position`

const firstUserOID = "16384"

type publication struct {
	Exists, Complete, ViaRoot bool
	OID                       uint32
	Stamp                     Stamp
}

const publicationQuery = `
	SELECT true, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot, oid, concat(xmin, ',', xmax)
	FROM pg_publication WHERE pubname = $1
	UNION ALL SELECT false, false, false, 0, '' ORDER BY 1 DESC LIMIT 1`

// contents is all that decides how a stored row reads: its columns, their
// types at any depth, and the policies that hide it.
type contents struct {
	Types, Records []uint32 // the user's types, and the relations that hold fields
	Labels         []Stamp  // of the enums among them
	Version        string
}

const contentsQuery = `
	WITH RECURSIVE types (oid) AS (
		SELECT reltype FROM pg_class WHERE oid = to_regclass($1)
		UNION
		SELECT part FROM types JOIN pg_type t USING (oid), LATERAL (
			VALUES (t.typelem), (t.typbasetype)
			UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
			UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
		) AS parts (part) WHERE part >= ` + firstUserOID + `
	)
	SELECT array_agg(oid ORDER BY oid), array_agg(t.typrelid ORDER BY oid) FILTER (WHERE t.typrelid <> 0),
	       ARRAY(SELECT concat(xmin, ',', xmax) FROM pg_enum WHERE enumtypid IN (TABLE types) ORDER BY oid),
	       coalesce(md5(string_agg(concat_ws(';', oid, t.xmin,
	           (SELECT xmin FROM pg_namespace WHERE oid = t.typnamespace),
	           (SELECT (relrowsecurity, relforcerowsecurity) FROM pg_class WHERE oid = t.typrelid),
	           ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum),
	           ARRAY(SELECT xmin FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid),
	           ARRAY(SELECT xmin FROM pg_policy WHERE polrelid = t.typrelid ORDER BY oid)
	       ), ' ' ORDER BY oid)), '')
	FROM types JOIN pg_type t USING (oid)`

// Rivals are other tables of the same name, in schemas that the loaders may search.
// If one comes, or the rights to its schema change, they must be asked again.
const rivalsQuery = `
	SELECT ARRAY(SELECT (c.oid, n.xmin)::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	             WHERE relname = $1 AND nspname <> $2 AND strpos(lower($3), lower(nspname)) > 0 ORDER BY c.oid)::text`

// Describe reads the shape of a target, which need not exist.
func (r Reader) Describe(ctx context.Context, conn *pgx.Conn, t Target) (*Shape, error) {
	s := &Shape{Target: t, reader: r}
	var batch pgx.Batch
	batch.Queue(r.with()+familyQuery, t.name(), t.Columns, r.Publication, t.Ignored).Query(collect(&s.family))
	batch.Queue(columnsQuery, t.name(), t.Columns).Query(collect(&s.KeyColumns))
	batch.Queue(columnsQuery, t.name(), t.Ignored).Query(collect(&s.ignored))
	batch.Queue(publicationQuery, r.Publication).Query(collectOne(&s.publication))
	batch.Queue(contentsQuery, t.name()).Query(collectOne(&s.contents))
	batch.Queue(rivalsQuery, t.Table, t.Schema, t.path).QueryRow(func(row pgx.Row) error { return row.Scan(&s.rivals) })
	return s, conn.SendBatch(ctx, &batch).Close()
}

func collect[T any](into *[]T) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	}
}

func collectOne[T any](into *T) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[T])
		return err
	}
}

// tree returns the table, followed by those that hold its rows.
func (s *Shape) tree() []relation {
	return s.family[max(slices.IndexFunc(s.family, func(r relation) bool { return r.Depth == 0 }), 0):]
}

// Name returns the table's qualified and quoted name.
func (s *Shape) Name() string { return s.tree()[0].Name }

// Relations returns the ids that a change to the table can name.
func (s *Shape) Relations() (ids []uint32) {
	for _, r := range s.tree() {
		ids = append(ids, r.OID)
	}
	return ids
}

// Ancestors returns the tables that this one is a partition of.
func (s *Shape) Ancestors() (ids []uint32) {
	for _, r := range s.family[:len(s.family)-len(s.tree())] {
		ids = append(ids, r.OID)
	}
	return ids
}

// Estimate returns about how many rows the table has, from the statistics.
func (s *Shape) Estimate(ctx context.Context, conn *pgx.Conn) (rows int, err error) {
	err = conn.QueryRow(ctx, `
		SELECT coalesce(sum(greatest(reltuples::int8, pg_stat_get_live_tuples(oid))), 0)::int8
		FROM pg_class WHERE oid = ANY ($1) AND relkind = 'r'`, s.Relations()).Scan(&rows)
	return rows, err
}
