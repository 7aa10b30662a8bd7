package segmented

import (
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// The format is specified in docs/snapshot-format.md.
const formatVersion = 1

var (
	magic      = [8]byte{'C', 'U', 'C', 'K', 'O', 'O', 'S', 'F'}
	byteOrder  = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// preamble begins a snapshot of any version.
type preamble struct {
	Magic   [8]byte
	Version uint32
}

type header struct {
	Seed  uint64
	Shape segment.Shape
}

// WriteTo streams a snapshot of the filter to w.
//
// It is safe beside other calls: the snapshot holds every key that is present
// from the start of the call to its end. It copies one segment at a time, and
// holds no lock while it writes. The snapshot includes the seed.
func (f *Filter) WriteTo(w io.Writer) (int64, error) {
	if f.isZero() {
		return 0, errZeroFilter
	}
	d, out := f.dir.Load(), &checkedWriter{w: w}
	put(out, preamble{magic, formatVersion})
	put(out, header{d.Seed, d.Layout.Shape})
	out.seal()

	var record segment.Record
	for s := range d.Segments {
		err := s.Encode(&record, func(r *segment.Record) error {
			put(out, r.RecordHeader)
			out.write(r.Body)
			out.seal()
			return out.err
		})
		if err != nil {
			break
		}
	}
	return out.written, out.err
}

// A checkedWriter keeps a running checksum, and stops at its first error.
type checkedWriter struct {
	w       io.Writer
	sum     uint32
	written int64
	err     error
}

func (c *checkedWriter) write(p []byte) {
	c.sum = crc32.Update(c.sum, castagnoli, p)
	c.send(p)
}

// seal writes the checksum of all the data so far, earlier checksums excepted.
func (c *checkedWriter) seal() { c.send(byteOrder.AppendUint32(nil, c.sum)) }

func (c *checkedWriter) send(p []byte) {
	if c.err != nil {
		return
	}
	n, err := c.w.Write(p)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	c.written, c.err = c.written+int64(n), err
}

// fixedPart lists the structs that a snapshot stores field by field.
type fixedPart interface {
	preamble | header | segment.RecordHeader
}

func put[T fixedPart](c *checkedWriter, part T) {
	p, _ := binary.Append(nil, byteOrder, part) // fails only for a type of no fixed size
	c.write(p)
}
