package companion

import (
	"reflect"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/dgraph-io/ristretto/v2/z"
)

// A hasher gives the hashes that [z.KeyToHash] or the user's KeyToHash do.
//
// For the usual keys it reads the key's memory itself. That spares a miss the
// second hash, and any lookup a switch on the type, or for a named type reflection.
type hasher[K ristretto.Key] struct {
	keyToHash      func(K) (first, second uint64)
	isText, isWord bool
}

// These two are for keys of their kind alone. A slice starts as a string does.
func textOf[K ristretto.Key](key K) string { return *(*string)(unsafe.Pointer(&key)) }
func wordOf[K ristretto.Key](key K) uint64 { return *(*uint64)(unsafe.Pointer(&key)) }

func newHasher[K ristretto.Key](keyToHash func(K) (uint64, uint64)) hasher[K] {
	switch t := reflect.TypeFor[K](); {
	case keyToHash != nil:
		return hasher[K]{keyToHash: keyToHash}
	case t.Kind() == reflect.String || t.Kind() == reflect.Slice:
		return hasher[K]{isText: true, keyToHash: func(key K) (uint64, uint64) {
			return z.MemHashString(textOf(key)), xxhash.Sum64String(textOf(key))
		}}
	case t.Size() == 8:
		return hasher[K]{isWord: true, keyToHash: func(key K) (uint64, uint64) { return wordOf(key), 0 }}
	}
	return hasher[K]{keyToHash: z.KeyToHash[K]}
}
