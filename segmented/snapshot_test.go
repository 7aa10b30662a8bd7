package segmented

import (
	"bytes"
	"errors"
	"flag"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

var long = flag.Bool("long", false, "snapshot a filter of 1 GB")

func marshal(tb testing.TB, f *Filter) []byte {
	tb.Helper()
	data, err := f.MarshalBinary()
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func roundTrip(tb testing.TB, f *Filter) *Filter {
	tb.Helper()
	data, restored := marshal(tb, f), new(Filter)
	if err := restored.UnmarshalBinary(data); err != nil {
		tb.Fatal(err)
	}
	if !bytes.Equal(marshal(tb, restored), data) {
		tb.Fatal("the restored filter writes a different snapshot")
	}
	return restored
}

// crowded returns a small filter that has split, and has a stash and counts.
func crowded(tb testing.TB) (f *Filter, keys int) {
	tb.Helper()
	f = newFilter(tb, Config{Capacity: 20, MaxCapacity: 80, FingerprintBits: 13})
	for range 5 {
		addRange(tb, f, -3, 0)
	}
	keys = fill(f)
	if s := f.Stats(); s.Segments < 3 || s.Stashed == 0 || s.Repeated == 0 {
		tb.Fatalf("not crowded: %+v", s)
	}
	return f, keys
}

func TestRestoredFilterGoesOnWhereItWas(t *testing.T) {
	f, keys := crowded(t)
	restored := roundTrip(t, f)
	if got, want := restored.Stats(), f.Stats(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for range 5 {
		deleteRange(t, restored, -3, 0)
	}
	deleteRange(t, restored, 0, keys)

	f = newFilter(t, Config{Capacity: 1000})
	addRange(t, f, 0, 4500)
	restored = roundTrip(t, f)
	addRange(t, restored, 4500, 64_000)
	wantRange(t, restored, 0, 64_000)
}

func wantCorrupt(tb testing.TB, data []byte, cause string) {
	tb.Helper()
	var err error
	allocated := allocatedBy(func() { _, err = Read(bytes.NewReader(data)) })
	if !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), cause) {
		tb.Fatalf("error is %v, want ErrCorrupt for %q", err, cause)
	}
	if allocated > 64<<10 {
		tb.Fatalf("%d bytes allocated for %d read", allocated, len(data))
	}
}

func TestAnyCutOrFlippedBitIsCorrupt(t *testing.T) {
	f, _ := crowded(t)
	data := marshal(t, f)
	for n := range data {
		wantCorrupt(t, data[:n], "unexpected EOF")
	}
	for bit := range 8 * len(data) {
		damaged := slices.Clone(data)
		damaged[bit/8] ^= 1 << (bit % 8)
		wantCorrupt(t, damaged, "")
	}
	if err := f.UnmarshalBinary(append(data, 0)); !errors.Is(err, ErrCorrupt) || !bytes.Equal(marshal(t, f), data) {
		t.Errorf("trailing byte: %v", err)
	}
}

// forge writes a snapshot with correct checksums and any contents.
func forge(version uint32, sh segment.Shape, records ...segment.Record) []byte {
	var buf bytes.Buffer
	out := &checkedWriter{w: &buf}
	put(out, preamble{magic, version})
	put(out, header{1, sh})
	out.seal()
	for _, r := range records {
		put(out, r.RecordHeader)
		out.write(r.Body)
		out.seal()
	}
	return buf.Bytes()
}

func TestForgedSnapshotsAreCorrupt(t *testing.T) {
	small := segment.Shape{FingerprintBits: 16, BucketSize: 4, MaxDepth: 2, Buckets: 2, Roots: 1, MaxKicks: 1}
	terabyte, wide := small, small
	terabyte.Buckets, terabyte.Roots = 1<<17, 1<<20
	wide.Buckets = 1 << 27
	record := func(h segment.RecordHeader, words ...uint64) segment.Record {
		r := segment.Record{RecordHeader: h}
		for _, w := range words {
			r.Body = byteOrder.AppendUint64(r.Body, w)
		}
		return r
	}
	type hdr = segment.RecordHeader
	for cause, data := range map[string][]byte{
		"not a filter snapshot":    []byte("a text file, given by mistake"),
		"unknown format version 2": forge(2, small),
		"unexpected EOF":           forge(1, terabyte, record(hdr{}, 0)),
		"segments of":              forge(1, wide),
		"fingerprints of 0 bits":   forge(1, segment.Shape{}),
		"depth 3":                  forge(1, small, record(hdr{Depth: 3}, 0, 0)),
		"other half":               forge(1, small, record(hdr{Depth: 2}, 0, 0), record(hdr{Depth: 1}, 0, 0)),
		"fingerprint 0x1":          forge(1, small, record(hdr{}, 0x0001, 0)),
		"fingerprint 0x100":        forge(1, small, record(hdr{}, 0x0100, 0)),
		"fingerprint 0x102":        forge(1, small, record(hdr{}, 0x0102, 0)),
		"stash entry":              forge(1, small, record(hdr{Stashed: 1}, 0, 0, 9<<32|0x0101)),
		"impossible count":         forge(1, small, record(hdr{Counts: 1}, 0, 0, 0x0101, 1)),
	} {
		t.Run(cause, func(t *testing.T) { wantCorrupt(t, data, cause) })
	}
}

func TestTwoSnapshotsInOneStream(t *testing.T) {
	first, keys := crowded(t)
	second := newFilter(t, fixed(300))
	addRange(t, second, 1000, 1300)
	stream := bytes.NewBuffer(slices.Concat(marshal(t, first), marshal(t, second), []byte("rest")))
	for _, want := range [][2]int{{0, keys}, {1000, 1300}} {
		f, err := Read(iotest.OneByteReader(stream))
		if err != nil {
			t.Fatal(err)
		}
		wantRange(t, f, want[0], want[1])
	}
	if stream.String() != "rest" {
		t.Errorf("left %q", stream)
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestStreamErrorsArePassedOn(t *testing.T) {
	f, _ := crowded(t)
	broken, calls, taken := errors.New("broken"), 0, 0
	n, err := f.WriteTo(writerFunc(func(p []byte) (int, error) {
		if calls++; calls > 4 {
			return 0, broken
		}
		taken += len(p)
		return len(p), nil
	}))
	if !errors.Is(err, broken) || n != int64(taken) || calls != 5 {
		t.Errorf("WriteTo = %d, %v after %d writes of %d bytes", n, err, calls, taken)
	}
	_, err = Read(io.MultiReader(bytes.NewReader(marshal(t, f)[:50]), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) || errors.Is(err, ErrCorrupt) {
		t.Errorf("Read: %v", err)
	}
}

// The writer adds keys itself, so a lock held across Write would deadlock.
func TestSnapshotHoldsNoLockWhileWritingAndSurvivesGrowth(t *testing.T) {
	f, added := newFilter(t, Config{Capacity: 1000}), 4000
	addRange(t, f, 0, added)
	var buf bytes.Buffer
	_, err := f.WriteTo(writerFunc(func(p []byte) (int, error) {
		if added < 60_000 {
			addRange(t, f, added, added+4000)
			added += 4000
		}
		return buf.Write(p)
	}))
	restored, readErr := Read(&buf)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	wantRange(t, restored, 0, 4000)
}

func TestSnapshotTakesLittleMemory(t *testing.T) {
	capacity := 20_000_000
	if *long {
		capacity = capacityLimit >> 7
	}
	f := newFilter(t, Config{Capacity: capacity})
	var n int64
	allocated := allocatedBy(func() { n, _ = f.WriteTo(io.Discard) })
	t.Logf("%d bytes allocated to write %d", allocated, n)
	if n < 2*int64(capacity) || allocated > 3<<20 {
		t.Fail()
	}
}

// goldenKey is the i-th key of the golden snapshots. The first has 5 copies.
func goldenKey(i int) []byte { return []byte("key-" + strconv.Itoa(i)) }

// The golden files must never be rewritten: they stand for users' snapshots.
func TestGoldenSnapshotsOpenWhole(t *testing.T) {
	for _, golden := range []struct {
		file string
		keys int
		sum  uint32
	}{
		{"v1-grown.snapshot", 1340, 0x60fb3f2e},
		{"v1-packed-full.snapshot", 558, 0x1e982320},
	} {
		data, err := os.ReadFile("testdata/" + golden.file)
		if err != nil || crc32.ChecksumIEEE(data) != golden.sum {
			t.Fatalf("%s is missing or changed: %v", golden.file, err)
		}
		var f Filter
		if err := f.UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
		if f.Len() != golden.keys+4 || f.Count(goldenKey(0)) != 5 || !bytes.Equal(marshal(t, &f), data) {
			t.Errorf("%s: %+v", golden.file, f.Stats())
		}
		for i := range golden.keys {
			if !f.Contains(goldenKey(i)) || !f.Delete(goldenKey(i)) {
				t.Fatalf("%s: key %d is lost", golden.file, i)
			}
		}
	}
}
