package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// A panel is one group of bars, with a scale of its own that starts at zero.
type panel struct {
	title  string
	labels []string
	values []float64
}

// Measures of a chart, in pixels.
const (
	chartWidth, chartMargin = 840, 16
	labelWidth, figureWidth = 104, 40
	barPitch                = 20
	headingHeight           = 34
	scaleHeight             = 18
)

type drawing struct{ strings.Builder }

func (d *drawing) text(x float64, y int, style, words string) {
	fmt.Fprintf(&d.Builder, "<text x=\"%.0f\" y=\"%d\" %s>%s</text>\n", x, y, style, html.EscapeString(words))
}

func (d *drawing) box(x float64, y int, width float64, height int, colour string) {
	fmt.Fprintf(&d.Builder, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", x, y, width, height, colour)
}

// barChart draws panels in a grid. Those of a row share the labels of its first.
// Our own bars are in colour.
func barChart(title string, columns int, panels []panel) string {
	var body drawing
	pitch, y := float64(chartWidth-2*chartMargin-labelWidth)/float64(columns), chartMargin+16
	for row := range slices.Chunk(panels, columns) {
		y += headingHeight
		for bar, label := range row[0].labels {
			body.text(chartMargin+labelWidth-8, y+bar*barPitch+14, `text-anchor="end"`, label)
		}
		for i, p := range row {
			body.panel(p, chartMargin+labelWidth+pitch*float64(i), y, pitch-figureWidth)
		}
		y += barPitch*len(row[0].labels) + scaleHeight
	}

	var svg drawing
	fmt.Fprintf(&svg.Builder, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="12" fill="#222">`+"\n", chartWidth, y+chartMargin)
	svg.box(0, 0, chartWidth, y+chartMargin, "#fff")
	svg.text(chartMargin, chartMargin+12, `font-size="15" font-weight="bold"`, title)
	return svg.String() + body.String() + "</svg>\n"
}

func (d *drawing) panel(p panel, x float64, y int, width float64) {
	step, marks := scaleFor(p.values)
	perUnit, height := width/(step*float64(marks)), barPitch*len(p.values)
	d.text(x, y-7, `font-weight="bold"`, p.title)
	for mark := range marks + 1 {
		value := step * float64(mark)
		d.box(x+value*perUnit-0.5, y, 1, height+3, "#e1e5ea")
		d.text(x+value*perUnit, y+height+14, `text-anchor="middle" font-size="10" fill="#666"`, fmt.Sprintf("%.6g", value))
	}
	for bar, value := range p.values {
		length, colour := 0.0, "#a9b1ba"
		if p.labels[bar] == ours {
			colour = "#1668c1"
		}
		if !math.IsNaN(value) {
			length = value * perUnit
		}
		d.box(x, y+bar*barPitch+2, length, barPitch-5, colour)
		d.text(x+length+4, y+bar*barPitch+14, `font-size="11"`, number(value))
	}
}

// scaleFor returns a round step, of which up to three cover the values.
func scaleFor(values []float64) (step float64, marks int) {
	const mostMarks = 3
	highest := 0.01
	for _, value := range values {
		if value > highest {
			highest = value
		}
	}
	decade := math.Pow(10, math.Floor(math.Log10(highest/mostMarks)))
	for _, factor := range []float64{1, 2, 3, 5, 10} {
		if step = factor * decade; step*mostMarks >= highest {
			break
		}
	}
	return step, int(math.Ceil(highest / step))
}
