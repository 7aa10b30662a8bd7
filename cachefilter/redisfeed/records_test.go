package redisfeed

import (
	"reflect"
	"testing"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// As one Change, a page of short-lived rows would make the filter grow before their deletes.
func TestReplayKeepsAnInsertBehindAnEarlierDelete(t *testing.T) {
	var p page
	for _, o := range []op{opInsert, opDelete, opInsert, opUpdate, opAll} {
		if o == opAll {
			p = p.with(o, nil)
		} else {
			p = p.with(o, appendSized(nil, "x"))
		}
	}
	var got []guard.Change[string]
	must(t, codecOf[string]().replay(p, false, func(c guard.Change[string]) { got = append(got, c) }))
	x := []string{"x"}
	if want := []guard.Change[string]{{Inserted: x, Deleted: x}, {Inserted: x, Updated: x}, {All: true}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
