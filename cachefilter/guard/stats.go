package guard

import (
	"errors"
	"time"
)

// A State says whether a guard answers.
type State uint8

// Only in state Trusted does a guard say "absent".
const (
	Off      State = iota // closed, or a cache with no Source
	Building              // opening or scanning the source
	Trusted
	Lagging // the filter is whole, but the feed is not current
	Failed  // waiting to try again, or proven wrong for good
)

func (s State) String() string {
	return [...]string{"off", "building", "trusted", "lagging", "failed"}[s]
}

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// A Code is the kind of a guard's trouble, in a word that suits a metric's label.
type Code = string

// The codes.
const (
	CodeNone   Code = "none"
	CodeScan   Code = "scan"   // the scan has not finished
	CodeWait   Code = "wait"   // the source is waiting for something that it has named
	CodeLag    Code = "lag"    // the feed is behind, or silent
	CodeSetup  Code = "setup"  // the source failed with ErrSetup
	CodeSource Code = "source" // the source failed otherwise
	CodeFull   Code = "full"   // the filter had no room
	CodeAudit  Code = "audit"  // a load found a key that the filter denies
)

// Stats describes a guard.
type Stats struct {
	State  State
	Reason string        // why it is not trusted, what it waits for, or why its last rescan failed
	Code   Code          // Reason in a word
	Lag    time.Duration // since the filter was last known to be current; 0 with no lease

	Keys  int // in the filter; with a SoleWriter, deleted ones too
	Bytes int

	Saved    uint64 // keys that Read or Absent ruled out
	Rebuilds uint64 // whole scans after the first
	Audited  uint64 // denials checked against the store
	Wrong    uint64 // denials proven wrong
}

// Stats returns the guard's state.
func (g *Guard[K]) Stats() Stats {
	g.mu.Lock()
	p, built, building, l := g.progress, g.built, g.building, g.lease.Load()
	g.mu.Unlock()

	s := Stats{Code: CodeNone, Saved: uint64(g.saved.Value()), Rebuilds: max(p.builds, 1) - 1, Audited: p.audited, Wrong: p.wrong}
	switch {
	case p.closed:
		s.State = Off
	case g.holds(l):
		s.State = Trusted
	case built != nil:
		s.State, s.Code, s.Reason = Lagging, CodeLag, "the feed is not current"
	case building != nil:
		s.State, s.Code, s.Reason = Building, CodeScan, "the scan has not finished"
	default:
		s.State = Failed
	}
	if p.reason != nil {
		s.Code, s.Reason = codeOf(p.reason), p.reason.Error()
	}
	if p.waitingFor != "" && !p.closed {
		s.Code, s.Reason = CodeWait, "waiting for "+p.waitingFor
	}
	if l != nil && l.asOf != always {
		s.Lag = g.clock.Now().Sub(l.asOf)
	}
	if built != nil && built.filter != nil {
		filter := built.filter.Stats()
		s.Keys, s.Bytes = filter.Len, filter.Bytes
	}
	return s
}

func codeOf(reason error) Code {
	switch {
	case errors.Is(reason, errWrong):
		return CodeAudit
	case errors.Is(reason, ErrSetup):
		return CodeSetup
	case errors.Is(reason, errFull):
		return CodeFull
	}
	return CodeSource
}
