package main

import "math"

// A target is a ratio that the project holds itself to: a peer's time over ours.
type target struct {
	work, peer   string
	ours, theirs float64
	floor, goal  float64 // NaN: none
}

var none = math.NaN()

func (s *suite) aim(t target) { s.targets = append(s.targets, t) }

func (s *suite) targetTable() (string, error) {
	t := newTable("work", "peer", "ours", "theirs", "ratio", "floor", "goal", "result")
	for _, target := range s.targets {
		ratio, verdict := target.theirs/target.ours, ""
		switch {
		case ratio >= target.goal:
			verdict = "goal met"
		case ratio >= target.floor:
			verdict = "floor met"
		case ratio < target.floor:
			verdict = "**below the floor**"
		}
		figures := each([]float64{target.ours, target.theirs, ratio, target.floor, target.goal}, number)
		t.row(target.work, append(append([]string{target.peer}, figures...), verdict)...)
	}
	return t.String(), nil
}
