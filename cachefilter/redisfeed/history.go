package redisfeed

import (
	"slices"
	"sort"
	"sync"
	"time"
)

// retention is how long a relay keeps the log, and a snapshot that nobody pulls.
// A follower that is cut off for longer has to start over.
const retention = time.Minute

// A history is what an epoch can tell a follower: snapshots, and the log from the
// oldest of them on. A position is a count of the log's bytes. Bytes that it has
// handed out never change.
type history struct {
	mu        sync.Mutex
	snapshots []*snapshot // oldest first
	log       []logged    // never empty; the last one grows
}

// A snapshot is the multiset of keys as of a position, as insert records.
type snapshot struct {
	position uint64
	pages    pages
	keys     int
	pulled   time.Time // last; under history.mu
}

type logged struct {
	position uint64
	page     page
	written  time.Time // no record of page is newer; zero while it grows
}

func (l logged) end() uint64 { return l.position + uint64(len(l.page)) }

func newHistory(first *snapshot) *history {
	return &history{snapshots: []*snapshot{first}, log: make([]logged, 1)}
}

func (h *history) add(o op, key []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.log[len(h.log)-1].page.hasRoom(key) {
		h.turnPage()
	}
	last := &h.log[len(h.log)-1]
	last.page = last.page.with(o, key)
}

// turnPage ends the log's last page, unless it is empty. The caller holds mu.
func (h *history) turnPage() {
	if last := &h.log[len(h.log)-1]; len(last.page) > 0 {
		last.written = time.Now()
		h.log = append(h.log, logged{position: last.end()})
	}
}

func (h *history) end() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.log[len(h.log)-1].end()
}

// read returns the log from a position to the end of its page, if that is kept.
func (h *history) read(position uint64) (_ page, kept bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := sort.Search(len(h.log), func(i int) bool { return h.log[i].position > position }) - 1
	if i < 0 || position > h.log[i].end() {
		return nil, false
	}
	return h.log[i].page[position-h.log[i].position:], true
}

// pull returns the snapshot at a position, or nil, and keeps it for retention.
func (h *history) pull(position uint64) *snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range slices.Backward(h.snapshots) {
		if position == newest || position == s.position {
			s.pulled = time.Now()
			return s
		}
	}
	return nil
}

// compact folds the log into a new snapshot, and forgets what nobody needs.
// Calls must not overlap.
func (h *history) compact() {
	base, changes, end := h.sinceNewest()
	if end == base.position {
		h.replace(nil)
		return
	}
	h.replace(base.folded(changes, end))
}

func (h *history) sinceNewest() (base *snapshot, changes pages, end uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turnPage()
	base = h.snapshots[len(h.snapshots)-1]
	for _, l := range h.log {
		if end = l.end(); l.position >= base.position {
			changes = append(changes, l.page)
		}
	}
	return base, changes, end
}

// replace adds a snapshot, unless it is nil, and drops the old ones and their log.
func (h *history) replace(fresh *snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if fresh != nil {
		h.snapshots = append(h.snapshots, fresh)
	}
	last := h.snapshots[len(h.snapshots)-1]
	h.snapshots = slices.DeleteFunc(h.snapshots, func(s *snapshot) bool { return s != last && time.Since(s.pulled) >= retention })
	h.log = slices.DeleteFunc(h.log, func(l logged) bool {
		return l.position < h.snapshots[0].position && time.Since(l.written) >= retention
	})
}

// folded returns s after some changes. The two share each page that lost no key.
func (s *snapshot) folded(changes pages, position uint64) *snapshot {
	next := &snapshot{position: position, keys: s.keys}
	var inserted, repacked pages
	deleted := map[string]int{}
	for _, p := range changes {
		for o, key := range p.records() {
			switch o {
			case opInsert:
				inserted.add(opInsert, key)
				next.keys++
			case opDelete:
				deleted[string(key)]++
			}
		}
	}
	for _, p := range slices.Concat(s.pages, inserted) {
		if len(p) > pageSize/2 && (len(deleted) == 0 || !holdsAny(p, deleted)) {
			next.pages = append(next.pages, p)
			continue
		}
		for _, key := range p.records() {
			if deleted[string(key)] > 0 {
				deleted[string(key)]--
				next.keys--
			} else {
				repacked.add(opInsert, key)
			}
		}
	}
	next.pages = append(next.pages, repacked...)
	return next
}

func holdsAny(p page, keys map[string]int) bool {
	for _, key := range p.records() {
		if keys[string(key)] > 0 {
			return true
		}
	}
	return false
}
