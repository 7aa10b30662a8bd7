package load

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestContextThatOutlivesItsLoaderIsNoParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept context.Context
		g := newGroup(Config[int, int]{MaxLoads: 1, Timeout: time.Minute, Load: func(ctx context.Context, key int) (int, error) {
			if key == 1 {
				kept = context.WithoutCancel(ctx)
			}
			time.Sleep(time.Second)
			return key, nil
		}})
		defer g.Close()
		for range 2 {
			_, _ = g.get(t.Context(), 1)
			time.AfterFunc(time.Millisecond, func() {
				if got, err := g.get(kept, 2); got != 2 || err != nil {
					t.Errorf("got %d, %v", got, err)
				}
			})
			_, _ = g.get(t.Context(), 2)
			synctest.Wait()
		}
	})
}

func TestNestedLoadMayOutliveItsParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g *group
		child := make(chan int)
		g = newGroup(Config[int, int]{MaxLoads: 1, Timeout: time.Minute, Load: func(ctx context.Context, key int) (int, error) {
			if key == 1 {
				go func() { got, _ := g.get(context.WithoutCancel(ctx), 5); child <- got }()
			}
			time.Sleep(time.Duration(key) * time.Second)
			return key, nil
		}})
		defer g.Close()
		began := time.Now()
		parent, _ := g.get(t.Context(), 1)
		later, _ := g.get(t.Context(), 2) // the child has kept the one slot
		if got := <-child; parent != 1 || got != 5 || later != 2 || time.Since(began) != 7*time.Second {
			t.Errorf("got %d, %d and %d after %v", parent, got, later, time.Since(began))
		}
	})
}

// The joiner holds a slot while it waits for a call that is not yet submitted. If the
// sibling took the parent's slot meanwhile, the three would wait for each other.
func TestNestedCallThatIsJoinedBeforeItIsSubmittedHasItsSlot(t *testing.T) {
	const parent, joiner, shared, sibling = 1, 2, 3, 4
	synctest.Test(t, func(t *testing.T) {
		var g *group
		g = newGroup(Config[int, int]{MaxLoads: 2, Timeout: time.Minute, Load: func(ctx context.Context, key int) (int, error) {
			switch key {
			case parent:
				q := g.NewRequest(ctx, Bulk)
				_ = g.join(&q, shared)
				time.AfterFunc(2*time.Second, func() { _, _ = g.get(ctx, sibling) })
				time.Sleep(3 * time.Second)
				return key, q.Wait()[0].Err
			case joiner:
				time.Sleep(time.Second)
				return g.get(ctx, shared)
			case sibling:
				return g.get(ctx, joiner)
			}
			return key, nil
		}})
		defer g.Close()
		go func() { _, _ = g.get(t.Context(), parent) }()
		got, err := g.get(t.Context(), joiner)
		time.Sleep(time.Hour)
		g.Runner.mu.Lock()
		defer g.Runner.mu.Unlock()
		if got != shared || err != nil || g.freeSlots != 2 {
			t.Errorf("got %d, %v; %d free slots", got, err, g.freeSlots)
		}
	})
}
