package store

import (
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/concurrent"
)

const cacheLine = 64

// A table holds entries, for any number of lock-free readers and one writer at
// a time. Its size is fixed. A nil table is empty.
type table[K comparable, V any] struct {
	filter    concurrent.Table // one copy of each entry's hash
	buckets   []bucket[K, V]
	deadlines deadlines
	_         [cacheLine]byte // keeps the writer's count away from what readers load
	len       int
}

// A position is the place of an entry in a table.
type position struct{ bucket, slot int }

// find returns the entry for key, or nil.
func (t *table[K, V]) find(hash uint64, key K) (*Entry[K, V], position) {
	if t == nil {
		return nil, position{}
	}
	n := len(t.buckets)
	for i, left := homeOf(hash, n), n; left > 0; i, left = after(i, n), left-1 {
		b := &t.buckets[i]
		control := b.control.Load()
		for marks := tagged(control, hash); marks != 0; marks &= marks - 1 {
			slot := firstMarked(marks)
			if e := b.slots[slot].Load(); e != nil && e.Key == key {
				return e, position{i, slot}
			}
		}
		if control < onePassed {
			break
		}
	}
	return nil, position{}
}

// findID is find for one who knows an entry's ID but not its key. The two are
// apart because a predicate would slow every hit.
func (t *table[K, V]) findID(id policy.ID) (*Entry[K, V], position) {
	if t == nil {
		return nil, position{}
	}
	n := len(t.buckets)
	for i, left := homeOf(id.Hash(), n), n; left > 0; i, left = after(i, n), left-1 {
		b := &t.buckets[i]
		control := b.control.Load()
		for marks := tagged(control, id.Hash()); marks != 0; marks &= marks - 1 {
			slot := firstMarked(marks)
			if e := b.slots[slot].Load(); e != nil && e.ID == id {
				return e, position{i, slot}
			}
		}
		if control < onePassed {
			break
		}
	}
	return nil, position{}
}

// insert adds an entry whose key is not in the table. It returns false, and
// changes nothing, if there is no room.
func (t *table[K, V]) insert(e *Entry[K, V], l Lifetimes) bool {
	hash := e.ID.Hash()
	if t == nil || t.len == maxMeanFill*len(t.buckets) || t.filter.Add(hash) != nil {
		return false
	}
	t.len++
	for i := homeOf(hash, len(t.buckets)); ; i = after(i, len(t.buckets)) {
		b := &t.buckets[i]
		control := b.control.Load()
		if free := tagHighBits &^ control; free != 0 {
			slot := firstMarked(free)
			b.slots[slot].Store(e)
			b.control.Store(control | tagOf(hash)<<(8*slot))
			t.deadlines.note(i, len(t.buckets), e.reclaimAt(l))
			return true
		}
		if control < manyPassed {
			b.control.Store(control + onePassed)
		}
	}
}

// replace puts e in place of an entry with the same key. The times are when each
// is due to be reclaimed.
func (t *table[K, V]) replace(at position, e *Entry[K, V], due, wasDue clock.Instant) {
	t.buckets[at.bucket].slots[at.slot].Store(e)
	if due < wasDue {
		t.deadlines.note(at.bucket, len(t.buckets), due)
	}
}

func (t *table[K, V]) remove(at position, hash uint64) {
	b := &t.buckets[at.bucket]
	b.slots[at.slot].Store(nil)
	b.control.Store(b.control.Load() &^ (0xff << (8 * at.slot)))
	for i := homeOf(hash, len(t.buckets)); i != at.bucket; i = after(i, len(t.buckets)) {
		if b := &t.buckets[i]; b.control.Load() < manyPassed {
			b.control.Store(b.control.Load() - onePassed)
		}
	}
	t.filter.Delete(hash)
	t.len--
}

// all yields the entries. Beside a writer, some may be gone.
func (t *table[K, V]) all(yield func(*Entry[K, V]) bool) {
	if t != nil {
		entriesOf(t.buckets)(yield)
	}
}

func (t *table[K, V]) size() int {
	if t == nil {
		return 0
	}
	return t.len
}
