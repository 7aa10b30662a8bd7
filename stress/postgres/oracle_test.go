package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A register is the history of one thing that a read shows. It has one writer
// at a time.
type register struct {
	mu       sync.Mutex
	versions []version
}

type version struct {
	value     int
	committed time.Time // when it was acknowledged; zero until then
}

// newRegister returns one that has always held 0.
func newRegister() *register { return &register{versions: make([]version, 1)} }

func (r *register) last() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.versions[len(r.versions)-1].value
}

// begin makes value a right answer, beside the old one. Once acknowledged is
// called, the old one starts to age.
func (r *register) begin(value int) (acknowledged func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.versions)
	r.versions = append(r.versions, version{value: value})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.versions[i].committed = time.Now()
	}
}

// check returns an error unless the register may have held value at some time
// from since on.
func (r *register) check(what string, value int, since time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, v := range slices.Backward(r.versions) {
		if v.value == value {
			return nil
		}
		if !v.committed.IsZero() && v.committed.Before(since) {
			return fmt.Errorf("%s is %d, but %d (version %d of %d) was committed %v before the oldest time allowed",
				what, value, v.value, i+1, len(r.versions), since.Sub(v.committed))
		}
	}
	return fmt.Errorf("%s is %d, which it never was", what, value)
}

// An item is what the loaders read. The row's writers change Version, Rate is
// joined from another table, and the rest changes only by DDL, of which the stream
// says nothing.
type item struct {
	Key     string
	Version int
	Rate    int
	Label   int // that of the one value of an enum
	Side    int // one of two columns that swap names
	Edition int // a column that is dropped, and added with a new default
}

// absent is the version of a row that does not exist.
const absent = 0

// An oracle knows what the table has held, and when.
type oracle struct {
	rate, label, side, edition *register
	rows                       sync.Map // key → *register of its version
}

// add records a key that had no row, and the versions that it has had since.
func (o *oracle) add(key string, versions ...int) row {
	r := row{key, newRegister()}
	for _, version := range versions {
		r.version.begin(version)()
	}
	o.rows.Store(key, r.version)
	return r
}

// allRows also returns those that do not exist now.
func (o *oracle) allRows() (rows []row) {
	for key, version := range o.rows.Range {
		rows = append(rows, row{key.(string), version.(*register)})
	}
	return rows
}

// An answer is the result of one read, and how old it may be.
type answer struct {
	key         string
	item        item
	found       bool
	joined      bool // the replica follows the table of rates
	rowSince    time.Time
	absentSince time.Time
	restSince   time.Time
}

func (o *oracle) check(a answer) error {
	row, known := o.rows.Load(a.key)
	switch {
	case a.found && a.item.Key != a.key:
		return fmt.Errorf("got the row of %q", a.item.Key)
	case !known: // an insert may be under way, or its reply was lost
		return nil
	case !a.found:
		return row.(*register).check("the row is denied: its version", absent, a.absentSince)
	case a.item.Version == absent:
		return row.(*register).check("the list is empty: its row's version", absent, a.rowSince)
	}
	err := cmp.Or(
		row.(*register).check("the version", a.item.Version, a.rowSince),
		o.label.check("the enum's label", a.item.Label, a.restSince),
		o.side.check("the swapped column", a.item.Side, a.restSince),
		o.edition.check("the replaced column", a.item.Edition, a.restSince),
	)
	if err == nil && a.joined {
		err = o.rate.check("the joined rate", a.item.Rate, a.restSince)
	}
	return err
}
