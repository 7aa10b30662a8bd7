package wal

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pglogrepl"
)

// A Decoder sorts pgoutput's messages into the queues of subscriptions.
type Decoder struct {
	mu            sync.Mutex
	subscriptions []*Subscription
	layouts       map[uint32][]*pglogrepl.RelationMessageColumn
	routes        map[uint32][]*route // a cache, by relation
	described     uint32              // the relation of the last message, if that was a layout

	current     committed                      // the transaction that is arriving, if any
	parts       map[*Subscription]*Transaction // of current
	unconfirmed []committed
}

// committed is a transaction that is not yet known to be visible.
type committed struct {
	Commit
	touched map[uint32]bool // relations
}

func newDecoder() *Decoder {
	return &Decoder{
		layouts: make(map[uint32][]*pglogrepl.RelationMessageColumn),
		routes:  make(map[uint32][]*route),
		parts:   make(map[*Subscription]*Transaction),
	}
}

// Subscribe starts a queue of all changes that arrive from now on. It also returns
// the commits of earlier ones that may not be visible yet: a scan has to wait for those.
func (d *Decoder) Subscribe(bindings []Binding) (s *Subscription, earlier []Commit) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s = &Subscription{bindings: bindings}
	d.subscriptions = append(d.subscriptions, s)
	clear(d.routes)
	for _, c := range append(slices.Clip(d.unconfirmed), d.current) {
		if s.concerns(c.touched) {
			earlier = append(earlier, c.Commit)
		}
	}
	return s, earlier
}

// Unsubscribe ends a subscription.
func (d *Decoder) Unsubscribe(s *Subscription) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.subscriptions = slices.DeleteFunc(d.subscriptions, func(other *Subscription) bool { return other == s })
	clear(d.routes)
	delete(d.parts, s)
}

// Confirm forgets the commits that are visible at p, and reports whether any are left.
func (d *Decoder) Confirm(p Point) (left bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unconfirmed = slices.DeleteFunc(d.unconfirmed, func(c committed) bool { return p.Includes(c.Commit) })
	return len(d.unconfirmed) > 0
}

// decode takes one message. If that was a commit, it returns where it ends.
func (d *Decoder) decode(data []byte) (LSN, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if relation, ok := relationOfRow(data); ok {
		return 0, d.change(relation, data)
	}
	message, err := pglogrepl.Parse(data)
	if err != nil {
		return 0, fmt.Errorf("decoding the stream: %w", err)
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		// Until its end is known, the start of the commit's record stands in for it.
		d.current, d.described = committed{Commit{m.Xid, m.FinalLSN}, make(map[uint32]bool)}, 0
	case *pglogrepl.CommitMessage:
		d.commit(m.TransactionEndLSN)
		return m.TransactionEndLSN, nil
	case *pglogrepl.RelationMessage:
		d.layouts[m.RelationID], d.described = m.Columns, m.RelationID
		delete(d.routes, m.RelationID)
	case *pglogrepl.TruncateMessage:
		d.truncate(m.RelationIDs)
	}
	return 0, nil
}

// relationOfRow reads the start of an insert, update or delete.
func relationOfRow(data []byte) (relation uint32, ok bool) {
	if len(data) < 5 {
		return 0, false
	}
	switch pglogrepl.MessageType(data[0]) {
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
		return binary.BigEndian.Uint32(data[1:]), true
	default:
		return 0, false
	}
}

func (d *Decoder) part(s *Subscription) *Transaction {
	if d.parts[s] == nil {
		d.parts[s] = s.begin()
	}
	return d.parts[s]
}

func (d *Decoder) routesOf(relation uint32) []*route {
	routes, known := d.routes[relation]
	if known {
		return routes
	}
	for _, s := range d.subscriptions {
		for _, b := range s.bindings {
			if b.covers(relation) {
				routes = append(routes, newRoute(s, b, d.layouts[relation]))
			}
		}
	}
	d.routes[relation] = routes
	return routes
}

// change parses a row only if someone needs its key, so the rows of other tables
// cost little and cannot break the stream.
func (d *Decoder) change(relation uint32, data []byte) (err error) {
	d.current.touched[relation] = true
	var c change
	for _, r := range d.routesOf(relation) {
		// A change under its root's name follows the partition's own layout. If that
		// partition was not scanned, deleting its keys could remove others' fingerprints.
		// And under an ancestor's name, the table's rows cannot be told from its siblings'.
		if !r.Relations[relation] || d.described != 0 && !r.Relations[d.described] {
			r.to.spoil(d.part(r.to), errPartitions)
			continue
		}
		if len(r.Columns) == 0 {
			d.part(r.to).All = true
			continue
		}
		if c == (change{}) {
			if c, err = parseChange(data); err != nil {
				return err
			}
		}
		if !r.ignores(c) {
			r.record(d.part(r.to), c)
		}
	}
	d.described = 0
	return nil
}

func (d *Decoder) truncate(relations []uint32) {
	for _, relation := range relations {
		d.current.touched[relation] = true
		for _, r := range d.routesOf(relation) {
			r.truncate(d.part(r.to))
		}
	}
	d.described = 0
}

func (d *Decoder) commit(end LSN) {
	d.current.End = end
	if len(d.current.touched) > 0 {
		d.unconfirmed = append(d.unconfirmed, d.current)
	}
	for s, t := range d.parts {
		t.Commit = d.current.Commit
		s.push(t)
	}
	d.current = committed{}
	clear(d.parts)
}
