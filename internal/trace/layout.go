package trace

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Layout says how files hold their requests. Its fields are cachereplay's
// flags, and errors call them so. The zero value is one key a line.
type Layout struct {
	Format string // one of Formats; if empty, lines whose separator is found by looking
	Key    string // a field's number, from 1, or its name in the header; "0" is the whole line
	Cost   string // likewise, or "bytes" in a format that gives sizes
}

// Formats lists the values of Layout.Format.
const Formats = "csv, tsv, space, semicolon, pipe, common, combined, redis, arc or oracleGeneral"

const wholeLine = "0"

var separatorOfFormat = map[string]rune{"": 0, "csv": ',', "tsv": '\t', "space": ' ', "semicolon": ';', "pipe": '|'}

// A reader appends the requests of one file, which is no longer compressed.
type reader func(*Trace, io.Reader) error

// fixedFormats are those that say for themselves where the key is.
var fixedFormats = map[string]struct {
	read     reader
	hasSizes bool
}{
	"common":        {readAccessLog, true},
	"combined":      {readAccessLog, true},
	"redis":         {readRedisMonitor, false},
	"arc":           {readARC, false},
	"oraclegeneral": {readOracleGeneral, true},
}

func (l Layout) reader() (reader, error) {
	name := strings.ToLower(l.Format)
	if separator, ok := separatorOfFormat[name]; ok {
		return l.readerOfFields(separator)
	}
	switch format, ok := fixedFormats[name]; {
	case !ok:
		return nil, fmt.Errorf("-format is %q, want %s", l.Format, Formats)
	case l.Key != "":
		return nil, fmt.Errorf("-format %s has its own key: leave out -key", l.Format)
	case l.Cost != "" && !format.hasSizes:
		return nil, fmt.Errorf("-format %s gives no sizes: leave out -cost", l.Format)
	case l.Cost != "" && l.Cost != "bytes" && l.Cost != "size":
		return nil, fmt.Errorf("-cost is %q, but -format %s has only -cost bytes", l.Cost, l.Format)
	default:
		return format.read, nil
	}
}

func (l Layout) readerOfFields(separator rune) (reader, error) {
	switch {
	case l == Layout{}:
		return readLikelyKeys, nil
	case l.Key == wholeLine && l.Cost == "":
		return readKeys, nil
	case l.Key == "" || l.Key == wholeLine:
		return nil, errors.New("-key must say which field is the key, by its number from 1 or its name")
	}
	for _, field := range []string{l.Key, l.Cost} {
		if n, err := strconv.Atoi(field); err == nil && n < 1 {
			return nil, fmt.Errorf("there is no field %d: -key and -cost count from 1", n)
		}
	}
	return func(t *Trace, r io.Reader) error { return readFields(t, r, separator) }, nil
}
