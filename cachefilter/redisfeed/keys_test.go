package redisfeed

import (
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unique"

	"github.com/jackc/pgx/v5/pgtype"
)

type (
	userID int64
	day    time.Time

	// A ulid has methods that lose half of it, and that the codec must not need.
	ulid [16]byte

	composite struct {
		tenant  uint16
		Name    string
		_       int
		aliases [2]string
		ok      bool
	}

	// A host has netip.Addr's MarshalText, which leaves out its port.
	host struct {
		netip.Addr
		port int
	}

	// An email is interned, and its zero value has no text.
	email struct{ text unique.Handle[string] }

	decimal struct{ value *big.Int }
)

func (u ulid) MarshalText() ([]byte, error)     { return u[:8], nil }
func (u *ulid) UnmarshalText(text []byte) error { copy(u[:], text); return nil }

func (e email) MarshalText() ([]byte, error) { return []byte(e.text.Value()), nil }
func (e *email) UnmarshalText(text []byte) error {
	e.text = unique.Make(strings.ToLower(string(text)))
	return nil
}

func (d decimal) MarshalText() ([]byte, error) { return d.value.MarshalText() }
func (d *decimal) UnmarshalText(text []byte) error {
	d.value = new(big.Int)
	return d.value.UnmarshalText(text)
}

// roundTrip sends keys, and the zero key, from one codec to another.
func roundTrip[K comparable](t *testing.T, keys ...K) {
	t.Helper()
	sender, err := newCodec[K]()
	if err != nil {
		t.Fatal(err)
	}
	receiver, bytesOf := codecOf[K](), map[K]string{}
	for _, key := range append(keys, *new(K)) {
		encoded, err := sender.encode(key)
		if err != nil {
			t.Errorf("%T %v: %v", key, key, err)
			continue
		}
		if earlier, ok := bytesOf[key]; ok && earlier != string(encoded) {
			t.Errorf("equal keys %v give %x and %x", key, earlier, encoded)
		}
		bytesOf[key] = string(encoded)
		if back, err := receiver.decode(encoded); err != nil || back != key {
			t.Errorf("%T %v came back as %v: %v", key, key, back, err)
		}
		if _, err := receiver.decode(append(slices.Clone(encoded), 0)); err == nil {
			t.Errorf("%T %v was read with a byte too many", key, key)
		}
		if len(encoded) > 0 {
			if _, err := receiver.decode(encoded[:len(encoded)-1]); err == nil {
				t.Errorf("%T %v was read with a byte too few", key, key)
			}
		}
	}
}

func TestKeysComeBackEqual(t *testing.T) {
	var parsed time.Time
	if err := parsed.UnmarshalText([]byte("2024-02-29T12:00:00.5+02:00")); err != nil {
		t.Fatal(err)
	}
	roundTrip[int64](t, 1, -1, math.MinInt64, math.MaxInt64)
	roundTrip[uint64](t, 1, math.MaxUint64)
	roundTrip[int8](t, -128, 127)
	roundTrip[userID](t, 7)
	roundTrip(t, true)
	roundTrip(t, 1.5, math.Inf(-1), math.Copysign(0, -1))
	roundTrip[float32](t, 0.1)
	roundTrip(t, "a", "José", "\xff\x00", strings.Repeat("long", 100_000))
	roundTrip(t, [16]byte{1, 15: 2})
	roundTrip(t, ulid{1, 15: 2})
	roundTrip(t, struct{}{})
	roundTrip(t, pgtype.UUID{Bytes: [16]byte{9}, Valid: true}, pgtype.UUID{Bytes: [16]byte{9}})
	roundTrip(t, composite{tenant: 1, Name: "ab", aliases: [2]string{"", "c"}, ok: true}, composite{Name: "a", aliases: [2]string{"b", "c"}})
	roundTrip(t, netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("::ffff:10.0.0.1"), netip.MustParseAddr("fe80::1%eth0"))
	roundTrip(t, netip.MustParsePrefix("10.1.0.0/8"))
	roundTrip(t, host{netip.IPv6Loopback(), 80}, host{netip.IPv6Loopback(), 443})
	roundTrip(t, email{unique.Make("a@example.com")}, email{unique.Make("")})
	roundTrip(t, parsed, parsed.UTC(), parsed.Local(), time.Date(-4712, 1, 1, 0, 0, 0, 1, time.UTC))
	roundTrip(t, day(parsed.UTC()))
	roundTrip(t, pgtype.Date{Time: parsed.UTC(), Valid: true})
}

func refusesKey[K comparable](t *testing.T, key K, text string) {
	t.Helper()
	_, err := codecOf[K]().encode(key)
	expectError(t, err, nil, text)
}

func TestKeyThatWouldComeBackAsAnotherIsRefused(t *testing.T) {
	refusesKey(t, math.NaN(), "NaN")
	refusesKey(t, time.Now(), "monotonic")
	refusesKey(t, time.Unix(0, 0).In(time.FixedZone("IST", 19800)), "location")
	refusesKey(t, email{unique.Make("Upper@example.com")}, "equal")
	refusesKey(t, strings.Repeat("x", maxKey), "at most")
	if key, err := codecOf[int8]().decode([]byte{0x80, 0x04}); err == nil {
		t.Errorf("256 was read as the int8 %d", key)
	}
}

func refusesType[K comparable](t *testing.T, text string) {
	t.Helper()
	_, err := newCodec[K]()
	expectError(t, err, nil, text)
	expectError(t, err, nil, fmt.Sprint("redisfeed: keys of type ", reflect.TypeFor[K]()))
}

func TestTypeThatMeansNothingInAnotherProcessIsRefused(t *testing.T) {
	refusesType[*int](t, "*int")
	refusesType[*netip.Addr](t, "*netip.Addr")
	refusesType[any](t, "interface")
	refusesType[struct{ C [3]chan int }](t, "chan int")
	refusesType[unique.Handle[string]](t, "MarshalText")
	refusesType[decimal](t, "not equal")
	refusesType[struct{ Price decimal }](t, "not equal")
}

func TestEachKeyTypeHasItsOwnLayout(t *testing.T) {
	layouts := []string{
		codecOf[int64]().layout, codecOf[int32]().layout, codecOf[uint64]().layout, codecOf[userID]().layout, codecOf[string]().layout,
		codecOf[[16]byte]().layout, codecOf[[8]byte]().layout, codecOf[ulid]().layout, codecOf[[2]int64]().layout,
		codecOf[struct{ Tenant, ID int64 }]().layout, codecOf[struct{ ID, Tenant int64 }]().layout,
		codecOf[netip.Addr]().layout, codecOf[email]().layout, codecOf[time.Time]().layout,
	}
	for i, layout := range layouts {
		if slices.Index(layouts, layout) != i {
			t.Errorf("two types have the layout %q", layout)
		}
	}
}
