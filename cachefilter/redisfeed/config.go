package redisfeed

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"
)

const maxName = 200

// Config says where the processes of a fleet meet.
type Config struct {
	// Client is required, and stays yours to close. It must talk to one primary,
	// directly or through Sentinel. Cluster and Ring are refused.
	Client redis.UniversalClient

	// Name is required. Use one for each kind of cached thing, such as "users".
	// Processes meet if they have the same server, database number and Name.
	Name string

	// Logger is warned when a relay or a report is in trouble, at most twice a
	// minute for each kind of cause. The default is slog.Default.
	Logger *slog.Logger
}

// A topic is the channels of one Name, as a process with one key type uses them.
type topic struct {
	bus
	keyType
	name     string
	prefix   string // of each channel
	warnings *warnings
}

func topicOf[K comparable](c Config) (*topic, error) {
	database := 0
	switch client := c.Client.(type) {
	case nil:
		return nil, errors.New("redisfeed: Client is required")
	case *redis.ClusterClient, *redis.Ring, *redis.MultiDBClient:
		return nil, fmt.Errorf("redisfeed: Client is a %T, want a client of one primary from redis.NewClient or "+
			"redis.NewFailoverClient: Cluster and Ring spread messages over several servers", client)
	case interface{ Options() *redis.Options }:
		if client == (*redis.Client)(nil) {
			return nil, errors.New("redisfeed: Client is required")
		}
		database = client.Options().DB // which Pub/Sub itself ignores
	}
	if c.Name == "" || len(c.Name) > maxName {
		return nil, fmt.Errorf("redisfeed: Name has %d bytes, want 1 to %d", len(c.Name), maxName)
	}
	return newTopic[K](redisBus{c.Client}, c.Name, database, c.Logger)
}

func newTopic[K comparable](b bus, name string, database int, logger *slog.Logger) (*topic, error) {
	keys, err := newCodec[K]()
	if err != nil {
		return nil, err
	}
	return &topic{
		bus:      b,
		keyType:  keyType(xxhash.Sum64String(keys.layout)),
		name:     name,
		prefix:   fmt.Sprintf("cuckoo:%s:%d:", name, database),
		warnings: &warnings{logger: cmp.Or(logger, slog.Default()).With("name", name)},
	}, nil
}

// codecOf returns a new codec for a type that newTopic has accepted.
func codecOf[K comparable]() *codec[K] {
	keys, _ := newCodec[K]()
	return keys
}

// Relays publish on the first three channels, and followers on the fourth.
func (t *topic) beats() string               { return t.prefix + "beats" }
func (t *topic) logOf(epoch uint64) string   { return t.channel("log:", epoch) }
func (t *topic) toFollower(id uint64) string { return t.channel("follower:", id) }
func (t *topic) toRelay(epoch uint64) string { return t.channel("relay:", epoch) }

// The members of a Broadcast publish on these.
func (t *topic) reports() string           { return t.prefix + "reports" }
func (t *topic) echoesOf(id uint64) string { return t.channel("echo:", id) }

func (t *topic) channel(role string, id uint64) string {
	return t.prefix + role + strconv.FormatUint(id, 36)
}

func (t *topic) packet(channel string, m message) packet { return packet{channel, t.marshal(m)} }

// explain says where an error of a feed comes from.
func (t *topic) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisfeed: %q: %w", t.name, err)
}
