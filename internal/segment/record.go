package segment

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// A Record is a copy of a live segment, as a snapshot stores it.
type Record struct {
	RecordHeader
	Body []byte // the table, then the stash, then the counts
}

// A RecordHeader gives a Record's place and size.
type RecordHeader struct {
	Depth   uint8
	Stashed uint8
	Counts  uint32
	Net     int64
}

// maxCount keeps sums of decoded counts far from overflow. No filter lives
// long enough to reach it by adds, and a merge that would is refused.
const maxCount = math.MaxInt64 >> 6

// BodySize returns the length of the body that follows h.
func (l *Layout) BodySize(h RecordHeader) (int64, error) {
	switch {
	case h.Depth > l.MaxDepth:
		return 0, fmt.Errorf("depth %d exceeds %d", h.Depth, l.MaxDepth)
	case h.Stashed > stashSize:
		return 0, fmt.Errorf("a stash of %d entries", h.Stashed)
	case uint64(h.Counts) > l.Slots()+stashSize:
		return 0, fmt.Errorf("%d counts for %d slots", h.Counts, l.Slots())
	case h.Net > maxCount || h.Net < -maxCount:
		return 0, fmt.Errorf("a length of %d", h.Net)
	}
	return int64(l.SegmentBytes()) + 8*int64(h.Stashed) + 16*int64(h.Counts), nil
}

// Encode copies s, or in order the segments that replaced it, into r and calls
// emit for each. It holds a lock only while it copies.
func (s *Segment) Encode(r *Record, emit func(*Record) error) error {
	var counts [][2]uint64
	successors := s.ifLive(func(s *Segment) { counts = s.copyTo(r) })
	if successors == nil {
		slices.SortFunc(counts, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
		for _, c := range counts {
			r.Body = binary.LittleEndian.AppendUint64(r.Body, c[0])
			r.Body = binary.LittleEndian.AppendUint64(r.Body, c[1])
		}
		return emit(r)
	}
	for _, next := range successors {
		if err := next.Encode(r, emit); err != nil {
			return err
		}
	}
	return nil
}

// copyTo fills r but for the counts. It returns those as pairs of an id and a
// number, so that they can be sorted once the caller has unlocked s.
func (s *Segment) copyTo(r *Record) (counts [][2]uint64) {
	le, size := binary.LittleEndian, int(s.layout.SegmentBytes())
	r.RecordHeader = RecordHeader{s.depth, uint8(s.stash.len()), uint32(s.copies.len()), s.net}
	body := slices.Grow(r.Body[:0], size+8*stashSize)
	for _, word := range s.words[:size/8] {
		body = le.AppendUint64(body, word)
	}
	for id := range s.stash.all {
		body = le.AppendUint64(body, uint64(id))
	}
	r.Body = body
	counts = make([][2]uint64, 0, r.Counts)
	for id, n := range s.copies.all {
		counts = append(counts, [2]uint64{uint64(id), n})
	}
	return counts
}

// Decode builds a segment from a record whose body has the length that
// BodySize gave. It trusts nothing else about the record.
func (l *Layout) Decode(r *Record) (*Segment, error) {
	s, body := newSegment(l, r.Depth, newWords(l.words())), r.Body
	next := func() uint64 {
		word := binary.LittleEndian.Uint64(body)
		body = body[8:]
		return word
	}
	for i := range l.SegmentBytes() / 8 {
		s.words[i] = next()
	}
	for range r.Stashed {
		id := entryID(next())
		if id == 0 {
			return nil, errors.New("an empty stash entry")
		}
		s.pushStash(id)
	}
	var previous entryID
	for range r.Counts {
		id, n := entryID(next()), next()
		if id <= previous {
			return nil, errors.New("counts out of order")
		}
		s.copies.add(id, n)
		previous = id
	}
	var err error
	s.used, s.surplus, err = s.survey()
	s.net = r.Net
	return s, err
}
