package main

import (
	"io"
	"time"
)

const progressInterval = 200 * time.Millisecond

// progress keeps one line of a terminal up to date.
type progress struct {
	terminal io.Writer
	shown    time.Time
}

func newProgress(terminal io.Writer) *progress { return &progress{terminal: terminal} }

func (p *progress) show(status string) {
	if time.Since(p.shown) >= progressInterval {
		p.shown = time.Now()
		p.write(status)
	}
}

func (p *progress) clear() { p.write("") }

func (p *progress) write(status string) {
	const eraseLine = "\r\x1b[K"
	_, _ = io.WriteString(p.terminal, eraseLine+status)
}
