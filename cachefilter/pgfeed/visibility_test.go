package pgfeed

import "testing"

func TestSnapshotsAcrossTheWrapOfTransactionIDs(t *testing.T) {
	const last = 1<<32 - 1
	earlier, err := parseSnapshot("4294967290:4294967300:4294967290,4294967299")
	if err != nil {
		t.Fatal(err)
	}
	for xid, want := range map[uint32]bool{last - 6: true, last - 5: false, last: true, 3: false, 4: false, 100: false} {
		if earlier.sees(xid) != want {
			t.Errorf("sees(%d) = %v", xid, !want)
		}
	}
	for text, want := range map[string]bool{
		"4294967299:4294967300:4294967299": true,
		"4294967310:4294967310:":           true,
		"4294967295:4294967310:4294967295": false,
		"4294967295:4294967295:":           false,
	} {
		if later, _ := parseSnapshot(text); later.includes(earlier) != want {
			t.Errorf("%s includes = %v", text, !want)
		}
	}
}
