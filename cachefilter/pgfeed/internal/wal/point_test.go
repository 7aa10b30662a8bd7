package wal

import "testing"

const wrap = 1 << 32

func snapshot(t *testing.T, text string) Snapshot {
	t.Helper()
	s, err := ParseSnapshot(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSnapshotsAcrossTheWrapOfTransactionIDs(t *testing.T) {
	p := Point{snapshot(t, "4294967290:4294967300:4294967290,4294967299"), 1000}
	for xid, want := range map[uint32]bool{wrap - 7: true, wrap - 6: false, wrap - 1: true, 3: false, 4: false, 100: false} {
		if p.Includes(Commit{xid, 1000}) != want {
			t.Errorf("Includes(%d) = %v", xid, !want)
		}
	}
	for text, want := range map[string]bool{
		"4294967299:4294967300:4294967299": true,
		"4294967310:4294967310:":           true,
		"4294967295:4294967310:4294967295": false,
		"4294967295:4294967295:":           false,
	} {
		if snapshot(t, text).Includes(p.Snapshot) != want {
			t.Errorf("%s includes = %v", text, !want)
		}
	}
}

// A scan's point is kept for as long as its table is followed.
func TestAKeptPointIncludesNoLaterCommitWhateverItsID(t *testing.T) {
	p := Point{snapshot(t, "1000:1000:"), 5000}
	for _, xid := range []uint32{999, 1000 + 1<<31, wrap - 1} {
		if p.Includes(Commit{xid, 5001}) {
			t.Errorf("it includes %d", xid)
		}
	}
}
