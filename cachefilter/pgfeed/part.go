package pgfeed

import (
	"bytes"
	"encoding"
	"encoding/hex"
	"errors"
	"reflect"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
)

// A part is what one column fills: a key, or a field of one.
type part struct {
	goType reflect.Type

	// builtIn reads the spellings whose equality is goType's.
	builtIn map[spelling]setter

	// byUser, if any, reads all others. The user vouches for its equality.
	byUser setter
}

type setter func(to reflect.Value, text []byte) error

// A spelling is how a kind of column prints its values.
type spelling int

const (
	unknown spelling = iota
	integer
	number // which need not be an integer
	characters
	boolean
	hexUUID
	hexBytes
)

var spellings = map[string]spelling{
	"int2": integer, "int4": integer, "int8": integer, "oid": number, "numeric": number,
	"text": characters, "varchar": characters, "enum": characters,
	"bool": boolean, "uuid": hexUUID, "bytea": hexBytes,
}

// errDoesNotFit marks a key that nobody can ask for.
var errDoesNotFit = errors.New("the value does not fit in the key type")

func partFor(t reflect.Type) (_ part, ok bool) {
	p := part{goType: t, builtIn: make(map[spelling]setter)}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		p.byUser = unmarshal
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt() || zero.CanUint():
		// An id that is written in hex is 10 in an integer column, and "a" in one of text.
		if p.builtIn[integer] = setInteger; p.byUser != nil {
			p.builtIn[number] = setInteger
		}
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		// A ULID is stored as a uuid, but its own text is another.
		if p.builtIn[hexBytes] = setArray; t.Len() == 16 && !p.unmarshalsUUID() {
			p.builtIn[hexUUID] = setUUID
		}
	case p.byUser != nil:
	case t.Kind() == reflect.String:
		p.builtIn[characters], p.builtIn[hexBytes] = setString, setByteString
	case t.Kind() == reflect.Bool:
		p.builtIn[boolean] = setBool
	case t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[pgtype.UUID]()):
		p.builtIn[hexUUID] = setPgtypeUUID
	}
	return p, len(p.builtIn) > 0 || p.byUser != nil
}

func (p part) unmarshalsUUID() bool {
	return p.byUser != nil && p.byUser(reflect.New(p.goType).Elem(), []byte("01234567-89ab-4def-8123-456789abcdef")) == nil
}

// setterFor returns nil if the column's values do not make a goType.
func (p part) setterFor(c catalog.Column) (_ setter, byUser bool) {
	if set := p.builtIn[spellings[c.BaseType]]; set != nil {
		return set, false
	}
	return p.byUser, p.byUser != nil
}

// spelling is the same for two columns that one setter reads.
func (p part) spelling(c catalog.Column) spelling {
	s := spellings[c.BaseType]
	switch {
	case p.builtIn[s] == nil:
		return unknown
	case s == number:
		return integer
	}
	return s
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
		return errDoesNotFit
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

func setByteString(to reflect.Value, text []byte) error {
	raw, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`)))
	to.SetString(string(raw))
	return err
}

func setArray(to reflect.Value, text []byte) error {
	digits := bytes.TrimPrefix(text, []byte(`\x`))
	if len(digits) != hex.EncodedLen(to.Len()) {
		return errDoesNotFit
	}
	_, err := hex.Decode(to.Bytes(), digits)
	return err
}

func setUUID(to reflect.Value, text []byte) error {
	return setArray(to, bytes.ReplaceAll(text, []byte("-"), nil))
}

func setPgtypeUUID(to reflect.Value, text []byte) error {
	to.FieldByName("Valid").SetBool(true)
	return setUUID(to.FieldByName("Bytes"), text)
}
