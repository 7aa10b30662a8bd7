// Package redis checks a fleet of caches against an oracle, on real Redis and
// PostgreSQL servers, with relays in processes of their own. It has only tests:
//
//	go test ./stress/redis                                       # one round
//	CUCKOO_SEED=random go test ./stress/redis -rounds 20 -timeout 0
//	CUCKOO_REDIS_SERVER=valkey-server go test ./stress/redis
//
// Some caches follow the relays, and the others share a Broadcast. They read all
// the time, while rows change and servers and relays are killed, paused and
// replaced. The oracle judges every answer by docs/guarantees.md.
package redis
