package redisfeed

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestHistoryKeepsTheMultisetAndNoMore(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		rng, h, want := testseed.Rand(t), newHistory(new(snapshot)), map[string]int{}
		for minute := range 12 {
			for range []int{20_000, 3, 0}[minute%3] {
				key := fmt.Sprintf("%040d", rng.IntN(10_000))
				if want[key] > rng.IntN(3) {
					want[key]--
					h.add(opDelete, []byte(key))
				} else {
					want[key]++
					h.add(opInsert, []byte(key))
				}
			}
			time.Sleep(retention)
			h.compact()

			s, got, keys, bytes := h.snapshots[0], map[string]int{}, 0, 0
			for _, p := range s.pages {
				for _, key := range p.records() {
					got[string(key)]++
					keys++
				}
				bytes += len(p)
			}
			maps.DeleteFunc(want, func(_ string, copies int) bool { return copies == 0 })
			if !maps.Equal(got, want) || s.keys != keys || s.position != h.end() {
				t.Fatalf("minute %d: the snapshot differs from the store", minute)
			}
			if len(h.snapshots) > 1 || len(s.pages) > 1+bytes/(pageSize/2) || minute%3 == 2 && len(h.log) > 1 {
				t.Errorf("minute %d: %d snapshots, %d bytes in %d pages, and %d pages of log", minute, len(h.snapshots), bytes, len(s.pages), len(h.log))
			}
		}
	})
}
