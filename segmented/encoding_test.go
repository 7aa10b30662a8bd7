package segmented

import (
	"bytes"
	"encoding/base64"
	"encoding/gob"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
)

var codecs = map[string]func(from, to any) error{
	"json": func(from, to any) error {
		data, err := json.Marshal(from)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, to)
	},
	"xml": func(from, to any) error {
		data, err := xml.Marshal(from)
		if err != nil {
			return err
		}
		return xml.Unmarshal(data, to)
	},
	"gob": func(from, to any) error {
		var buf bytes.Buffer
		if err := gob.NewEncoder(&buf).Encode(from); err != nil {
			return err
		}
		return gob.NewDecoder(&buf).Decode(to)
	},
}

type holder struct {
	Pointer *Filter
	Value   Filter
	List    []Filter
	Unset   *Filter
}

func TestAFilterComesBackWholeHoweverItIsHeld(t *testing.T) {
	const keys = 5000
	f := newFilter(t, Config{Capacity: keys / 10})
	addRange(t, f, 0, keys)
	want, _ := f.MarshalBinary()
	held := holder{Pointer: f, Value: *f, List: []Filter{*f}}
	for name, roundTrip := range codecs {
		for _, from := range []any{held, &held} {
			var got holder
			if err := roundTrip(from, &got); err != nil || len(got.List) != 1 || got.Unset != nil {
				t.Fatalf("%s of a %T: %v", name, from, err)
			}
			for _, restored := range []*Filter{got.Pointer, &got.Value, &got.List[0]} {
				if snapshot, err := restored.MarshalBinary(); err != nil || !bytes.Equal(snapshot, want) {
					t.Fatalf("%s of a %T: the filter differs; %v", name, from, err)
				}
				addRange(t, restored, keys, 2*keys)
			}
		}
	}
}

func TestTextIsTheSnapshotInBase64(t *testing.T) {
	f := newFilter(t, Config{Capacity: 100})
	addRange(t, f, 0, 10)
	snapshot, _ := f.MarshalBinary()
	text, err := f.MarshalText()
	if err != nil || string(text) != base64.StdEncoding.EncodeToString(snapshot) {
		t.Fatalf("MarshalText = %q, %v", text, err)
	}
	whole := string(text)
	for _, bad := range []string{"", "{}", whole[:len(whole)-4], whole[:len(whole)-1], whole + "AAAA", "A" + whole[1:]} {
		if err := f.UnmarshalText([]byte(bad)); !errors.Is(err, ErrCorrupt) || f.Len() != 10 {
			t.Errorf("%d bytes of %d: %v, and %d keys are left", len(bad), len(whole), err, f.Len())
		}
	}
	var wrapped Filter
	if err := wrapped.UnmarshalText([]byte(whole[:76] + "\r\n" + whole[76:] + "\n")); err != nil || wrapped.Len() != 10 {
		t.Errorf("text in lines: %v", err)
	}
	if err := json.Unmarshal([]byte(`{"Pointer": {}}`), new(holder)); err == nil {
		t.Error("an empty object was taken for a filter")
	}
}

func TestAZeroFilterIsRefused(t *testing.T) {
	var zero Filter
	made := newFilter(t, Config{Capacity: 100})
	_, binaryErr := zero.MarshalBinary()
	_, jsonErr := json.Marshal(holder{})
	_, writeErr := zero.WriteTo(io.Discard)
	for i, err := range []error{binaryErr, jsonErr, writeErr, zero.Merge(made), made.Merge(&zero), made.Merge(nil)} {
		if err == nil || !strings.Contains(err.Error(), "New") {
			t.Errorf("case %d: error %v does not say how to make a filter", i, err)
		}
	}
}

func TestACopyOfAFilterIsTheSameFilter(t *testing.T) {
	f := newFilter(t, Config{Capacity: 100})
	held := *f
	held.Clear()
	var wg sync.WaitGroup
	wg.Go(func() { addRange(t, &held, 0, 5000) })
	if _, err := json.Marshal(f); err != nil { // it copies f, which the race detector must allow
		t.Error(err)
	}
	wg.Wait()
	if f.Len() != 5000 {
		t.Errorf("the original has %d of the copy's 5000 keys", f.Len())
	}
}
