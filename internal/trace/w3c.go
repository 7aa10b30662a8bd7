package trace

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// fieldsDirective matches the line that names the fields of a W3C or Zeek log.
var fieldsDirective = regexp.MustCompile(`(?i)^\s*#fields[:\s,;|]+(\S.*)`)

// A w3cLog is read by its latest #Fields line. Each of its rows is one line.
type w3cLog struct {
	trace     *Trace
	names     []string
	at        columns
	between   rune // the names
	separator rune // of the rows; the first row settles it, unless -format has
}

func readW3C(t *Trace, text *lines, separator rune) error {
	log := w3cLog{trace: t, separator: separator}
	return text.each(func(line string) error {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			return log.addRow(line)
		}
		if match := fieldsDirective.FindStringSubmatch(line); match != nil {
			return log.setNames(strings.TrimSpace(match[1]))
		}
		return nil
	})
}

func (w *w3cLog) setNames(list string) (err error) {
	w.between, _ = findSeparator(list)
	names, layout := splitLine(list, w.between), w.trace.Layout
	byNumber := !isFieldName(layout.Key) || layout.Cost != "" && !isFieldName(layout.Cost)
	switch {
	case layout.Key == "":
		return fmt.Errorf("names the fields of a log: give -key one of %s", listFields(names))
	case byNumber && w.names != nil && !slices.Equal(names, w.names):
		return errors.New("changes the fields: give -key and -cost by name")
	}
	w.names = names
	if w.at, err = layout.columns(names); err != nil {
		return fmt.Errorf("names the fields, and %w", err)
	}
	return nil
}

func (w *w3cLog) addRow(line string) error {
	if w.names == nil {
		w.trace.Skipped++
		return nil
	}
	// CloudFront has spaces between the names, and tabs between the values.
	if strings.Contains(strings.TrimSpace(line), "\t") {
		w.separator = cmp.Or(w.separator, '\t')
	} else if w.between == '\t' {
		w.separator = cmp.Or(w.separator, ' ')
	}
	w.separator = cmp.Or(w.separator, w.between)

	row := splitLine(line, w.separator)
	if widthOf(row) == 0 || slices.Equal(row, w.names) {
		return nil
	}
	if w.trace.Layout.name() != "" {
		if err := checkAligned(w.names, row, w.separator); err != nil {
			return err
		}
	}
	return w.trace.addRow(row, w.at, w.separator)
}
