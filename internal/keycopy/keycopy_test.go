package keycopy

import (
	"testing"
	"unsafe"
)

func wantCopied[K comparable](t *testing.T, keyOf func(string) K) {
	t.Helper()
	buffer := []byte("old")
	c := For[K]()
	key := c.Copy(keyOf(unsafe.String(&buffer[0], 3)))
	if copy(buffer, "new"); key != keyOf("old") {
		t.Errorf("%T changed to %[1]v", key)
	}
}

type name string

func (name) method() {}

func TestCopySharesNoBytes(t *testing.T) {
	type nested struct {
		_     byte
		names [2]name
		boxed any
		empty any
		addr  *testing.T
	}
	wantCopied(t, func(s string) string { return s })
	wantCopied(t, func(s string) interface{ method() } { return name(s) })
	wantCopied(t, func(s string) any { return nested{names: [2]name{1: name(s)}, boxed: [1]any{s}, empty: nil, addr: t} })
	wantCopied(t, func(s string) [2]any { return [2]any{7, s} })
}

func TestKeyWithoutStringsIsCopiedForFree(t *testing.T) {
	c := For[[2]int]()
	if n := testing.AllocsPerRun(10, func() { c.Copy([2]int{1, 2}) }); n > 0 || c.Len([2]int{}) != -1 {
		t.Errorf("%v allocations", n)
	}
}
