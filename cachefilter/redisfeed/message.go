package redisfeed

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// version changes with the meaning of any message, or the bytes of any key.
const version = 1

// maxMessage leaves room for a page of one longest key.
const maxMessage = maxKey + 1<<10

type kind uint64

// Each kind of message uses the fields that its comment names.
const (
	// A relay's beats have epoch.
	beatCurrent  kind = iota + 1 // a barrier has just passed: position is the log's end; origin
	beatWaiting                  // body says for what
	beatBadSetup                 // body is an error of the source that matches ErrSetup
	beatEnded

	// A follower's requests have sender.
	askBarrier // number; slack
	askLog     // position
	askPage    // number; position is the snapshot's, or newest

	// A relay's replies have epoch.
	barrierPassed // number; position and body are the last of the log
	logPage       // position; body
	snapshotPage  // number; position; pages; keys; body
	noKeys        // position, in place of a snapshot's first page
	gone          // what was asked for is no longer kept

	// A Broadcast's messages have sender.
	report // body
	echo   // number

	endOfKinds
)

// newest stands for the position of whichever snapshot is the newest.
const newest = maxNumber

// maxNumber keeps sums of positions and lengths from overflowing.
const maxNumber = 1 << 62

// A message is sent as
//
//	version  keyType  kind and the numbers  body  CRC-32
//	1 byte   8 bytes  a uvarint each              4 bytes, of all before it
//
// Every version keeps the first two parts and the last, so that a process can
// tell a message of another version from a damaged one.
type message struct {
	kind          kind
	epoch, sender uint64
	number        uint64
	position      uint64
	origin        uint64
	slack         uint64 // in milliseconds
	pages, keys   uint64
	body          []byte
}

func (m *message) numbers() [9]*uint64 {
	return [...]*uint64{(*uint64)(&m.kind), &m.epoch, &m.sender, &m.number, &m.position, &m.origin, &m.slack, &m.pages, &m.keys}
}

const prefixSize = 1 + 8

// A keyType is a hash of a codec's layout.
type keyType uint64

var (
	errUnreadable   = errors.New("a message cannot be read")
	errOtherVersion = errors.New("another version of the protocol")
	errOtherKeyType = errors.New("another key type")
)

func (t keyType) marshal(m message) []byte {
	b := binary.LittleEndian.AppendUint64(append(make([]byte, 0, 64+len(m.body)), version), uint64(t))
	for _, n := range m.numbers() {
		b = binary.AppendUvarint(b, *n)
	}
	return withChecksum(append(b, m.body...))
}

func withChecksum(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func (t keyType) unmarshal(payload string) (m message, _ error) {
	if len(payload) < prefixSize+crc32.Size || len(payload) > maxMessage {
		return message{}, errUnreadable
	}
	b, end := []byte(payload), len(payload)-crc32.Size
	switch {
	case crc32.ChecksumIEEE(b[:end]) != binary.LittleEndian.Uint32(b[end:]):
		return message{}, errUnreadable
	case b[0] != version:
		return message{}, errOtherVersion
	case binary.LittleEndian.Uint64(b[1:]) != uint64(t):
		return message{}, errOtherKeyType
	}
	r := reader{rest: b[prefixSize:end]}
	for _, n := range m.numbers() {
		*n = r.uint()
		r.require(*n <= maxNumber)
	}
	m.body = r.rest
	hasRecords := m.kind == barrierPassed || m.kind == logPage || m.kind == snapshotPage || m.kind == report
	if r.failed || m.kind == 0 || m.kind >= endOfKinds || hasRecords && !page(m.body).isWhole() {
		return message{}, errUnreadable
	}
	return m, nil
}

// newID returns the name of an epoch, a follower or a member. It is never 0,
// and takes 8 bytes as a uvarint.
func newID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return binary.LittleEndian.Uint64(b[:])>>8 | 1
}
