package trace

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A Layout says how files hold their requests. Its fields are cachereplay's
// flags, and errors call them so. The zero value is one key a line.
type Layout struct {
	Format string // one of Formats; if empty, the first lines show it
	Key    string // a field's number, from 1, its name in the header, or its path in JSON; "0" is the whole line
	Cost   string // likewise, or "bytes" in a format that gives sizes
}

// Formats lists the values of Layout.Format.
const Formats = "csv, tsv, space, semicolon, pipe, json, common, combined, redis, arc or oracleGeneral"

const wholeLine = "0"

// formatsOfFields need -key. Each has its separator, or 0.
var formatsOfFields = map[string]rune{"": 0, "json": 0, "csv": ',', "tsv": '\t', "space": ' ', "semicolon": ';', "pipe": '|'}

func formatOf(separator rune) string {
	for format, its := range formatsOfFields {
		if its == separator {
			return format
		}
	}
	return ""
}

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
	if _, ok := formatsOfFields[name]; ok {
		return l.readerOfFields(name)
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

func (l Layout) readerOfFields(format string) (reader, error) {
	switch {
	case l.Key == wholeLine && l.Cost == "":
		return readKeys, nil
	case l.Key == wholeLine:
		return nil, errors.New("-key 0 takes the whole line, so no field is left for a cost: leave out -cost")
	}
	for _, field := range []string{l.Key, l.Cost} {
		if n, err := strconv.Atoi(field); err == nil && n < 1 {
			return nil, fmt.Errorf("there is no field %d: -key and -cost count from 1", n)
		}
	}
	return func(t *Trace, r io.Reader) error {
		text := newLines(r, MaxLine)
		switch top := text.peek(topBytes); {
		case format == "json" || format == "" && looksLikeJSON(top):
			return readJSON(t, text)
		case slices.ContainsFunc(top, fieldsDirective.MatchString):
			return readW3C(t, text, formatsOfFields[format])
		case l == Layout{}:
			return readLikelyKeys(t, text)
		case l.Key == "":
			return errors.New("-key must say which field is the key, by its number from 1 or its name; for an access log, use -format combined")
		}
		return readTable(t, text, formatsOfFields[format])
	}, nil
}
