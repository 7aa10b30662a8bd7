package redisfeed

import (
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// maxKey is the most bytes that a key may take in a message.
const maxKey = 1 << 20

var errBadKey = fmt.Errorf("%w: a key cannot be decoded, although the sender's type has the same name and structure", guard.ErrSetup)

// A codec turns keys into bytes and back, for one goroutine at a time. Equal
// keys give the same bytes, and those bytes give an equal key. A key for which
// that would not hold gets an error.
type codec[K comparable] struct {
	key    K
	fields []field // of key
	layout string  // K's name and structure; processes that agree on it agree on the bytes
	buffer []byte
	reader reader
}

// A field writes and reads one indivisible part of a codec's key.
type field struct {
	write func(to []byte) ([]byte, error)
	read  func(from *reader)
}

func newCodec[K comparable]() (*codec[K], error) {
	c := new(codec[K])
	var err error
	if c.fields, c.layout, err = fieldsOf(reflect.ValueOf(&c.key).Elem()); err != nil {
		return nil, fmt.Errorf("redisfeed: keys of type %v cannot be sent to another process: %w", reflect.TypeFor[K](), err)
	}
	return c, nil
}

// encode returns bytes that are valid until its next call.
func (c *codec[K]) encode(key K) (_ []byte, err error) {
	c.key = key
	b := c.buffer[:0]
	for _, f := range c.fields {
		if b, err = f.write(b); err != nil {
			return nil, fmt.Errorf("a key of type %T cannot be sent: %w", key, err)
		}
	}
	if len(b) > maxKey {
		return nil, fmt.Errorf("a key takes %d bytes, want at most %d", len(b), maxKey)
	}
	c.buffer = b
	return b, nil
}

func (c *codec[K]) decode(encoded []byte) (K, error) {
	c.reader = reader{rest: encoded}
	for _, f := range c.fields {
		f.read(&c.reader)
	}
	if c.reader.failed || len(c.reader.rest) > 0 {
		return c.key, errBadKey
	}
	return c.key, nil
}

// fieldsOf takes v apart as == does. Only a type that holds a pointer, which
// means nothing in another process, is asked to marshal itself.
func fieldsOf(v reflect.Value) (_ []field, layout string, _ error) {
	t := v.Type()
	if f, ok := plainField(v); ok {
		return []field{f}, fmt.Sprint(t.Name(), " ", t.Kind(), " ", sizeOf(t)), nil
	}
	if t.ConvertibleTo(reflect.TypeFor[time.Time]()) {
		return []field{timeField((*time.Time)(v.Addr().UnsafePointer()))}, t.Name() + " time", nil
	}
	fields, layout, err := fieldsWithin(v)
	if text, ok := v.Addr().Interface().(textual); ok && err != nil {
		return []field{textField(v, text)}, t.Name() + " text", checkEqualParses(t)
	}
	return fields, t.Name() + " " + layout, err
}

// sizeOf tells an int of 32 bits from one of 64, and arrays by their length.
func sizeOf(t reflect.Type) uintptr {
	if t.Kind() == reflect.String {
		return 0
	}
	return t.Size()
}

func fieldsWithin(v reflect.Value) (all []field, layout string, err error) {
	var layouts []string
	add := func(name string, part reflect.Value) {
		// Through its address, an unexported field can be set too.
		fields, layout, partErr := fieldsOf(reflect.NewAt(part.Type(), part.Addr().UnsafePointer()).Elem())
		all, layouts, err = append(all, fields...), append(layouts, name+" "+layout), errors.Join(err, partErr)
	}
	switch v.Kind() {
	case reflect.Struct:
		for f, part := range v.Fields() {
			if f.Name != "_" {
				add(f.Name, part)
			}
		}
	case reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			add("", v.Index(i))
		}
	default:
		err = fmt.Errorf("it holds a %v; use numbers, strings, arrays and structs, or a type with MarshalText and UnmarshalText", v.Type())
	}
	return all, "{" + strings.Join(layouts, ";") + "}", err
}

func plainField(v reflect.Value) (_ field, ok bool) {
	switch {
	case v.CanInt():
		return field{
			func(b []byte) ([]byte, error) { return binary.AppendVarint(b, v.Int()), nil },
			func(r *reader) { n := r.int(); v.SetInt(n); r.require(v.Int() == n) },
		}, true
	case v.CanUint():
		return field{
			func(b []byte) ([]byte, error) { return binary.AppendUvarint(b, v.Uint()), nil },
			func(r *reader) { n := r.uint(); v.SetUint(n); r.require(v.Uint() == n) },
		}, true
	case v.CanFloat():
		return field{
			func(b []byte) ([]byte, error) { return appendFloat(b, v.Float()) },
			func(r *reader) { x := math.Float64frombits(r.uint()); v.SetFloat(x); r.require(v.Float() == x) },
		}, true
	case v.Kind() == reflect.Bool:
		return field{
			func(b []byte) ([]byte, error) { return appendBool(b, v.Bool()), nil },
			func(r *reader) { v.SetBool(r.bool()) },
		}, true
	case v.Kind() == reflect.String:
		return field{
			func(b []byte) ([]byte, error) { return appendSized(b, v.String()), nil },
			func(r *reader) { v.SetString(string(r.sized())) },
		}, true
	case v.Kind() == reflect.Array && v.Type().Elem().Kind() == reflect.Uint8:
		bytes := v.Bytes()
		return field{
			func(b []byte) ([]byte, error) { return append(b, bytes...), nil },
			func(r *reader) { copy(bytes, r.take(uint64(len(bytes)))) },
		}, true
	}
	return field{}, false
}

func appendFloat(b []byte, x float64) ([]byte, error) {
	switch {
	case math.IsNaN(x):
		return nil, errors.New("NaN equals no key")
	case x == 0:
		x = 0 // and not -0, which equals it
	}
	return binary.AppendUvarint(b, math.Float64bits(x)), nil
}

// timeField keeps a time's location, which == compares and MarshalText loses.
func timeField(t *time.Time) field {
	const utc, local, fixed = 0, 1, 2
	build := func(seconds, nanoseconds, zone, offset int64) time.Time {
		switch t := time.Unix(seconds, nanoseconds); zone {
		case utc:
			return t.UTC()
		case local:
			return t
		default:
			return t.In(time.FixedZone("", int(offset))) // one pointer for each whole hour
		}
	}
	return field{
		func(b []byte) ([]byte, error) {
			_, offset := t.Zone()
			seconds, nanoseconds := t.Unix(), int64(t.Nanosecond())
			for _, zone := range [...][2]int64{{utc, 0}, {local, 0}, {fixed, int64(offset)}} {
				if build(seconds, nanoseconds, zone[0], zone[1]) == *t { //nolint:staticcheck // keys are compared with ==
					for _, n := range [...]int64{seconds, nanoseconds, zone[0], zone[1]} {
						b = binary.AppendVarint(b, n)
					}
					return b, nil
				}
			}
			return nil, errors.New("its time has a monotonic reading or a location of its own; use Time.UTC")
		},
		func(r *reader) { *t = build(r.int(), r.int(), r.int(), r.int()) },
	}
}

type textual interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// textField is for a type such as netip.Addr. text is a pointer to v.
func textField(v reflect.Value, text textual) field {
	return field{
		func(b []byte) ([]byte, error) {
			if b = appendBool(b, v.IsZero()); v.IsZero() { // which may have no text
				return b, nil
			}
			marshalled, err := text.MarshalText()
			if err != nil {
				return nil, err
			}
			if back, err := parseText(v.Type(), marshalled); err != nil || !back.Equal(v) {
				return nil, fmt.Errorf("UnmarshalText does not give back an equal %v", v.Type())
			}
			return appendSized(b, marshalled), nil
		},
		func(r *reader) {
			if v.SetZero(); !r.bool() {
				r.require(text.UnmarshalText(r.sized()) == nil)
			}
		},
	}
}

func parseText(t reflect.Type, text []byte) (reflect.Value, error) {
	v := reflect.New(t)
	return v.Elem(), v.Interface().(textual).UnmarshalText(text)
}

// checkEqualParses refuses, before any key is seen, a number type that holds a
// new pointer for each value, as decimal types do.
func checkEqualParses(t reflect.Type) error {
	first, err := parseText(t, []byte("1"))
	if second, _ := parseText(t, []byte("1")); err == nil && !first.Equal(second) {
		return fmt.Errorf("two values of %v that UnmarshalText makes from one text are not equal", t)
	}
	return nil
}
