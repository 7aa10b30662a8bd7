// Package keycopy copies the strings in a key. Some HTTP frameworks hand out
// strings that borrow a buffer which they reuse, and such a key would change
// while it is stored.
package keycopy

import (
	"reflect"
	"strings"
	"unsafe"
)

// A Copier copies keys of one type.
type Copier[K comparable] struct {
	isString bool
	parts    parts
}

// For returns the copier for K. It reaches the strings in struct fields, arrays
// and interfaces. A pointer is compared by its address, and is left alone.
func For[K comparable]() Copier[K] {
	t := reflect.TypeFor[K]()
	return Copier[K]{isString: t.Kind() == reflect.String, parts: partsOf(t)}
}

// Copy returns a key that equals key and shares none of its strings' bytes.
func (c *Copier[K]) Copy(key K) K {
	for _, offset := range c.parts.strings {
		cloneAt(unsafe.Add(unsafe.Pointer(&key), offset))
	}
	if len(c.parts.interfaces) > 0 {
		return c.copyInterfaces(key)
	}
	return key
}

// copyInterfaces is apart because reflection moves its key to the heap.
func (c *Copier[K]) copyInterfaces(key K) K {
	c.parts.copyInterfaces(unsafe.Pointer(&key))
	return key
}

// Len returns the length of a key of a string type, or else -1.
func (c *Copier[K]) Len(key K) int {
	if !c.isString {
		return -1
	}
	return len(*(*string)(unsafe.Pointer(&key)))
}

// CopyInto is Copy for a key of a string type, with the bytes put in room. That
// must be long enough, and never change afterwards.
func (c *Copier[K]) CopyInto(room []byte, key K) K {
	s := (*string)(unsafe.Pointer(&key))
	*s = unsafe.String(unsafe.SliceData(room), copy(room, *s))
	return key
}

func cloneAt(p unsafe.Pointer) { *(*string)(p) = strings.Clone(*(*string)(p)) }

// parts says where in a value its strings and interfaces are.
type parts struct {
	strings    []uintptr
	interfaces []field
}

type field struct {
	offset uintptr
	typ    reflect.Type
}

func partsOf(t reflect.Type) (p parts) {
	p.add(t, 0)
	return p
}

func (p *parts) add(t reflect.Type, offset uintptr) {
	switch t.Kind() {
	case reflect.String:
		p.strings = append(p.strings, offset)
	case reflect.Interface:
		p.interfaces = append(p.interfaces, field{offset, t})
	case reflect.Struct:
		for i := range t.NumField() {
			p.add(t.Field(i).Type, offset+t.Field(i).Offset)
		}
	case reflect.Array:
		for i := range uintptr(t.Len()) {
			p.add(t.Elem(), offset+i*t.Elem().Size())
		}
	}
}

func (p *parts) copyInterfaces(value unsafe.Pointer) {
	for _, f := range p.interfaces {
		box := reflect.NewAt(f.typ, unsafe.Add(value, f.offset)).Elem()
		if box.IsNil() {
			continue
		}
		inner := partsOf(box.Elem().Type())
		if inner.strings == nil && inner.interfaces == nil {
			continue
		}
		fresh := reflect.New(box.Elem().Type())
		fresh.Elem().Set(box.Elem())
		for _, offset := range inner.strings {
			cloneAt(unsafe.Add(fresh.UnsafePointer(), offset))
		}
		inner.copyInterfaces(fresh.UnsafePointer())
		box.Set(fresh.Elem())
	}
}
