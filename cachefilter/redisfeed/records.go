package redisfeed

import (
	"encoding/binary"
	"iter"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A record is an op and an encoded key. The log, snapshots and reports are all
// made of records:
//
//	uvarint(len(key)<<2 | op)  key
type op uint8

// A transaction's records are in this order, which is also the guard's.
const (
	opAll op = iota // any value may have changed; it has no key
	opInsert
	opUpdate
	opDelete
)

// A page is whole records, and the body of one message. It is longer than
// pageSize only if its one record is.
type page []byte

const pageSize = 64 << 10

func (p page) hasRoom(key []byte) bool {
	return len(p) == 0 || len(p)+binary.MaxVarintLen32+len(key) <= pageSize
}

func (p page) with(o op, key []byte) page {
	return append(binary.AppendUvarint(p, uint64(len(key))<<2|uint64(o)), key...)
}

func (r *reader) record() (op, []byte) {
	header := r.uint()
	return op(header & 3), r.take(header >> 2)
}

// records yields p's records, as far as they are whole.
func (p page) records() iter.Seq2[op, []byte] {
	return func(yield func(op, []byte) bool) {
		for r := (reader{rest: p}); len(r.rest) > 0; {
			if o, key := r.record(); r.failed || !yield(o, key) {
				return
			}
		}
	}
}

func (p page) isWhole() bool {
	r := reader{rest: p}
	for len(r.rest) > 0 {
		r.record()
	}
	return !r.failed
}

// pages are records in order.
type pages []page

func (ps *pages) add(o op, key []byte) {
	if len(*ps) == 0 {
		*ps = pages{nil}
	} else if !(*ps)[len(*ps)-1].hasRoom(key) {
		*ps = append(*ps, make(page, 0, pageSize)) // append would leave it a quarter too large
	}
	last := &(*ps)[len(*ps)-1]
	*last = last.with(o, key)
}

// replay calls apply with p's records. A guard takes a Change's inserts before
// its deletes, so a Change ends where the records leave that order. With
// keepKeys, deletes are given as updates.
func (c *codec[K]) replay(p page, keepKeys bool, apply func(guard.Change[K])) error {
	var change guard.Change[K]
	lists := [...]*[]K{opInsert: &change.Inserted, opUpdate: &change.Updated, opDelete: &change.Deleted}
	if keepKeys {
		lists[opDelete] = &change.Updated
	}
	last := opAll
	for o, encoded := range p.records() {
		if o < last {
			apply(change)
			change = guard.Change[K]{}
		}
		if last = o; o == opAll {
			change.All = true
			continue
		}
		key, err := c.decode(encoded)
		if err != nil {
			return err
		}
		*lists[o] = append(*lists[o], key)
	}
	if len(p) > 0 {
		apply(change)
	}
	return nil
}
