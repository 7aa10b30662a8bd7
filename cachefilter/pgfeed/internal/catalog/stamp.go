package catalog

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A Stamp is the version of a catalog row, as "xmin,xmax". It changes as soon as
// a transaction starts to replace or delete the row.
type Stamp string

// Stamps returns those of the rows that steer the stream: they decide whether it
// carries the table's changes, and how it spells their keys.
//
// The stream obeys a change to such a row from the moment that its commit is
// logged. That is too late for what an open transaction has already written,
// and it can be long before a scan sees the change.
func (s *Shape) Stamps() []Stamp {
	stamps := []Stamp{s.publication.Stamp}
	for _, r := range s.family {
		stamps = append(stamps, r.Stamps...)
	}
	if s.keyHasUserType() {
		stamps = append(stamps, s.contents.Labels...)
	}
	return stamps
}

// Moves returns those of the Stamps whose change a running stream may never obey. When a
// partitioned table enters a published schema, the stream goes on passing over its partitions.
func (s *Shape) Moves() (stamps []Stamp) {
	for _, r := range s.family {
		if r.Moved != "" {
			stamps = append(stamps, r.Moved)
		}
	}
	return stamps
}

// AllStamps returns the Stamps that any table of the database may have now.
func (r Reader) AllStamps(ctx context.Context, conn *pgx.Conn) (stamps []Stamp, err error) {
	err = conn.QueryRow(ctx, r.with()+`steering AS (
		SELECT xmin, xmax FROM pg_publication
		UNION ALL SELECT xmin, xmax FROM pg_publication_rel
		UNION ALL SELECT xmin, xmax FROM pg_publication_namespace
		UNION ALL SELECT xmin, xmax FROM pg_inherits
		UNION ALL SELECT xmin, xmax FROM pg_enum
		UNION ALL SELECT t.xmin, t.xmax FROM pg_type t JOIN pg_class c ON t.oid = reltype WHERE relkind = 'p'
	) SELECT ARRAY(SELECT DISTINCT concat(xmin, ',', xmax) FROM steering)`).Scan(&stamps)
	return stamps, err
}
