package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the limit of a line's length.
const MaxLine = 1 << 20

// lines reads text whatever its line endings and byte-order mark.
type lines struct {
	scanner  *bufio.Scanner
	limit    int
	number   int // of the last line read
	searched int // bytes of the next line that are known not to end it
	err      error

	// For Read.
	edit   func(line []byte) []byte // may be nil
	unread []byte
}

func newLines(r io.Reader, limit int) *lines {
	l := &lines{scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop))), limit: limit}
	l.scanner.Buffer(nil, limit+len("\r\n"))
	l.scanner.Split(l.split)
	return l
}

// split is bufio.ScanLines, for which a lone CR also ends a line.
func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := l.searched + bytes.IndexAny(data[l.searched:], "\r\n")
	switch {
	case end < l.searched && !atEOF:
		l.searched = len(data)
		return 0, nil, nil
	case end >= l.searched && data[end] == '\r' && end+1 < len(data) && data[end+1] != '\n':
		l.searched = 0
		return end + 1, data[:end], nil
	}
	l.searched = 0
	return bufio.ScanLines(data, atEOF)
}

// next returns a line that is good until the next call, or io.EOF.
func (l *lines) next() ([]byte, error) {
	if l.err != nil {
		return nil, l.err
	}
	l.number++
	scanned := l.scanner.Scan()
	switch line, err := l.scanner.Bytes(), l.scanner.Err(); {
	case err != nil && !errors.Is(err, bufio.ErrTooLong):
		l.err = fmt.Errorf("damaged or unreadable near line %d: %w", l.number, err)
	case err != nil || len(line) > l.limit:
		l.err = fmt.Errorf("line %d is longer than %d MiB: want one request a line", l.number, l.limit>>20)
	case !scanned:
		l.err = io.EOF
	case bytes.IndexByte(line, 0) >= 0:
		l.err = fmt.Errorf("line %d is not text: it holds a NUL byte, as binary data and UTF-16 without a byte-order mark do", l.number)
	default:
		return line, nil
	}
	return nil, l.err
}

// Read gives the same text with a newline after each line.
func (l *lines) Read(p []byte) (int, error) {
	if len(l.unread) == 0 {
		line, err := l.next()
		if err != nil {
			return 0, err
		}
		if l.edit != nil {
			line = l.edit(line)
		}
		l.unread = append(append(l.unread, line...), '\n')
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

// eachLine calls use with each line that is not blank, less the space around it.
// An error from use reads on from "line 12".
func eachLine(r io.Reader, limit int, use func(line string) error) error {
	for l := newLines(r, limit); ; {
		raw, err := l.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if line := strings.TrimSpace(string(raw)); line != "" {
			if err := use(line); err != nil {
				return fmt.Errorf("line %d %w", l.number, err)
			}
		}
	}
}
