package guard

import (
	"context"
	"time"
)

// A guard and its source say these things to each other through their contexts,
// which pass through any wrapper.

type barrierTimeKey struct{}

// BarrierTime returns the time before which a call of Barrier with ctx must
// cover every commit. It is no later than the call. With ConcurrentBarriers, the
// routine barriers of a process's guards name the same times if they have one
// MaxLag, so feeds that share a connection can answer them with one query.
func BarrierTime(ctx context.Context) time.Time {
	if t, ok := ctx.Value(barrierTimeKey{}).(time.Time); ok {
		return t
	}
	return time.Now()
}

type replicaLagKey struct{}

// ReplicaLag returns Config.ReplicaLag of the guard that ctx comes from, or 0. Above
// 0, a source may accept that loads read a standby of the server that it follows.
func ReplicaLag(ctx context.Context) time.Duration {
	lag, _ := ctx.Value(replicaLagKey{}).(time.Duration)
	return lag
}

type listener struct {
	waitingFor func(what string)
	soleWriter func()
}

type listenerKey struct{}

// Listen returns a context for code that reads a Source with no guard, such as a
// relay. waitingFor gets each [ReportWait]. soleWriter is called from the Barrier
// of a [SoleWriter], wrapped or not, whose feed never brings a change.
func Listen(ctx context.Context, waitingFor func(what string), soleWriter func()) context.Context {
	return context.WithValue(ctx, listenerKey{}, listener{waitingFor, soleWriter})
}

// ReportWait lets a Source name what holds it up, such as "the transaction of
// backend 4711", for Ready, Sync, Stats and the log. ctx comes from the guard.
// The report stands until the next one, which may be empty, or until Open
// returns, the scan ends or the feed fails.
func ReportWait(ctx context.Context, what string) {
	if l, ok := ctx.Value(listenerKey{}).(listener); ok {
		l.waitingFor(what)
	}
}

type barrierSlackKey struct{}

// BarrierSlack returns how long a call of Barrier with ctx may be held back, so
// that it can share its work with others. It is a tenth of MaxLag for a routine
// barrier, and 0 for one that a caller waits for.
func BarrierSlack(ctx context.Context) time.Duration {
	slack, _ := ctx.Value(barrierSlackKey{}).(time.Duration)
	return slack
}
