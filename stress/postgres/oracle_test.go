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

// An item is what the loaders read. The row's writers change Version, and the
// rest changes only by DDL, of which the stream says nothing.
type item struct {
	Key     string
	Version int
	Label   int // that of the one value of an enum
	Side    int // one of two columns that swap names
	Edition int // a column that is dropped, and added with a new default
}

// absent is the version of a row that does not exist.
const absent = 0

// An oracle knows what the table has held, and when.
type oracle struct {
	label, side, edition *register
	rows                 sync.Map // key → *register of its version
}

// inserted records a row whose key is known only now that it has committed.
func (o *oracle) inserted(key string) *register {
	row := newRegister()
	row.begin(1)()
	o.rows.Store(key, row)
	return row
}

// An answer is the result of one read, and how old it may be.
type answer struct {
	key         string
	item        item // zero if not found
	rowSince    time.Time
	absentSince time.Time
	schemaSince time.Time
}

func (o *oracle) check(a answer) error {
	row, known := o.rows.Load(a.key)
	switch {
	case a.item.Version != absent && a.item.Key != a.key:
		return fmt.Errorf("got the row of %q", a.item.Key)
	case !known: // an insert may be under way, or its reply was lost
		return nil
	case a.item.Version == absent:
		return row.(*register).check("the row is denied: its version", absent, a.absentSince)
	}
	return cmp.Or(
		row.(*register).check("the version", a.item.Version, a.rowSince),
		o.label.check("the enum's label", a.item.Label, a.schemaSince),
		o.side.check("the swapped column", a.item.Side, a.schemaSince),
		o.edition.check("the replaced column", a.item.Edition, a.schemaSince),
	)
}
