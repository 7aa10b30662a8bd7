package catalog

import (
	"fmt"
	"slices"
)

// A Difference is what a change of shape calls for.
type Difference int

// The graver the difference, the greater.
const (
	None   Difference = iota
	Values            // cached values may be wrong
	Keys              // so may the set of keys, or the stream may be incomplete
)

// Compare returns how a later shape of the same target differs.
func (s *Shape) Compare(later *Shape) Difference {
	switch {
	case s.keys() != later.keys():
		return Keys
	case s.values() != later.values():
		return Values
	}
	return None
}

func (s *Shape) keys() string {
	family := slices.Clone(s.family)
	for i := range family {
		family[i].Storage = 0
	}
	text := fmt.Sprint(family, s.publication, s.rivals)
	for _, c := range s.KeyColumns {
		text += c.Version + ";"
	}
	if s.keyHasUserType() {
		text += fmt.Sprint(s.contents.Version, s.contents.Labels) // a renamed label is a new key
	}
	if !s.Dependent {
		text += s.storage()
	}
	return text
}

func (s *Shape) keyHasUserType() bool {
	return slices.ContainsFunc(s.KeyColumns, func(c Column) bool { return !c.BuiltIn })
}

func (s *Shape) values() string { return s.contents.Version + s.storage() }

func (s *Shape) storage() string {
	var files []uint32
	for _, r := range s.family {
		files = append(files, r.Storage)
	}
	return fmt.Sprint(files)
}
