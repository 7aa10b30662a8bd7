package wal

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pglogrepl"
)

var errMissedStart = errors.New("a transaction was partly streamed before the table was followed")

// A Decoder sorts pgoutput's messages into the queues of subscriptions.
type Decoder struct {
	mu            sync.Mutex
	subscriptions []*Subscription
	layouts       map[uint32][]*pglogrepl.RelationMessageColumn
	routes        map[uint32][]*route // a cache, by relation
	described     uint32              // the relation of the last message, if that was a layout

	open      map[uint32]*openTransaction // large ones arrive in pieces, between others
	current   *openTransaction
	streaming bool

	unconfirmed []committed
}

type openTransaction struct {
	xid     uint32
	touched map[uint32]bool // relations
	parts   map[*Subscription]*Transaction
}

func (o *openTransaction) part(s *Subscription) *Transaction {
	if o.parts[s] == nil {
		o.parts[s] = s.begin()
	}
	return o.parts[s]
}

// committed is a transaction that is not yet known to be visible.
type committed struct {
	Commit
	touched map[uint32]bool
}

func newDecoder() *Decoder {
	return &Decoder{
		layouts: make(map[uint32][]*pglogrepl.RelationMessageColumn),
		routes:  make(map[uint32][]*route),
		open:    make(map[uint32]*openTransaction),
	}
}

// Subscribe starts a queue of all that commits from now on. It also returns the
// earlier commits that may not be visible yet: a scan has to wait for those.
func (d *Decoder) Subscribe(bindings []Binding) (s *Subscription, earlier []Commit) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s = &Subscription{bindings: bindings}
	d.subscriptions = append(d.subscriptions, s)
	clear(d.routes)
	for _, o := range d.open {
		if s.concerns(o.touched) {
			s.spoil(o.part(s), errMissedStart)
		}
	}
	for _, c := range d.unconfirmed {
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
	for _, o := range d.open {
		delete(o.parts, s)
	}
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
	message, err := pglogrepl.ParseV2(data, d.streaming)
	if err != nil {
		return 0, fmt.Errorf("decoding the stream: %w", err)
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		d.resume(m.Xid)
	case *pglogrepl.CommitMessage:
		d.commit(Commit{d.current.xid, m.TransactionEndLSN})
		return m.TransactionEndLSN, nil

	case *pglogrepl.StreamStartMessageV2:
		d.resume(m.Xid)
		d.streaming = true
	case *pglogrepl.StreamStopMessageV2:
		d.streaming = false
	case *pglogrepl.StreamAbortMessageV2:
		d.abort(m.Xid, m.SubXid)
	case *pglogrepl.StreamCommitMessageV2:
		d.commit(Commit{m.Xid, m.TransactionEndLSN})
		return m.TransactionEndLSN, nil

	case *pglogrepl.RelationMessageV2:
		d.layouts[m.RelationID], d.described = m.Columns, m.RelationID
		delete(d.routes, m.RelationID)
	case *pglogrepl.InsertMessageV2:
		d.change(m.RelationID, change{m.Xid, Insert, nil, m.Tuple})
	case *pglogrepl.UpdateMessageV2:
		d.change(m.RelationID, change{m.Xid, Update, m.OldTuple, m.NewTuple})
	case *pglogrepl.DeleteMessageV2:
		d.change(m.RelationID, change{m.Xid, Delete, m.OldTuple, nil})
	case *pglogrepl.TruncateMessageV2:
		d.truncate(m.RelationIDs)
	}
	return 0, nil
}

func (d *Decoder) resume(xid uint32) {
	if d.open[xid] == nil {
		d.open[xid] = &openTransaction{xid, make(map[uint32]bool), make(map[*Subscription]*Transaction)}
	}
	d.current, d.described = d.open[xid], 0
}

func (d *Decoder) routesOf(relation uint32) []*route {
	routes, known := d.routes[relation]
	if known {
		return routes
	}
	for _, s := range d.subscriptions {
		for _, b := range s.bindings {
			if b.Relations[relation] {
				routes = append(routes, newRoute(s, b, d.layouts[relation]))
			}
		}
	}
	d.routes[relation] = routes
	return routes
}

func (d *Decoder) change(relation uint32, c change) {
	d.current.touched[relation] = true
	for _, r := range d.routesOf(relation) {
		t := d.current.part(r.to)
		// A change under its root's name follows the partition's own layout. If that
		// partition was not scanned, deleting its keys could remove others' fingerprints.
		if d.described != 0 && !r.Relations[d.described] {
			r.to.spoil(t, errNewPartition)
		}
		r.record(t, c)
	}
	d.described = 0
}

func (d *Decoder) truncate(relations []uint32) {
	for _, relation := range relations {
		d.current.touched[relation] = true
		for _, r := range d.routesOf(relation) {
			r.truncate(d.current.part(r.to))
		}
	}
	d.described = 0
}

func (d *Decoder) commit(c Commit) {
	o := d.open[c.XID]
	delete(d.open, c.XID)
	d.current = nil
	if o == nil || len(o.touched) == 0 {
		return
	}
	d.unconfirmed = append(d.unconfirmed, committed{c, o.touched})
	for s, t := range o.parts {
		t.Commit = c
		s.push(t)
	}
}

func (d *Decoder) abort(xid, subtransaction uint32) {
	o := d.open[xid]
	if o == nil {
		return
	}
	if subtransaction != xid {
		for _, t := range o.parts {
			t.rollBack(subtransaction)
		}
		return
	}
	for s, t := range o.parts {
		s.discard(t)
	}
	delete(d.open, xid)
	d.current = nil
}
