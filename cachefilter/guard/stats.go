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
	Failed  // waiting to try again
)

func (s State) String() string {
	return [...]string{"off", "building", "trusted", "lagging", "failed"}[s]
}

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Stats describes a guard.
type Stats struct {
	State  State
	Reason string        // why it is not trusted, what it waits for, or why its last rescan failed
	Code   string        // Reason in a word: none, scan, wait, lag, setup, source, full or audit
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

	s := Stats{Code: "none", Saved: uint64(g.saved.Value()), Rebuilds: max(p.builds, 1) - 1, Audited: p.audited, Wrong: p.wrong}
	switch {
	case p.closed:
		s.State = Off
	case g.holds(l):
		s.State = Trusted
	case built != nil:
		s.State, s.Code, s.Reason = Lagging, "lag", "the feed is not current"
	case building != nil:
		s.State, s.Code, s.Reason = Building, "scan", "the scan has not finished"
	default:
		s.State = Failed
	}
	if p.reason != nil {
		s.Code, s.Reason = codeOf(p.reason), p.reason.Error()
	}
	if p.waitingFor != "" && !p.closed {
		s.Code, s.Reason = "wait", "waiting for "+p.waitingFor
	}
	if l != nil && l.asOf != always {
		s.Lag = g.now() - l.asOf
	}
	if built != nil {
		filter := built.filter.Stats()
		s.Keys, s.Bytes = filter.Len, filter.Bytes
	}
	return s
}

func codeOf(reason error) string {
	for code, err := range map[string]error{"setup": ErrSetup, "full": errFull, "audit": errWrong} {
		if errors.Is(reason, err) {
			return code
		}
	}
	return "source"
}
