package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
)

// readyError returns what a new follower's Ready says within 10 s.
func readyError[K comparable](f *fleet) error {
	topic, _ := connect[K](f.t, f.network)
	g, err := guard.New(guard.Config[K]{Source: followed[K]{topic}, Logger: quiet})
	if err != nil {
		return err
	}
	defer g.Close()
	ctx, cancel := context.WithTimeout(f.ctx, 10*time.Second)
	defer cancel()
	return g.Ready(ctx)
}

func expectError(t *testing.T, err, want error, text string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error that matches %v and says %q", err, want, text)
	}
}

func TestRollingDeployOfAnotherKeyType(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.relay(f.source(nil))
		f.follower(0)
		expectError(f.t, readyError[int64](f), guard.ErrSetup, "another key type")

		topic, _ := connect[int64](f.t, f.network)
		startRelay(f.ctx, &f.running, topic, new(guardtest.Store[int64, bool]))
		if err := readyError[int64](f); err != nil {
			f.t.Errorf("beside a relay of each type: %v", err)
		}
		f.expect(5*time.Second, 1, "beside a relay of another type")
	})
}

func TestRelayOfAnotherVersionIsASetupError(t *testing.T) {
	withFleet(t, func(f *fleet) {
		topic, _ := connect[string](f.t, f.network)
		beat := packet{topic.beats(), withChecksum(append([]byte{version + 1}, "of any shape"...))}
		f.running.Go(func() {
			for ; f.ctx.Err() == nil; sleep(f.ctx, beatInterval) {
				_ = topic.publish(f.ctx, beat)
			}
		})
		expectError(f.t, readyError[string](f), guard.ErrSetup, "another version")
	})
}

// openFunc is a Source that is none of package guard's own.
type openFunc func(context.Context) (guard.Feed[string], error)

func (open openFunc) Open(ctx context.Context) (guard.Feed[string], error) { return open(ctx) }

func TestFollowerSaysWhatIsInTheWay(t *testing.T) {
	tooLong := new(guardtest.Store[string, bool])
	tooLong.Put(strings.Repeat("x", maxKey), true)
	for text, test := range map[string]struct {
		source guard.Source[string]
		want   error
	}{
		`a relay of "things"`: {nil, context.DeadlineExceeded},
		"want at most":        {tooLong, guard.ErrSetup},
		"no such table": {openFunc(func(context.Context) (guard.Feed[string], error) {
			return nil, fmt.Errorf("%w: no such table", guard.ErrSetup)
		}), guard.ErrSetup},
		"no route": {openFunc(func(context.Context) (guard.Feed[string], error) {
			return nil, errors.New("no route")
		}), context.DeadlineExceeded},
		"backend 4711": {openFunc(func(ctx context.Context) (guard.Feed[string], error) {
			guard.ReportWait(ctx, "backend 4711")
			<-ctx.Done()
			return nil, ctx.Err()
		}), context.DeadlineExceeded},
	} {
		t.Run(text, func(t *testing.T) {
			withFleet(t, func(f *fleet) {
				if topic, _ := connect[string](f.t, f.network); test.source != nil {
					startRelay(f.ctx, &f.running, topic, test.source)
				}
				expectError(f.t, readyError[string](f), test.want, text)
			})
		})
	}
}

func TestChangeWithAKeyThatCannotBeSent(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.idle.Store(true)
		f.relay(f.source(nil))
		f.follower(0)
		f.expect(time.Second, 1, "at the start")
		tooLong := []string{strings.Repeat("x", maxKey)}
		f.ledger.commitOnly(guard.Change[string]{Updated: tooLong})
		f.expect(time.Second, 1, "after an update")
		f.ledger.commitOnly(guard.Change[string]{Inserted: tooLong})
		f.expect(2*time.Second, 2, "after an insert")
	})
}

func TestRelayRefusesSourcesWithoutAChangeLog(t *testing.T) {
	withFleet(t, func(f *fleet) {
		topic, _ := connect[string](f.t, f.network)
		sole := guard.SoleWriter(func(context.Context) iter.Seq2[string, error] { return func(func(string, error) bool) {} })
		for text, source := range map[string]guard.Source[string]{"SoleWriter": sole, "Broadcast": group[string]{topic}} {
			expectError(f.t, runRelay(f.ctx, topic, source), guard.ErrSetup, text)
			expectError(f.t, runRelay(f.ctx, topic, openFunc(source.Open)), guard.ErrSetup, text)
		}
		expectError(f.t, runRelay[string](f.ctx, topic, nil), nil, "source is required")
		if n := f.network.count(beatCurrent); n > 0 {
			f.t.Errorf("%d beats invited followers", n)
		}
	})
}
