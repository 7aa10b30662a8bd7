package catalog

import "slices"

// A Watch is one cheap query for all the tables of a stream. Its result changes
// whenever one of their shapes may have, and seldom otherwise.
type Watch struct {
	relations, parents, partitions, records, types, schemas []uint32
	unqualified                                             []string
}

// Add extends the watch to a shape.
func (w *Watch) Add(s *Shape) {
	for _, r := range s.family {
		w.relations, w.schemas = append(w.relations, r.OID), append(w.schemas, r.Schema)
		if r.Partition {
			w.parents = append(w.parents, r.OID)
		}
		if r.Depth > 0 && s.publication.ViaRoot {
			w.partitions = append(w.partitions, r.OID)
		}
	}
	w.records, w.types = append(w.records, s.contents.Records...), append(w.types, s.contents.Types...)
	if s.path != "" {
		w.unqualified = append(w.unqualified, s.Table)
	}
	slices.Sort(w.schemas)
	w.schemas = slices.Compact(w.schemas)
}

// Args returns the arguments for the Digest expression.
func (w *Watch) Args() []any {
	return []any{w.relations, w.parents, w.partitions, w.records, w.types, w.schemas, w.unqualified}
}

// Digest returns an SQL expression, of type bigint, that takes a Watch's Args as $1 to $7.
// It hashes the versions of the catalog rows that shapes are read from.
func (r Reader) Digest() string {
	return `hash_array_extended(ARRAY(` + r.with() + `unused AS (SELECT)
		SELECT unnest(ARRAY[xmin, xmax]) FROM pg_class WHERE oid = ANY ($1::oid[])
		UNION ALL SELECT unnest(ARRAY[xmin, xmax]) FROM pg_inherits WHERE inhparent = ANY ($1)
		UNION ALL SELECT unnest(ARRAY[xmin, xmax]) FROM pg_inherits WHERE inhrelid = ANY ($2::oid[])
		UNION ALL SELECT xmin FROM pg_index WHERE indrelid = ANY ($3::oid[])
		UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ($4::oid[]) AND attnum > 0
		UNION ALL SELECT xmin FROM pg_policy WHERE polrelid = ANY ($4)
		UNION ALL SELECT xmin FROM pg_type WHERE oid = ANY ($5::oid[])
		UNION ALL SELECT unnest(ARRAY[xmin, xmax]) FROM pg_enum WHERE enumtypid = ANY ($5)
		UNION ALL SELECT xmin FROM pg_namespace WHERE oid = ANY ($6::oid[])
		UNION ALL SELECT unnest(ARRAY[c.xmin, (SELECT xmin FROM pg_namespace WHERE oid = relnamespace)]) FROM pg_class c WHERE relname = ANY ($7::name[])
		UNION ALL SELECT unnest(ARRAY[xmin, xmax]) FROM pg_publication
		UNION ALL SELECT unnest(ARRAY[xmin, xmax]) FROM pg_publication_rel WHERE prrelid = ANY ($1)
		UNION ALL SELECT unnest(ARRAY[xmin, xmax]) FROM pg_publication_namespace WHERE pnnspid = ANY ($6)
	), hash_array_extended(ARRAY(
		SELECT oid FROM unnest($4) AS oid WHERE row_security_active(oid)
	), 0))`
}
