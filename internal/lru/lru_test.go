package lru

import "testing"

func TestKeepsTheMostRecentKeysThatFit(t *testing.T) {
	for _, tc := range []struct {
		name string
		do   func(*Cache[rune])
		want string
	}{
		{"the oldest goes", func(c *Cache[rune]) { c.Set('d', 1) }, "bcd"},
		{"a read renews", func(c *Cache[rune]) { c.Get('a'); c.Set('d', 1) }, "acd"},
		{"a write renews", func(c *Cache[rune]) { c.Set('a', 1); c.Set('d', 1) }, "acd"},
		{"a large value evicts several", func(c *Cache[rune]) { c.Set('d', 2) }, "cd"},
		{"a value grows", func(c *Cache[rune]) { c.Set('a', 2) }, "ac"},
		{"a value outgrows the budget", func(c *Cache[rune]) { c.Set('b', 4) }, "ac"},
		{"a delete makes room", func(c *Cache[rune]) { c.Del('c'); c.Set('d', 1) }, "abd"},
	} {
		c, got := New[rune](3), ""
		for _, key := range "abc" {
			c.Set(key, 1)
		}
		tc.do(c)
		for _, key := range "abcd" {
			if c.Get(key) {
				got += string(key)
			}
		}
		if got != tc.want {
			t.Errorf("%s: holds %q, want %q", tc.name, got, tc.want)
		}
	}
}
