package segmented

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// ErrCorrupt matches every error for a snapshot that is damaged, cut short or
// of an unknown version.
var ErrCorrupt = errors.New("segmented: corrupt snapshot")

// Read restores a filter from a snapshot. It reads nothing past the snapshot's
// end, and takes memory only as the bytes arrive. An error from r itself is
// passed on and does not match [ErrCorrupt].
func Read(r io.Reader) (*Filter, error) {
	d, err := (&restorer{r: r}).directory()
	if err != nil {
		return nil, err
	}
	return filterOf(d), nil
}

type restorer struct {
	r      io.Reader
	buf    bytes.Buffer
	sum    uint32
	offset int64
	layout *segment.Layout
}

func (in *restorer) directory() (*segment.Directory, error) {
	h, err := in.header()
	if err != nil {
		return nil, err
	}
	in.layout = segment.NewLayout(h.Shape)

	var forest segment.Forest
	for uint32(forest.Roots()) < h.Shape.Roots {
		s, err := in.segment()
		if err != nil {
			return nil, err
		}
		if err := forest.Add(s); err != nil {
			return nil, in.corrupt(err)
		}
	}
	return forest.Directory(in.layout, h.Seed), nil
}

func (in *restorer) header() (h header, err error) {
	p, err := get[preamble](in)
	switch {
	case err != nil:
		return h, err
	case p.Magic != magic:
		return h, fmt.Errorf("%w: not a filter snapshot", ErrCorrupt)
	case p.Version != formatVersion:
		return h, fmt.Errorf("%w: unknown format version %d (this library reads version %d)", ErrCorrupt, p.Version, formatVersion)
	}
	if h, err = get[header](in); err != nil {
		return h, err
	}
	if _, err := in.sealed(0); err != nil {
		return h, err
	}
	if err := h.Shape.Validate(); err != nil {
		return h, in.corrupt(err)
	}
	if size := h.Shape.SegmentBytes(); size > maxSegmentBytes {
		return h, in.corrupt(fmt.Errorf("segments of %d bytes", size))
	}
	return h, nil
}

func (in *restorer) segment() (*segment.Segment, error) {
	h, err := get[segment.RecordHeader](in)
	if err != nil {
		return nil, err
	}
	size, err := in.layout.BodySize(h)
	if err != nil {
		return nil, in.corrupt(err)
	}
	body, err := in.sealed(size)
	if err != nil {
		return nil, err
	}
	s, err := in.layout.Decode(&segment.Record{RecordHeader: h, Body: body})
	if err != nil {
		return nil, in.corrupt(err)
	}
	return s, nil
}

// next returns the next n bytes, which are valid until the following call.
func (in *restorer) next(n int64) ([]byte, error) {
	in.buf.Reset()
	got, err := io.CopyN(&in.buf, in.r, n)
	in.offset += got
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, in.corrupt(io.ErrUnexpectedEOF)
	}
	if err != nil {
		return nil, fmt.Errorf("segmented: reading snapshot: %w", err)
	}
	return in.buf.Bytes(), nil
}

// sealed returns the next n bytes, once the checksum after them has matched.
func (in *restorer) sealed(n int64) ([]byte, error) {
	p, err := in.next(n + crc32.Size)
	if err != nil {
		return nil, err
	}
	if in.sum = crc32.Update(in.sum, castagnoli, p[:n]); in.sum != byteOrder.Uint32(p[n:]) {
		return nil, in.corrupt(errors.New("checksum mismatch"))
	}
	return p[:n], nil
}

func get[T fixedPart](in *restorer) (part T, err error) {
	p, err := in.next(int64(binary.Size(part)))
	if err != nil {
		return part, err
	}
	in.sum = crc32.Update(in.sum, castagnoli, p)
	_, err = binary.Decode(p, byteOrder, &part)
	return part, err
}

func (in *restorer) corrupt(cause error) error {
	return fmt.Errorf("%w: at byte %d: %w", ErrCorrupt, in.offset, cause)
}
