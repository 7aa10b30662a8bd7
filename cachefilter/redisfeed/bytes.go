package redisfeed

import "encoding/binary"

// A reader takes values off the front of some bytes. If they run out or make no
// sense, it sets failed and returns zeros.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) require(ok bool) {
	if !ok {
		r.rest, r.failed = nil, true
	}
}

func (r *reader) take(n uint64) []byte {
	if r.require(n <= uint64(len(r.rest))); r.failed {
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if r.require(size > 0); !r.failed {
		r.rest = r.rest[size:]
	}
	return n
}

// int undoes binary.AppendVarint, which keeps the sign in the lowest bit.
func (r *reader) int() int64 {
	n := r.uint()
	return int64(n>>1) ^ -int64(n&1)
}

func (r *reader) bool() bool {
	n := r.uint()
	r.require(n <= 1)
	return n == 1
}

func (r *reader) sized() []byte { return r.take(r.uint()) }

func appendSized[S string | []byte](b []byte, s S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func appendBool(b []byte, yes bool) []byte {
	if yes {
		return append(b, 1)
	}
	return append(b, 0)
}
