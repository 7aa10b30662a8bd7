package pgfeed

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
)

// A keyCodec turns PostgreSQL's text for a key into a K.
type keyCodec[K comparable] struct {
	parse             func(string) (K, error) // the user's, or nil
	isText, isInteger bool                    // K's kind
}

func newKeyCodec[K comparable](parse func(string) (K, error)) (keyCodec[K], error) {
	zero := reflect.Zero(reflect.TypeFor[K]())
	c := keyCodec[K]{parse, zero.Kind() == reflect.String, zero.CanInt() || zero.CanUint()}
	if parse == nil && !c.isText && !c.isInteger {
		return c, fmt.Errorf("pgfeed: ParseKey is required for keys of type %v, which is neither a string nor an integer", zero.Type())
	}
	return c, nil
}

// append adds the key that text stands for. It skips a NULL, and a number that
// does not fit in K: nobody can ask for either.
func (c keyCodec[K]) append(keys []K, text []byte) ([]K, error) {
	if text == nil {
		return keys, nil
	}
	if c.parse != nil {
		key, err := c.parse(string(text))
		if err != nil {
			return keys, setupError("ParseKey failed: %w", err)
		}
		return append(keys, key), nil
	}

	keys = append(keys, *new(K))
	key := reflect.ValueOf(&keys[len(keys)-1]).Elem()
	if c.isText {
		key.SetString(string(text))
		return keys, nil
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	switch {
	case err == nil && key.CanInt() && !key.OverflowInt(n):
		key.SetInt(n)
	case err == nil && key.CanUint() && n >= 0 && !key.OverflowUint(uint64(n)):
		key.SetUint(uint64(n))
	default:
		keys = keys[:len(keys)-1]
	}
	return keys, err
}

// check refuses a column in which the loader could find a row by a K that the
// feed never reports.
func (c keyCodec[K]) check(t target, col column) error {
	toText := fmt.Sprintf(`ALTER TABLE %s ALTER COLUMN %s TYPE text COLLATE "default"`, t.table, quote(t.column))
	switch {
	case c.isText && !col.deterministic:
		return setupError("column %s has a nondeterministic collation, under which different strings are equal; run: %s", quote(t.column), toText)
	case c.isText && (col.baseType == "citext" || col.baseType == "bpchar"):
		return setupError("column %s is %s, in which different strings are equal; run: %s", quote(t.column), col.typeName, toText)
	case c.isText && col.baseType == "uuid":
		return setupError("column %s is uuid, which different strings can spell (upper case, for one); use a key type such as [16]byte, with ParseKey", quote(t.column))
	case c.parse != nil,
		c.isText && slices.Contains([]string{"text", "varchar"}, col.baseType),
		c.isInteger && slices.Contains([]string{"int2", "int4", "int8"}, col.baseType):
		return nil
	}
	return setupError("column %s is %s, whose equality is not that of the key type %v; use a matching key type, or give ParseKey",
		quote(t.column), col.typeName, reflect.TypeFor[K]())
}
