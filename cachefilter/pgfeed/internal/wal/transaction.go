package wal

import (
	"encoding/binary"
	"iter"
)

// An Op is what happened to a row.
type Op byte

// A row whose key changed is a Delete and an Insert.
const (
	Insert Op = iota
	Update
	Delete
)

// A Key is the text of a row's key columns. A NULL is nil.
type Key [][]byte

// A Transaction is the part of one that concerns a Subscription.
type Transaction struct {
	Commit       // zero for a notice
	All    bool  // any value may have changed, but no key that is not listed
	Err    error // it cannot be followed, and only a new scan makes up for it

	number uint64 // in its subscription's queue
	rows   []byte // for each, an Op and then each column's length and text
}

// IsNotice reports whether t does not come from the log.
func (t *Transaction) IsNotice() bool { return t.End == 0 }

// size is about how much memory t takes.
func (t *Transaction) size() int {
	const fixed = 128
	return fixed + cap(t.rows)
}

func (t *Transaction) add(op Op, key Key) {
	t.rows = append(t.rows, byte(op))
	for _, text := range key {
		t.rows = append(binary.AppendUvarint(t.rows, uint64(len(text))), text...)
	}
}

// Rows yields the changed rows, whose keys have so many columns and no NULL.
// It reuses the Key.
func (t *Transaction) Rows(columns int) iter.Seq2[Op, Key] {
	return func(yield func(Op, Key) bool) {
		key := make(Key, columns)
		for rest := t.rows; len(rest) > 0; {
			op := Op(rest[0])
			rest = rest[1:]
			for i := range key {
				length, n := binary.Uvarint(rest)
				key[i], rest = rest[n:][:length], rest[n:][length:]
			}
			if !yield(op, key) {
				return
			}
		}
	}
}
