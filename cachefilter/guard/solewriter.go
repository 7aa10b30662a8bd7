package guard

import (
	"context"
	"iter"
)

// SoleWriter returns the Source for a store that has one writer, which tells
// one guard or cache of every change through Write or Changed. keys yields every
// key in the store, and may run beside writes. It must include each key that
// exists from its start to its end, and return soon after its context ends.
func SoleWriter[K comparable](keys func(context.Context) iter.Seq2[K, error]) Source[K] {
	return soleWriter[K](keys)
}

// soleWriter is its own feed, on which nothing ever happens.
type soleWriter[K comparable] func(context.Context) iter.Seq2[K, error]

func (s soleWriter[K]) Open(context.Context) (Feed[K], error)        { return s, nil }
func (s soleWriter[K]) Keys(ctx context.Context) iter.Seq2[K, error] { return s(ctx) }
func (soleWriter[K]) Close()                                         {}

func (soleWriter[K]) Follow(ctx context.Context, _ func(Change[K])) error {
	<-ctx.Done()
	return ctx.Err()
}

// Barrier gives a SoleWriter away even if its feed is wrapped. If the guard mistook
// this for a real feed, it would report newly written keys as absent.
func (soleWriter[K]) Barrier(ctx context.Context) error {
	if l, ok := ctx.Value(listenerKey{}).(listener); ok {
		l.soleWriter()
	}
	return nil
}
