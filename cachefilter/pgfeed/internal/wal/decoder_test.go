package wal

import (
	"encoding/binary"
	"slices"
	"testing"
)

func TestASubscriberInMidTransactionIsToldToWaitForIt(t *testing.T) {
	const relation, xid, commit = 7, 42, 1000
	d := newDecoder()
	for _, message := range []any{
		struct {
			kind      byte
			lsn, time uint64
			xid       uint32
		}{'B', commit, 0, xid},
		struct {
			kind     byte
			relation uint32
			tuple    byte
			columns  uint16
		}{'I', relation, 'N', 0},
	} {
		data, _ := binary.Append(nil, binary.BigEndian, message)
		if _, err := d.decode(data); err != nil {
			t.Fatal(err)
		}
	}
	for followed, want := range map[uint32][]Commit{relation: {{xid, commit}}, relation + 1: nil} {
		if _, earlier := d.Subscribe([]Binding{{Relations: map[uint32]bool{followed: true}}}); !slices.Equal(earlier, want) {
			t.Errorf("a subscriber to %d waits for %v, want %v", followed, earlier, want)
		}
	}
}
