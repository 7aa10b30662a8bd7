package pgfeed

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

// A keyFormat says how the text of a row's key columns makes a K.
type keyFormat[K comparable] struct {
	parts    []part
	isStruct bool // the parts are K's fields, not K itself
}

func newKeyFormat[K comparable](columns int, parse func(string) (K, error)) (*keyFormat[K], error) {
	t := reflect.TypeFor[K]()
	if parse != nil {
		if columns > 1 {
			return nil, errors.New("pgfeed: ParseKey is set beside several KeyColumns, want fields that implement encoding.TextUnmarshaler")
		}
		return &keyFormat[K]{parts: []part{{goType: t, byUser: func(to reflect.Value, text []byte) (err error) {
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
				"want a named integer, string, bool, byte array, pgtype.UUID or encoding.TextUnmarshaler", field.Name, t)
		}
		f.parts = append(f.parts, p)
	}
	return f, nil
}

func (f *keyFormat[K]) columns() int { return len(f.parts) }

// A parser fills one K again and again, for one goroutine.
type parser[K comparable] struct {
	key     K
	fields  []reflect.Value // of key
	setters []setter

	twice   bool // two parses of one text may differ
	charset server.Charset
	spelled []byte // reused
}

func (f *keyFormat[K]) newParser(columns []catalog.Column, charset server.Charset) *parser[K] {
	p := &parser[K]{twice: !equalByContent(reflect.TypeFor[K]()), charset: charset}
	for i, c := range columns {
		set, _ := f.parts[i].setterFor(c)
		p.setters = append(p.setters, set)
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

// equalByContent reports whether == compares all of a value, and no address or NaN.
func equalByContent(t reflect.Type) bool {
	switch zero := reflect.Zero(t); t.Kind() {
	case reflect.Array:
		return equalByContent(t.Elem())
	case reflect.Struct:
		return !slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return !equalByContent(f.Type) })
	default:
		return zero.CanInt() || zero.CanUint() || t.Kind() == reflect.String || t.Kind() == reflect.Bool
	}
}

// parse returns false for a row that no K stands for, and with an error.
func (p *parser[K]) parse(text wal.Key) (key K, ok bool, err error) {
	if key, ok, err = p.fill(text); !ok || !p.twice {
		return key, ok, err
	}
	if again, ok, err := p.fill(text); !ok || again == key {
		return key, ok, err
	}
	return key, false, server.Errorf("two keys of type %T that are parsed from one text are not ==, as when they hold a pointer or NaN, "+
		"so no caller's key would match; use a key type that == compares by its content, such as an integer or a string", key)
}

func (p *parser[K]) fill(columns wal.Key) (_ K, ok bool, _ error) {
	for i, text := range columns {
		if p.charset != nil {
			if p.spelled, ok = p.charset.Append(p.spelled[:0], text); !ok {
				return p.key, false, nil
			}
			text = p.spelled
		}
		if err := p.setters[i](p.fields[i], text); errors.Is(err, errDoesNotFit) {
			return p.key, false, nil
		} else if err != nil {
			return p.key, false, server.Errorf("ParseKey or UnmarshalText of %v failed: %w", p.fields[i].Type(), err)
		}
	}
	return p.key, true, nil
}

// check refuses a column in which the loader could find a row by a K that the
// feed never reports. shape is table itself, or one of its dependents.
func (f *keyFormat[K]) check(shape, table *catalog.Shape, facts server.Facts) error {
	for i, c := range shape.KeyColumns {
		part, own := f.parts[i], table.KeyColumns[i]
		c.Folded = c.Folded && shape == table
		problem := cmp.Or(part.mismatch(c, f.remedies()), encodingMismatch(c, facts))
		if problem == "" && part.spelling(c) != part.spelling(own) {
			problem = fmt.Sprintf("is %s and that of %s is %s, so they spell a %v differently; use columns of one type, or AnyRow",
				c.Type, table.Name(), own.Type, part.goType)
		}
		if problem != "" {
			return server.Errorf("column %s of %s %s", server.Quote(c.Name), shape.Name(), problem)
		}
	}
	return nil
}

// remedies are advice on reading a column with the user's own code.
type remedies struct{ parse, fold, keep string }

func (f *keyFormat[K]) remedies() remedies {
	if f.isStruct {
		const method = "give its field a type with an UnmarshalText method"
		return remedies{method, method + " that stores strings.ToLower(string(text))", method + " that stores the text as it is"}
	}
	return remedies{
		"give ParseKey",
		"give ParseKey: func(s string) (string, error) { return strings.ToLower(s), nil }",
		"give a ParseKey that returns its argument",
	}
}

func (p part) mismatch(c catalog.Column, r remedies) string {
	foldKeys := "pass the cache keys in lower case, and " + r.fold
	ownType := "use a type other than a string, with one value for each key, and " + r.parse
	isString := p.goType.Kind() == reflect.String
	set, byUser := p.setterFor(c)
	switch {
	case isString && !c.Deterministic:
		return "has a nondeterministic collation, under which different strings are equal; " + ownType
	case isString && c.BaseType == "bpchar":
		return "is " + c.Type + ", in which trailing spaces do not count; " + ownType
	case isString && c.BaseType == "uuid":
		return "is uuid, which different strings can spell (upper case, for one); use a key type such as [16]byte"
	case isString && !byUser && c.BaseType == "citext":
		return "is citext, in which different strings are equal; " + foldKeys
	case isString && !byUser && c.Folded:
		return "has an index on its lower or upper case, so a loader may find a row by other spellings; " + foldKeys +
			"; if the loader matches exactly, " + r.keep
	case set == nil:
		return fmt.Sprintf("is %s, whose equality is not that of the key type %v; use a matching key type, or %s", c.Type, p.goType, r.parse)
	}
	return ""
}

func encodingMismatch(c catalog.Column, facts server.Facts) string {
	switch e := facts.Encodings; {
	case slices.Contains([]string{"int2", "int4", "int8", "uuid", "bool", "bytea"}, c.BaseType): // always ASCII
	case e.Loaders == "":
		return "is in a " + e.Database + " database, and the feed cannot tell in which encoding the loaders spell it; " +
			"add their client_encoding to DSN, or give pgfeed.Connect their Pool"
	case e.Loaders != e.Feed && facts.Charset == nil:
		return "is read by the loaders as " + e.Loaders + ", to which the feed cannot convert it; set their client_encoding to UTF8 or " + e.Database
	}
	return ""
}
