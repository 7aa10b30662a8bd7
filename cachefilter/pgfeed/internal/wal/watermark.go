package wal

import (
	"context"
	"slices"
	"sync"
)

// A Watermark is a number that only rises, and can be waited for.
type Watermark[T ~int64 | ~uint64] struct {
	mu      sync.Mutex
	level   T
	waiters []waiter[T]
}

type waiter[T any] struct {
	goal    T
	reached chan struct{}
}

// Level returns the highest value so far.
func (w *Watermark[T]) Level() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.level
}

// Raise ignores a value below the level.
func (w *Watermark[T]) Raise(to T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.level = max(w.level, to)
	w.waiters = slices.DeleteFunc(w.waiters, func(x waiter[T]) bool {
		if x.goal <= w.level {
			close(x.reached)
		}
		return x.goal <= w.level
	})
}

// Wait returns when the level is at least goal, or else the cause of ctx's end.
func (w *Watermark[T]) Wait(ctx context.Context, goal T) error {
	reached := w.enqueue(goal)
	if reached == nil {
		return nil
	}
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		w.dequeue(reached)
		return context.Cause(ctx)
	}
}

func (w *Watermark[T]) enqueue(goal T) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if goal <= w.level {
		return nil
	}
	reached := make(chan struct{})
	w.waiters = append(w.waiters, waiter[T]{goal, reached})
	return reached
}

func (w *Watermark[T]) dequeue(reached chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters = slices.DeleteFunc(w.waiters, func(x waiter[T]) bool { return x.reached == reached })
}
