package pgfeed

import (
	"bytes"
	"encoding"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

// A keyFormat says how the text of a row's key columns makes a K.
type keyFormat[K comparable] struct {
	parts    []part
	isStruct bool // the parts are K's fields, not K itself
}

// A part is what one column fills.
type part struct {
	goType reflect.Type

	// columnTypes are those whose equality is goType's. With none, the user's own
	// code parses the text, and vouches for that.
	columnTypes []string

	set setter

	// setNumber, if any, takes the place of set on a column of numbers.
	setNumber setter
}

type setter func(to reflect.Value, text []byte) error

func holdsNumbers(c catalog.Column) bool {
	return slices.Contains([]string{"int2", "int4", "int8", "oid", "numeric"}, c.BaseType)
}

// errOutOfRange marks a key that nobody can ask for.
var errOutOfRange = errors.New("the number does not fit in the key type")

func newKeyFormat[K comparable](columns int, parse func(string) (K, error)) (*keyFormat[K], error) {
	t := reflect.TypeFor[K]()
	if parse != nil {
		if columns > 1 {
			return nil, errors.New("pgfeed: ParseKey is set beside several KeyColumns, want fields that implement encoding.TextUnmarshaler")
		}
		return &keyFormat[K]{parts: []part{{goType: t, set: func(to reflect.Value, text []byte) (err error) {
			*to.Addr().Interface().(*K), err = parse(string(text))
			return err
		}}}}, nil
	}
	if p, ok := partFor(t); ok && columns == 1 {
		return &keyFormat[K]{parts: []part{p}}, nil
	}
	if t.Kind() != reflect.Struct || t.NumField() != columns {
		if columns == 1 {
			return nil, fmt.Errorf("pgfeed: ParseKey is required for keys of type %v in one column", t)
		}
		return nil, fmt.Errorf("pgfeed: KeyColumns has %d names, want the key type %v to be a struct with as many fields", columns, t)
	}
	f := &keyFormat[K]{isStruct: true}
	for field := range t.Fields() {
		p, ok := partFor(field.Type)
		if !ok || field.Name == "_" {
			return nil, fmt.Errorf("pgfeed: KeyColumns cannot fill field %s of %v, "+
				"want a named integer, string, bool, [16]byte or encoding.TextUnmarshaler", field.Name, t)
		}
		f.parts = append(f.parts, p)
	}
	return f, nil
}

func partFor(t reflect.Type) (_ part, ok bool) {
	switch zero := reflect.Zero(t); {
	case zero.CanInt() || zero.CanUint():
		if unmarshals(t) {
			// An id that is written in hex is 10 in an integer column, and "a" in one of text.
			return part{goType: t, set: unmarshal, setNumber: setInteger}, true
		}
		return part{goType: t, columnTypes: []string{"int2", "int4", "int8"}, set: setInteger}, true
	case unmarshals(t):
		return part{goType: t, set: unmarshal}, true
	case t.Kind() == reflect.String:
		return part{goType: t, columnTypes: []string{"text", "varchar", "enum"}, set: setString}, true
	case t.Kind() == reflect.Bool:
		return part{goType: t, columnTypes: []string{"bool"}, set: setBool}, true
	case t.ConvertibleTo(reflect.TypeFor[[16]byte]()):
		return part{goType: t, columnTypes: []string{"uuid"}, set: setUUID}, true
	}
	return part{}, false
}

func unmarshals(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func unmarshal(to reflect.Value, text []byte) error {
	to.SetZero()
	return to.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(text)
}

func setInteger(to reflect.Value, text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	switch {
	case err != nil:
		return err
	case to.CanInt() && !to.OverflowInt(n):
		to.SetInt(n)
	case to.CanUint() && n >= 0 && !to.OverflowUint(uint64(n)):
		to.SetUint(uint64(n))
	default:
		return errOutOfRange
	}
	return nil
}

func setString(to reflect.Value, text []byte) error {
	to.SetString(string(text))
	return nil
}

func setBool(to reflect.Value, text []byte) error {
	to.SetBool(string(text) == "t")
	return nil
}

func setUUID(to reflect.Value, text []byte) error {
	_, err := hex.Decode(to.Bytes(), bytes.ReplaceAll(text, []byte("-"), nil))
	return err
}

func (f *keyFormat[K]) columns() int { return len(f.parts) }

// A parser fills one K again and again, for one goroutine.
type parser[K comparable] struct {
	key    K
	parts  []part
	fields []reflect.Value // of key
}

func (f *keyFormat[K]) newParser(columns []catalog.Column) *parser[K] {
	p := &parser[K]{parts: slices.Clone(f.parts)}
	for i, c := range columns {
		if part := &p.parts[i]; part.setNumber != nil && holdsNumbers(c) {
			part.set = part.setNumber
		}
	}
	whole := reflect.ValueOf(&p.key).Elem()
	if !f.isStruct {
		p.fields = []reflect.Value{whole}
		return p
	}
	for _, field := range whole.Fields() {
		// Through its address, an unexported field can be set too.
		p.fields = append(p.fields, reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
	}
	return p
}

// parse returns false for a row that no K stands for, and with an error.
func (p *parser[K]) parse(text wal.Key) (_ K, ok bool, _ error) {
	for i := range p.parts {
		if err := p.parts[i].set(p.fields[i], text[i]); errors.Is(err, errOutOfRange) {
			return p.key, false, nil
		} else if err != nil {
			return p.key, false, server.Errorf("ParseKey or UnmarshalText of %v failed: %w", p.parts[i].goType, err)
		}
	}
	return p.key, true, nil
}

// check refuses a column in which the loader could find a row by a K that the
// feed never reports. shape is table itself, or one of its dependents.
func (f *keyFormat[K]) check(shape, table *catalog.Shape, facts server.Facts) error {
	for i, c := range shape.KeyColumns {
		problem := f.parts[i].mismatch(c, shape != table, facts)
		if own := table.KeyColumns[i]; f.parts[i].setNumber != nil && holdsNumbers(c) != holdsNumbers(own) {
			problem = fmt.Sprintf("is %s and that of %s is %s, so they spell a %v differently; give ParseKey, or use columns of one type",
				c.Type, table.Name(), own.Type, f.parts[i].goType)
		}
		if problem != "" {
			return server.Errorf("column %s of %s %s", server.Quote(c.Name), shape.Name(), problem)
		}
	}
	return nil
}

func (p part) mismatch(c catalog.Column, dependent bool, facts server.Facts) string {
	const (
		foldKeys = "pass the cache keys in lower case, and give ParseKey: " +
			"func(s string) (string, error) { return strings.ToLower(s), nil }"
		ownType = "use a key type with one value for each key, and ParseKey"
	)
	isString, byUser := p.goType.Kind() == reflect.String, p.columnTypes == nil
	isASCII := slices.Contains([]string{"int2", "int4", "int8", "uuid", "bool"}, c.BaseType)
	switch {
	case isString && !c.Deterministic:
		return "has a nondeterministic collation, under which different strings are equal; " + ownType
	case isString && c.BaseType == "bpchar":
		return "is " + c.Type + ", in which trailing spaces do not count; " + ownType
	case isString && c.BaseType == "uuid":
		return "is uuid, which different strings can spell (upper case, for one); use a key type such as [16]byte"
	case isString && !byUser && c.BaseType == "citext":
		return "is citext, in which different strings are equal; " + foldKeys
	case isString && !byUser && c.Folded && !dependent:
		return "has an index on its lower or upper case, so a loader may find a row by other spellings; " + foldKeys +
			"; if the loader matches exactly, give a ParseKey that returns its argument"
	case !byUser && !slices.Contains(p.columnTypes, c.BaseType):
		return fmt.Sprintf("is %s, whose equality is not that of the key type %v; use a matching key type, or give ParseKey", c.Type, p.goType)
	case !isASCII && !facts.KnownEncoding:
		return "is in a " + facts.Encoding + " database, and the feed cannot tell in which encoding the loaders spell it; " +
			"add their client_encoding to DSN, or give pgfeed.Connect their Pool"
	}
	return ""
}
