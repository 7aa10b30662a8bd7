package segmented_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/cuckoocache/cuckoocache/segmented"
)

func Example() {
	f, err := segmented.New(segmented.Config{Capacity: 1_000_000})
	if err != nil {
		log.Fatal(err)
	}
	if err := f.AddString("alice"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.ContainsString("alice"))
	f.DeleteString("alice")
	fmt.Println(f.ContainsString("alice"))
	// Output:
	// true
	// false
}

// Drop the events that were seen in the last minute.
func Example_deduplicate() {
	seen, err := segmented.New(segmented.Config{Capacity: 100_000, FalsePositiveRate: 1e-6})
	if err != nil {
		log.Fatal(err)
	}
	type event struct {
		second int
		id     string
	}
	var added []event // oldest first
	for _, e := range []event{{0, "a"}, {10, "b"}, {20, "a"}, {65, "a"}, {66, "b"}} {
		for len(added) > 0 && added[0].second <= e.second-60 {
			seen.DeleteString(added[0].id)
			added = added[1:]
		}
		isNew, err := seen.AddIfAbsentString(e.id)
		if err != nil {
			log.Fatal(err)
		}
		// A false may be a false positive, and gives no right to Delete. So
		// only the events that were really added are queued to expire.
		if isNew {
			added = append(added, e)
			fmt.Println(e.second, e.id)
		}
	}
	// Output:
	// 0 a
	// 10 b
	// 65 a
}

// Keep most checks of a block list away from the store that holds it.
func Example_blockList() {
	store := map[string]bool{} // stands for a database table
	filter, err := segmented.New(segmented.Config{Capacity: 10_000})
	if err != nil {
		log.Fatal(err)
	}
	block := func(host string) {
		if store[host] {
			return
		}
		if err := filter.AddString(host); err != nil {
			log.Fatal(err)
		}
		store[host] = true
	}
	unblock := func(host string) {
		if store[host] { // only the store knows that the host was added
			delete(store, host)
			filter.DeleteString(host)
		}
	}
	blocked := func(host string) bool { return filter.ContainsString(host) && store[host] }

	block("spam.example")
	block("mistake.example")
	unblock("mistake.example")
	unblock("never-blocked.example")
	fmt.Println(blocked("spam.example"), blocked("mistake.example"))
	// Output: true false
}

func ExampleFilter_ContainsBatch() {
	f, err := segmented.New(segmented.Config{Capacity: 1000, Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	keys := [][]byte{[]byte("a"), []byte("b"), []byte("c")}
	if _, err := f.AddBatch(keys[:2]); err != nil {
		log.Fatal(err)
	}
	found := make([]bool, len(keys))
	f.ContainsBatch(keys, found)
	fmt.Println(found)
	// Output: [true true false]
}

func ExampleRead() {
	f, err := segmented.New(segmented.Config{Capacity: 1000})
	if err != nil {
		log.Fatal(err)
	}
	if err := f.AddString("alice"); err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if _, err := f.WriteTo(&file); err != nil {
		log.Fatal(err)
	}
	restored, err := segmented.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(restored.Len(), restored.ContainsString("alice"))
	// Output: 1 true
}

// Workers each build a part and send its snapshot.
func ExampleFilter_Merge() {
	// The parts get the Capacity of the whole, so merging costs no accuracy.
	whole, err := segmented.New(segmented.Config{Capacity: 1000})
	if err != nil {
		log.Fatal(err)
	}
	var files [2]bytes.Buffer
	for i, name := range []string{"alice", "bob"} {
		part := whole.Empty() // another process would Read a snapshot of this
		if err := part.AddString(name); err != nil {
			log.Fatal(err)
		}
		if _, err := part.WriteTo(&files[i]); err != nil {
			log.Fatal(err)
		}
	}
	for i := range files {
		part, err := segmented.Read(&files[i])
		if err != nil {
			log.Fatal(err)
		}
		if err := whole.Merge(part); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(whole.Len(), whole.ContainsString("alice"), whole.ContainsString("bob"))
	// Output: 2 true true
}

func ExampleFilter_Empty() {
	f, err := segmented.New(segmented.Config{Capacity: 1000})
	if err != nil {
		log.Fatal(err)
	}
	stranger, err := segmented.New(segmented.Config{Capacity: 1000})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Merge(stranger))
	fmt.Println(f.Merge(f.Empty()))
	// Output:
	// segmented: cannot merge a filter with another seed: make the parts with Empty
	// <nil>
}

func ExampleFilter_Compact() {
	f, err := segmented.New(segmented.Config{Capacity: 1000})
	if err != nil {
		log.Fatal(err)
	}
	for id := range uint64(50_000) {
		if err := f.AddHash(id); err != nil {
			log.Fatal(err)
		}
	}
	for id := range uint64(49_500) {
		f.DeleteHash(id)
	}
	fmt.Println(f.Len(), "keys, segments:", f.Stats().Segments)
	f = f.Compact()
	fmt.Println(f.Len(), "keys, segments:", f.Stats().Segments)
	// Output:
	// 500 keys, segments: 64
	// 500 keys, segments: 1
}
