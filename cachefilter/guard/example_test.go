package guard_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
)

func Example() {
	var store guardtest.Store[string, int]
	g, err := guard.New(guard.Config[string]{Source: &store})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	store.Put("alice", 30) // by any writer, a moment ago
	for _, name := range []string{"alice", "mallory"} {
		var age int
		var found bool
		err := g.Read(context.Background(), name, func(context.Context) error {
			age, found = store.Get(name)
			return nil
		})
		if err != nil && !errors.Is(err, guard.ErrAbsent) {
			fmt.Println("the store failed:", err)
		}
		fmt.Println(name, age, found)
	}
	// Output:
	// alice 30 true
	// mallory 0 false
}

func ExampleGuard_Absent() {
	var store guardtest.Store[string, int]
	store.Put("alice", 30)
	g, err := guard.New(guard.Config[string]{Source: &store})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	store.Delete("alice")
	err = g.Sync(context.Background()) // or wait for MaxLag
	fmt.Println(g.Absent("alice"), err)
	// Output: true <nil>
}

func ExampleGuard_Changed() {
	var store guardtest.Store[int, string]
	g, err := guard.New(guard.Config[int]{Source: guard.SoleWriter(store.Keys)})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	id := 42 // as from INSERT ... RETURNING id
	store.Put(id, "alice")
	g.Changed(id)
	fmt.Println(g.Absent(id))
	// Output: false
}
