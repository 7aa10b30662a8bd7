package main

import (
	"container/heap"
	"math"
	"slices"
)

const (
	optimumName = "optimum"
	never       = math.MaxInt32 // the next use of a key that has none
)

// optimum is the result of Belady's algorithm, which knows the future: it evicts
// the key that is next asked for last, even if that is the newcomer. No cache gets
// more hits. It needs equal costs.
func optimum(w *workload, size int64) result {
	hits := beladyHits(w.trace.Requests, len(w.trace.Keys), size/w.trace.Cost(0))
	return result{
		Cache: optimumName, Size: size, Hits: hits, BackendLoads: w.len() - hits,
		HitRatio: float64(hits) / float64(w.len()), ByteHitRatio: float64(hits) / float64(len(w.trace.Requests)),
	}
}

func beladyHits(requests []int32, keys int, entries int64) (hits int64) {
	cached := &byNextUse{nextUse: slices.Repeat([]int32{never}, keys), place: slices.Repeat([]int32{notCached}, keys)}
	following := make([]int32, len(requests)) // the next request for the same key
	for i, key := range slices.Backward(requests) {
		following[i], cached.nextUse[key] = cached.nextUse[key], int32(i)
	}
	for i, key := range requests {
		cached.nextUse[key] = following[i]
		if place := cached.place[key]; place != notCached {
			hits++
			heap.Fix(cached, int(place))
			continue
		}
		if heap.Push(cached, key); int64(cached.Len()) > entries {
			heap.Pop(cached)
		}
	}
	return hits
}

const notCached = -1

// byNextUse is a heap of keys, with the one that is needed last on top.
type byNextUse struct {
	keys    []int32
	nextUse []int32 // by key
	place   []int32 // in keys, by key
}

func (h *byNextUse) Len() int           { return len(h.keys) }
func (h *byNextUse) Less(i, j int) bool { return h.nextUse[h.keys[i]] > h.nextUse[h.keys[j]] }

func (h *byNextUse) Swap(i, j int) {
	h.keys[i], h.keys[j] = h.keys[j], h.keys[i]
	h.place[h.keys[i]], h.place[h.keys[j]] = int32(i), int32(j)
}

func (h *byNextUse) Push(key any) {
	h.place[key.(int32)] = int32(len(h.keys))
	h.keys = append(h.keys, key.(int32))
}

func (h *byNextUse) Pop() any {
	key := h.keys[len(h.keys)-1]
	h.keys, h.place[key] = h.keys[:len(h.keys)-1], notCached
	return key
}
