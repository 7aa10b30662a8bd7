package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A bus is Pub/Sub. Its methods return soon after their context ends.
type bus interface {
	publish(ctx context.Context, packets ...packet) error

	// publishAtPrimary also fails if the server is one whose subscribers are
	// not the whole fleet: a replica, or a node of a cluster.
	publishAtPrimary(ctx context.Context, packets ...packet) error

	// listen calls subscribed, and then receive for each message. It fails
	// rather than skip one. A call that is under way may outlast it.
	listen(ctx context.Context, channels []string, subscribed func(), receive func(payload string)) error
}

type packet struct {
	channel string
	payload []byte
}

const (
	publishTimeout = 2 * time.Second

	// abandonAfter is how long the client gets to notice that a context has ended.
	abandonAfter = 100 * time.Millisecond
)

var (
	errCluster = fmt.Errorf("%w: Redis Cluster is not supported; use one server, or Sentinel", guard.ErrSetup)
	errReplica = errors.New("the server is a replica, and what is published there does not reach its primary")
)

type redisBus struct{ client redis.UniversalClient }

func (b redisBus) publish(ctx context.Context, packets ...packet) error {
	return b.pipeline(ctx, packets, nil)
}

func (b redisBus) publishAtPrimary(ctx context.Context, packets ...packet) error {
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello") // which every ACL allows
	switch err := b.pipeline(ctx, packets, hello); {
	case err != nil:
		return err
	case hello.Val()["mode"] == "cluster":
		return errCluster
	case hello.Val()["role"] == "replica":
		return errReplica
	}
	return nil
}

// pipeline publishes packets, and then runs last unless that is nil.
func (b redisBus) pipeline(ctx context.Context, packets []packet, last redis.Cmder) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	pipe := b.client.Pipeline()
	for _, p := range packets {
		pipe.Publish(ctx, p.channel, p.payload)
	}
	if last != nil {
		_ = pipe.Process(ctx, last) // it only queues
	}
	return call(ctx, func() error {
		_, err := pipe.Exec(ctx)
		return err
	})
}

func (b redisBus) listen(ctx context.Context, channels []string, subscribed func(), receive func(string)) error {
	if err := b.publishAtPrimary(ctx); err != nil {
		return err
	}
	return call(ctx, func() error {
		subscription := b.client.Subscribe(ctx, channels...)
		defer subscription.Close() //nolint:errcheck // nothing is left to lose
		defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()

		for confirmed := 0; ; {
			received, err := subscription.Receive(ctx)
			if err != nil {
				return err
			}
			switch m := received.(type) {
			case *redis.Message:
				receive(m.Payload)
			case *redis.Subscription:
				if confirmed++; confirmed > len(channels) { // the client subscribes again without an error
					return errors.New("the subscription was interrupted")
				} else if confirmed == len(channels) {
					subscribed()
				}
			}
		}
	})
}

// call runs a call of the client. By default the client waits for a silent
// server until its own timeouts, whatever the context says, so call may leave it behind.
func call(ctx context.Context, use func() error) (err error) {
	result := make(chan error, 1)
	go func() { result <- use() }()
	select {
	case err = <-result:
	case <-ctx.Done():
		select {
		case err = <-result:
		case <-time.After(abandonAfter):
			err = ctx.Err()
		}
	}
	if redis.IsAuthError(err) || redis.IsPermissionError(err) {
		return fmt.Errorf("%w: %w", guard.ErrSetup, err)
	}
	return err
}
