package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// A panel is one group of bars, with a scale of its own.
type panel struct {
	title  string
	labels []string
	values []float64
}

// barChart draws panels in a grid. Our own bars are in colour.
func barChart(title string, columns int, panels []panel) string {
	const (
		width, margin      = 840, 16
		labelWidth, figure = 100, 44
		barPitch, heading  = 20, 34
	)
	panelWidth := float64(width-2*margin) / float64(columns)
	panelHeight := heading + barPitch*len(panels[0].values)
	height := 2*margin + 20 + panelHeight*((len(panels)+columns-1)/columns)

	var svg strings.Builder
	text := func(x float64, y int, style, words string) {
		fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"%d\" %s>%s</text>\n", x, y, style, html.EscapeString(words))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="12" fill="#222">`+"\n", width, height)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	text(margin, margin+12, `font-size="15" font-weight="bold"`, title)
	for i, p := range panels {
		x, y := margin+panelWidth*float64(i%columns), margin+20+panelHeight*(i/columns)+heading
		text(x, y-8, `font-weight="bold"`, p.title)
		for bar, value := range p.values {
			length, colour := (panelWidth-labelWidth-figure)*value/slices.Max(p.values), "#a9b1ba"
			if p.labels[bar] == ours {
				colour = "#1668c1"
			}
			text(x+labelWidth-6, y+12, `text-anchor="end"`, p.labels[bar])
			fmt.Fprintf(&svg, "<rect x=\"%.0f\" y=\"%d\" width=\"%.1f\" height=\"15\" fill=\"%s\"/>\n", x+labelWidth, y, length, colour)
			text(x+labelWidth+length+4, y+12, "", number(value))
			y += barPitch
		}
	}
	return svg.String() + "</svg>\n"
}
