package stress

import (
	"strconv"
	"strings"
	"testing"
)

// A cell is the model of one key. Every value is unique, and 0 is none.
type cell struct {
	value   int
	loading string // the marks of the loads that no write has fenced
}

func loadMark(value int) string { return "<" + strconv.Itoa(value) + ">" }

func (c cell) isLoading(value int) bool { return strings.Contains(c.loading, loadMark(value)) }

// nextCell is exact about misses: a value goes only by a write, or by an
// eviction that OnEvict reported. A load shows as two operations, its beginning
// and, if it was stored, its landing.
func nextCell(c cell, o op) (bool, cell) {
	switch o.kind {
	case "set":
		return true, cell{value: o.value}
	case "del":
		return true, cell{}
	case "compute": // that stores or removes
		return c.value == o.old, cell{value: o.value}
	case "evict":
		return c.value == o.value, cell{loading: c.loading}
	case "load":
		return c.value == 0, cell{loading: c.loading + loadMark(o.value)}
	case "reload": // which may begin beside a value
		return true, cell{c.value, c.loading + loadMark(o.value)}
	case "land":
		return c.isLoading(o.value), cell{o.value, strings.Replace(c.loading, loadMark(o.value), "", 1)}
	case "getOrLoad": // a hit, or a share in a load
		return c.value == o.value || c.isLoading(o.value), c
	default: // Get, or a Compute that keeps
		return c.value == o.value, c
	}
}

func TestTheCacheModelRefusesEachKindOfFault(t *testing.T) {
	set := op{kind: "set", value: 1}
	for fault, ops := range map[string][]op{
		"a value is lost":               {set, {kind: "get"}},
		"an evicted value is served":    {set, {kind: "evict", value: 1}, {kind: "get", value: 1}},
		"a cached key is loaded":        {set, {kind: "load", value: 2}},
		"a load lands on a later write": {{kind: "load", value: 2}, set, {kind: "land", value: 2}},
		"a fenced load is shared":       {{kind: "load", value: 2}, {kind: "del"}, {kind: "getOrLoad", value: 2}},
		"a refresh lands on a Compute":  {set, {kind: "reload", value: 2}, {kind: "compute", old: 1, value: 3}, {kind: "land", value: 2}},
		"two Computes see one value":    {set, {kind: "compute", old: 1, value: 2}, {kind: "compute", old: 1, value: 3}},
	} {
		var c cell
		for i, o := range ops {
			var legal bool
			if legal, c = nextCell(c, o); legal == (i == len(ops)-1) {
				t.Errorf("%s: operation %d is legal: %v", fault, i, legal)
			}
		}
	}
}
