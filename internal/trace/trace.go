// Package trace reads and makes up sequences of cache requests.
package trace

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Limits of a trace.
const (
	maxRequests = math.MaxInt32
	maxCost     = 1 << 40
)

// A Trace is a sequence of requests. It stores each distinct key once, and four
// bytes for each request, or twelve with costs.
type Trace struct {
	Layout Layout // of the files; set it before the first is read

	Keys     []string // none holds a NUL
	Requests []int32  // indexes into Keys
	Skipped  int64    // records that asked for no key, such as writes
	Joined   int64    // lines that go on with a quoted field of the line above

	ids     map[string]int32
	costs   []int64 // by request; 0 where the trace gives none
	largest []int64 // cost, by key
}

// Cost returns the cost of request i. Where the trace gives none, as a log does
// for "304 Not Modified", it is the largest that the key has elsewhere, or 1.
func (t *Trace) Cost(i int) int64 {
	if t.costs == nil {
		return 1
	}
	return cmp.Or(t.costs[i], t.largest[t.Requests[i]], 1)
}

func (t *Trace) add(key string, cost int64) error {
	if len(t.Requests) == maxRequests {
		return fmt.Errorf("is past the limit of %d requests", maxRequests)
	}
	id := t.idOf(key)
	t.Requests = append(t.Requests, id)
	if t.Layout.Cost != "" {
		if int(id) == len(t.largest) {
			t.largest = append(t.largest, 0)
		}
		t.costs, t.largest[id] = append(t.costs, cost), max(t.largest[id], cost)
	}
	return nil
}

func (t *Trace) idOf(key string) int32 {
	id, ok := t.ids[key]
	if !ok {
		if t.ids == nil {
			t.ids = make(map[string]int32)
		}
		id, key = int32(len(t.Keys)), strings.Clone(key) // or it would keep its whole line alive
		t.Keys, t.ids[key] = append(t.Keys, key), id
	}
	return id
}

// parseCost returns 0 for a field that gives no cost.
func parseCost(field string) (int64, error) {
	if field == "" || field == "-" {
		return 0, nil
	}
	// Data frames and spreadsheets write whole numbers as 12.0 and 1.2E+07.
	cost, err := strconv.ParseFloat(field, 64)
	mayBeThousands := strings.HasSuffix(field, ".000")
	if err != nil || cost != math.Trunc(cost) || cost < 0 || cost > maxCost || mayBeThousands {
		return 0, fmt.Errorf("has the cost %s: want a whole number from 0 to 2^40, with no separators or unit", excerpt(field))
	}
	return int64(cost), nil
}

// excerpt quotes text for a message, cut short if it is long.
func excerpt(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}
