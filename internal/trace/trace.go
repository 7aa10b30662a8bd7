// Package trace reads and makes up sequences of cache requests.
package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a trace.
const (
	MaxLine     = 1 << 20
	MaxRequests = math.MaxInt32
)

// A Trace is a sequence of requests. It stores each distinct key once, and four
// bytes for each request.
type Trace struct {
	Keys     []string
	Requests []int32 // indexes into Keys

	ids map[string]int32
}

// Add appends a request.
func (t *Trace) Add(key []byte) {
	id, ok := t.ids[string(key)]
	if !ok {
		if t.ids == nil {
			t.ids = make(map[string]int32)
		}
		id = int32(len(t.Keys))
		t.Keys = append(t.Keys, string(key))
		t.ids[t.Keys[id]] = id
	}
	t.Requests = append(t.Requests, id)
}

// ReadFile appends the requests in a file. A name that ends in .gz is
// decompressed. Errors name the file.
func (t *Trace) ReadFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read

	var r io.Reader = file
	if strings.HasSuffix(strings.ToLower(name), ".gz") {
		if r, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("%s: empty, damaged or not gzip: %w", name, err)
		}
	}
	return t.Read(name, r)
}

// Read appends one request for each line that is not blank. Space around a key
// is not part of it. Errors start with name.
func (t *Trace) Read(name string, r io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, MaxLine+len("\r\n"))
	lines.Split(scanLines)
	before, number := len(t.Requests), 1
	for ; lines.Scan(); number++ {
		if err := t.addLine(lines.Bytes()); err != nil {
			return fmt.Errorf("%s: line %d %w", name, number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s: line %d %w", name, number, errLongLine)
	case err != nil:
		return fmt.Errorf("%s: damaged or unreadable near line %d: %w", name, number, err)
	case len(t.Requests) == before:
		return fmt.Errorf("%s: empty: want one key a line", name)
	}
	return nil
}

var errLongLine = errors.New("is longer than 1 MiB: want one key a line")

func (t *Trace) addLine(line []byte) error {
	switch key := bytes.TrimSpace(line); {
	case len(line) > MaxLine:
		return errLongLine
	case bytes.IndexByte(key, 0) >= 0:
		return errors.New("is not text: a gzip trace needs a name that ends in .gz")
	case len(t.Requests) == MaxRequests:
		return fmt.Errorf("is past the limit of %d requests", MaxRequests)
	case len(key) > 0:
		t.Add(key)
	}
	return nil
}

// scanLines is bufio.ScanLines, for which a lone CR also ends a line.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}
