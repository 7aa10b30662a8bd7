package redisfeed

import (
	"encoding/hex"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A mixedKey has a field of each kind that the codec knows.
type mixedKey struct {
	N    int16
	U    uint32
	X    float32
	B    bool
	S    string
	A    [3]byte
	T    time.Time
	Addr netip.Addr
}

func sampleMessage(tb testing.TB) (*topic, message) {
	t, _ := newTopic[mixedKey](nil, "things", 0, quiet)
	key, err := codecOf[mixedKey]().encode(mixedKey{-2, 300, 0.5, true, "é", [3]byte{1, 2, 3}, time.Unix(1e9, 5).UTC(), netip.IPv6Loopback()})
	if err != nil {
		tb.Fatal(err)
	}
	body := page{}.with(opInsert, key).with(opAll, nil)
	return t, message{kind: logPage, epoch: 1, sender: 2, number: 3, position: 4, origin: 5, slack: 6, pages: 7, keys: 8, body: body}
}

// If this fails, running processes would misread the new ones: raise version.
func TestBytesOfThisVersionStayTheSame(t *testing.T) {
	const want = "011bf559b9e6ab5d30090102030405060708810103ac0280808080808080f03f0102c3a901020380a8d6b9070a000000033a3a310095c2c0de"
	topic, m := sampleMessage(t)
	if got := hex.EncodeToString(topic.marshal(m)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestDamagedMessageCannotBeRead(t *testing.T) {
	topic, m := sampleMessage(t)
	whole := topic.marshal(m)
	if back, err := topic.unmarshal(string(whole)); err != nil || !reflect.DeepEqual(back, m) {
		t.Fatalf("got %+v, %v", back, err)
	}
	damaged := [][]byte{
		topic.marshal(message{kind: logPage, body: m.body[:5]}),
		topic.marshal(message{kind: endOfKinds}),
		topic.marshal(message{kind: askLog, position: maxNumber + 1}),
		topic.marshal(message{kind: beatWaiting, body: make([]byte, maxMessage)}),
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		damaged = append(damaged, whole[:i], flipped)
	}
	for _, payload := range damaged {
		if _, err := topic.unmarshal(string(payload)); !errors.Is(err, errUnreadable) {
			t.Errorf("%.80x: got %v", payload, err)
		}
	}
}

// FuzzMessage gives any bytes to the parser, also behind a right prefix and
// checksum, and what it accepts to each part that reads a message's fields.
func FuzzMessage(f *testing.F) {
	topic, m := sampleMessage(f)
	prefix := topic.marshal(m)[:prefixSize:prefixSize]
	for m.kind = range endOfKinds {
		whole := topic.marshal(m)
		f.Add(whole[prefixSize : len(whole)-4])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = topic.unmarshal(string(data))
		m, err := topic.unmarshal(string(withChecksum(append(prefix, data...))))
		if err != nil {
			return
		}
		if back, err := topic.unmarshal(string(topic.marshal(m))); err != nil || !reflect.DeepEqual(back, m) {
			t.Fatalf("%+v came back as %+v: %v", m, back, err)
		}

		var c cursor
		c.applied = 4
		c.add(m.position, m.body)
		for p := range c.due() {
			_ = codecOf[mixedKey]().replay(p, false, func(change guard.Change[mixedKey]) {
				roundTrip(t, slices.DeleteFunc(slices.Concat(change.Inserted, change.Updated, change.Deleted), func(k mixedKey) bool {
					_, offset := k.T.Zone()
					return offset != 0 // most zones get a new pointer each time
				})...)
			})
		}

		e := newEpoch(topic, &snapshot{pages: pages{m.body}}, false, 0)
		e.history.add(opInsert, m.body)
		e.receive(delivery{message: m})
		e.logFrom(m)
		e.pageOf(m)
	})
}
