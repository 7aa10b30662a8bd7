package wal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
)

var (
	errNoKey      = errors.New("a change does not name its key")
	errTruncated  = errors.New("the table was truncated")
	errPartitions = errors.New("a change came from a new partition, or under the name of an ancestor")
)

// A route takes the keys of one relation's changes to one subscription.
type route struct {
	Binding
	to        *Subscription
	positions []int // of the key's columns; nil unless all are in the replica identity
	compared  []int // of the columns that are not ignored; nil unless the identity is the whole row

	before, after Key // reused
}

func newRoute(to *Subscription, b Binding, layout []*pglogrepl.RelationMessageColumn) *route {
	r := &route{Binding: b, to: to, before: make(Key, len(b.Columns)), after: make(Key, len(b.Columns))}
	const inIdentity = 1
	for at, c := range layout {
		if c.Flags&inIdentity == 0 || len(b.Ignored) == 0 {
			r.compared = nil
			break
		}
		if !slices.Contains(b.Ignored, c.Name) {
			r.compared = append(r.compared, at)
		}
	}
	for _, name := range b.Columns {
		at := slices.IndexFunc(layout, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name })
		if at < 0 || layout[at].Flags&inIdentity == 0 {
			r.positions = nil
			break
		}
		r.positions = append(r.positions, at)
	}
	return r
}

// A change is one row's. An update has the old row
// only if its identity may have changed, or is stored out of line.
type change struct {
	op       Op
	old, new *pglogrepl.TupleData
}

func parseChange(data []byte) (change, error) {
	message, err := pglogrepl.Parse(data)
	switch m := message.(type) {
	case *pglogrepl.InsertMessage:
		return change{Insert, nil, m.Tuple}, nil
	case *pglogrepl.UpdateMessage:
		return change{Update, m.OldTuple, m.NewTuple}, nil
	case *pglogrepl.DeleteMessage:
		return change{Delete, m.OldTuple, nil}, nil
	}
	return change{}, fmt.Errorf("decoding a row of the stream: %w", err)
}

// ignores reports whether c is an update that leaves all but the ignored columns as they were.
func (r *route) ignores(c change) bool {
	if r.compared == nil || c.op != Update || c.old == nil {
		return false
	}
	return !slices.ContainsFunc(r.compared, func(at int) bool {
		old, new := c.old.Columns[at], c.new.Columns[at]
		// The server leaves out a value that is stored out of line only if it did not change.
		return new.DataType != pglogrepl.TupleDataTypeToast && (old.DataType != new.DataType || !bytes.Equal(old.Data, new.Data))
	})
}

func (r *route) record(t *Transaction, c change) {
	if c.old != nil && !r.read(r.before, c.old, nil) || c.new != nil && !r.read(r.after, c.new, c.old) {
		r.to.spoil(t, errNoKey)
		return
	}
	switch {
	case c.op == Delete:
		r.add(t, Delete, r.before)
	case c.old == nil || slices.EqualFunc(r.before, r.after, sameText):
		r.add(t, c.op, r.after)
	default:
		r.add(t, Delete, r.before)
		r.add(t, Insert, r.after)
	}
}

func sameText(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// read fills key from row. A column that is stored out of line and did not
// change comes from the old row.
func (r *route) read(key Key, row, old *pglogrepl.TupleData) bool {
	for i, at := range r.positions {
		cell := row.Columns[at]
		if cell.DataType == pglogrepl.TupleDataTypeToast && old != nil {
			cell = old.Columns[at]
		}
		switch cell.DataType {
		case pglogrepl.TupleDataTypeNull:
			key[i] = nil
		case pglogrepl.TupleDataTypeText:
			key[i] = cell.Data
		default:
			return false
		}
	}
	return r.positions != nil
}

func (r *route) add(t *Transaction, op Op, key Key) {
	if key.HasNull() {
		return
	}
	if r.Dependent {
		op = Update
	}
	r.to.add(t, op, key)
}

// HasNull reports whether k is one that nobody can ask for.
func (k Key) HasNull() bool {
	return slices.ContainsFunc(k, func(text []byte) bool { return text == nil })
}

func (r *route) truncate(t *Transaction) {
	if r.Dependent {
		t.All = true
	} else {
		r.to.spoil(t, errTruncated)
	}
}
