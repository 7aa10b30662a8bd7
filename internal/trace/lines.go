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

// topBytes is how much of a file is looked at to find its layout.
const topBytes = 1 << 16

// lines reads text whatever its line endings and byte-order mark.
type lines struct {
	scanner  *bufio.Scanner
	limit    int
	number   int      // of the last line that next gave
	ahead    []string // scanned, and not yet given
	searched int      // bytes of the line being scanned that are known not to end it
	err      error    // what follows the lines ahead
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

// scan adds a line to those ahead, or sets err.
func (l *lines) scan() {
	scanned, number := l.scanner.Scan(), l.number+len(l.ahead)+1
	switch line, err := l.scanner.Text(), l.scanner.Err(); {
	case err != nil && !errors.Is(err, bufio.ErrTooLong):
		l.err = fmt.Errorf("damaged or unreadable near line %d: %w", number, err)
	case err != nil || len(line) > l.limit:
		l.err = fmt.Errorf("line %d is longer than %d MiB: want one request a line", number, l.limit>>20)
	case !scanned:
		l.err = io.EOF
	case strings.Contains(line, "\x00"):
		l.err = fmt.Errorf("line %d is not text: it holds a NUL byte, as binary data and UTF-16 without a byte-order mark do", number)
	default:
		l.ahead = append(l.ahead, strings.TrimPrefix(line, "\ufeff")) // of a file that was joined on
	}
}

// peek returns the lines that start in the next size bytes. It leaves them for next.
func (l *lines) peek(size int) []string {
	n := 0
	for ; size > 0; n++ {
		if n == len(l.ahead) && l.err == nil {
			l.scan()
		}
		if n == len(l.ahead) {
			break
		}
		size -= len(l.ahead[n]) + len("\n")
	}
	return l.ahead[:n]
}

// next returns a line, or io.EOF.
func (l *lines) next() (string, error) {
	if len(l.peek(1)) == 0 {
		return "", l.err
	}
	line := l.ahead[0]
	l.ahead, l.number = l.ahead[1:], l.number+1
	return line, nil
}

// each calls use with each line that is not blank. An error from use reads on from
// "line 12".
func (l *lines) each(use func(line string) error) error {
	for {
		switch line, err := l.next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !isBlank(line):
			if err := use(line); err != nil {
				return fmt.Errorf("line %d %w", l.number, err)
			}
		}
	}
}

// eachLine is lines.each, less the space around each line.
func eachLine(r io.Reader, limit int, use func(line string) error) error {
	return newLines(r, limit).each(func(line string) error { return use(strings.TrimSpace(line)) })
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// mostly reports whether more than half of the lines that are not blank pass a test.
func mostly(lines []string, passes func(string) bool) bool {
	lead := 0
	for _, line := range lines {
		if passes(line) {
			lead++
		} else if !isBlank(line) {
			lead--
		}
	}
	return lead > 0
}
