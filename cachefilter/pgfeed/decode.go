package pgfeed

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// maxTransactionKeys bounds the memory for one transaction. A larger one is
// handled by a new scan.
const maxTransactionKeys = 1 << 21

var (
	errTruncated = errors.New("pgfeed: the table was truncated")
	errTooLarge  = fmt.Errorf("pgfeed: a transaction changed more than %d rows", maxTransactionKeys)
	errNoKey     = errors.New("pgfeed: a change does not name its key")
)

// A decoder gathers the keys of one transaction from pgoutput's messages.
type decoder[K comparable] struct {
	keys   keyCodec[K]
	column string
	tables map[uint32]bool
	keyAt  map[uint32]int // the key's position in each of our tables seen so far

	xid    uint32
	change guard.Change[K]
}

func (d *decoder[K]) size() int {
	return len(d.change.Inserted) + len(d.change.Updated) + len(d.change.Deleted)
}

func (d *decoder[K]) decode(message pglogrepl.Message) error {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		d.xid = m.Xid
	case *pglogrepl.RelationMessage:
		return d.relation(m)
	case *pglogrepl.InsertMessage:
		return d.record(&d.change.Inserted, m.RelationID, m.Tuple)
	case *pglogrepl.DeleteMessage:
		return d.record(&d.change.Deleted, m.RelationID, m.OldTuple)
	case *pglogrepl.UpdateMessage:
		return d.update(m)
	case *pglogrepl.TruncateMessage:
		if slices.ContainsFunc(m.RelationIDs, d.ours) {
			return errTruncated
		}
	}
	return nil
}

func (d *decoder[K]) ours(table uint32) bool {
	_, ok := d.tables[table]
	return ok
}

func (d *decoder[K]) relation(m *pglogrepl.RelationMessage) error {
	if !d.ours(m.RelationID) {
		return nil
	}
	const inIdentity = 1
	at := slices.IndexFunc(m.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == d.column })
	if at < 0 || m.Columns[at].Flags&inIdentity == 0 {
		return errNoKey
	}
	d.keyAt[m.RelationID] = at
	return nil
}

func (d *decoder[K]) update(m *pglogrepl.UpdateMessage) error {
	// The old row comes only if the key may have changed, or is stored out of line.
	if m.OldTuple == nil {
		return d.record(&d.change.Updated, m.RelationID, m.NewTuple)
	}
	before, after := d.cell(m.RelationID, m.OldTuple), d.cell(m.RelationID, m.NewTuple)
	if before != nil && after != nil && (after.DataType == pglogrepl.TupleDataTypeToast ||
		after.DataType == before.DataType && slices.Equal(before.Data, after.Data)) {
		return d.record(&d.change.Updated, m.RelationID, m.OldTuple)
	}
	return errors.Join(d.record(&d.change.Deleted, m.RelationID, m.OldTuple), d.record(&d.change.Inserted, m.RelationID, m.NewTuple))
}

// cell returns the key's column of a row, or nil.
func (d *decoder[K]) cell(table uint32, row *pglogrepl.TupleData) *pglogrepl.TupleDataColumn {
	at, ok := d.keyAt[table]
	if !ok || row == nil || at >= len(row.Columns) {
		return nil
	}
	return row.Columns[at]
}

func (d *decoder[K]) record(keys *[]K, table uint32, row *pglogrepl.TupleData) (err error) {
	switch cell := d.cell(table, row); {
	case !d.ours(table):
	case d.size() >= maxTransactionKeys:
		err = errTooLarge
	case cell != nil && cell.DataType == pglogrepl.TupleDataTypeText:
		*keys, err = d.keys.append(*keys, cell.Data)
	case cell == nil || cell.DataType != pglogrepl.TupleDataTypeNull:
		err = errNoKey
	}
	return err
}
