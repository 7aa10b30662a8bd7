package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A table is Markdown. Its first column is text, and the rest align right.
type table struct{ strings.Builder }

func newTable(heads ...string) *table {
	t := new(table)
	t.row(heads[0], heads[1:]...)
	t.WriteString("|---" + strings.Repeat("|--:", len(heads)-1) + "|\n")
	return t
}

func (t *table) row(name string, cells ...string) {
	t.WriteString("| " + strings.Join(append([]string{name}, cells...), " | ") + " |\n")
}

func (t *table) numbers(name string, values ...float64) { t.row(name, each(values, number)...) }

// none stands for a figure that does not apply.
var none = math.NaN()

// number gives about three significant digits, and a dash for NaN.
func number(x float64) string {
	switch {
	case math.IsNaN(x):
		return "–"
	case x >= 100:
		return strconv.FormatFloat(x, 'f', 0, 64)
	case x >= 10:
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', 2, 64)
}

// percent gives two significant digits, with no exponent.
func percent(share float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(100*share, 'g', 2, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "%"
}

// short writes a count as 15k or 60M.
func short(n int) string {
	switch {
	case n >= 900_000:
		return fmt.Sprintf("%.0fM", float64(n)/1e6)
	case n >= 1000:
		return fmt.Sprintf("%.0fk", float64(n)/1e3)
	}
	return strconv.Itoa(n)
}

// publish replaces what is between a section's two marks in performance.md.
func publish(docs, section, text string, charts map[string]string) error {
	path := filepath.Join(docs, "performance.md")
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	begin, end := "<!-- "+section+" -->\n", "<!-- /"+section+" -->"
	before, rest, _ := strings.Cut(string(data), begin)
	_, after, ok := strings.Cut(rest, end)
	if !ok {
		return fmt.Errorf("%s has no marks for section %s", path, section)
	}
	for name, svg := range charts {
		if err := os.WriteFile(filepath.Join(docs, name), []byte(svg), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(before+begin+text+end+after), 0o644)
}

// columns gathers a table whose columns are measured one after another.
type columns struct {
	names  []string
	values map[string][]float64
}

func (c *columns) add(name string, value float64) {
	if c.values == nil {
		c.values = map[string][]float64{}
	}
	if c.values[name] == nil {
		c.names = append(c.names, name)
	}
	c.values[name] = append(c.values[name], value)
}

// An operation is a row of a table, and what to time for it.
type operation struct {
	name string
	run  func()
}

func (c *columns) race(rounds, ops int, operations ...operation) {
	times := race(rounds, ops, each(operations, func(o operation) func() { return o.run })...)
	for i, o := range operations {
		c.add(o.name, times[i])
	}
}

func (c *columns) table(heads ...string) string {
	t := newTable(heads...)
	for _, name := range c.names {
		t.numbers(name, c.values[name]...)
	}
	return t.String()
}
