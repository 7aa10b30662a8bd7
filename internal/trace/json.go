package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The starts of JSON text. A key such as {user:1}:name matches none.
var (
	jsonObject   = regexp.MustCompile(`^\s*\{\s*"`)
	jsonArray    = regexp.MustCompile(`^\s*\[\s*\{\s*"`)
	jsonIndented = regexp.MustCompile(`^\s*\{\s*\n\s*"`)
)

func looksLikeJSON(top []string) bool {
	text := strings.Join(top, "\n")
	return jsonObject.MatchString(text) || jsonArray.MatchString(text) || mostly(top, jsonObject.MatchString)
}

// readJSON reads one object a line. A record without the key is left out, since a
// service logs more than its requests.
func readJSON(t *Trace, text *lines) error {
	top, layout := text.peek(topBytes), t.Layout
	var paths []string
	for _, line := range top {
		if jsonObject.MatchString(line) {
			paths = append(paths, pathsIn(json.RawMessage(line), "", deepestListed)...)
		}
	}
	switch start := strings.Join(top, "\n"); {
	case jsonArray.MatchString(start):
		return errors.New("a JSON array, not one object a line: " + pipeThrough("jq -c '.[]'"))
	case jsonIndented.MatchString(start):
		return errors.New("indented JSON, not one object a line: " + pipeThrough("jq -c ."))
	case paths == nil && len(top) > 0 && layout.Format == "":
		return errors.New("it starts like JSON, but its first lines are not objects: for a table, give its -format, or -key 0 for the whole line")
	case !isFieldName(layout.Key) && !slices.Contains(paths, layout.Key):
		return fmt.Errorf("JSON lines: -key must name the field, as one of %s, or be 0 for the whole line", listPaths(paths))
	}

	hasKey, hasCost := false, layout.Cost == ""
	err := text.each(func(line string) error {
		var record jsonFields
		if !strings.HasPrefix(strings.TrimSpace(line), "{") {
			return fmt.Errorf("is not one JSON object: remove %s", excerpt(line))
		}
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			return fmt.Errorf("is not one JSON object (%w): mend or remove %s", err, excerpt(line))
		}
		key, err := record.text(layout.Key, &hasKey)
		if err != nil {
			return err
		}
		cost, err := record.text(layout.Cost, &hasCost)
		if err != nil {
			return err
		}
		return t.addFields(key, cost)
	})
	switch {
	case err != nil || text.number == 0:
		return err
	case !hasKey:
		return fmt.Errorf("no record has the field %q: give -key one of %s", layout.Key, listPaths(paths))
	case !hasCost:
		return fmt.Errorf("no record has the field %q: give -cost one of %s", layout.Cost, listPaths(paths))
	}
	return nil
}

// jsonFields holds an object's values by name, or an array's by index.
type jsonFields map[string]json.RawMessage

// fieldsOf returns nil for any other value.
func fieldsOf(value json.RawMessage) (fields jsonFields) {
	var items []json.RawMessage
	if json.Unmarshal(value, &fields) != nil && json.Unmarshal(value, &items) == nil {
		fields = jsonFields{}
		for i, item := range items {
			fields[strconv.Itoa(i)] = item
		}
	}
	return fields
}

// at returns the value at a dotted path, or nil. A name may hold dots itself.
func (f jsonFields) at(path string) json.RawMessage {
	value := f[path]
	for i := 0; i < len(path) && value == nil; i++ {
		if path[i] == '.' && f[path[:i]] != nil {
			value = fieldsOf(f[path[:i]]).at(path[i+1:])
		}
	}
	return value
}

// text returns the value at a path, or "" if it is missing or null. It sets found
// unless the value is missing.
func (f jsonFields) text(path string, found *bool) (string, error) {
	value := f.at(path)
	if value == nil || path == "" {
		return "", nil
	}
	*found = true
	if value[0] == '{' || value[0] == '[' {
		if paths := pathsIn(value, path+".", deepestListed); paths != nil {
			return "", fmt.Errorf("has several values in %q: name one of %s", path, listPaths(paths))
		}
		return "", nil
	}
	// A number stays as it is written, so a long id loses no digit. So does a string
	// with a NUL, which no key may hold, or with bytes that decoding would replace.
	var text string
	if json.Unmarshal(value, &text) != nil || strings.ContainsAny(text, "\x00\ufffd") {
		return string(value), nil
	}
	return strings.TrimSpace(text), nil
}

// deepestListed bounds the work of pathsIn, which decodes a value once for each level.
const deepestListed = 8

// pathsIn returns the paths to the single values in an object or an array.
func pathsIn(value json.RawMessage, prefix string, depth int) (paths []string) {
	for name, inner := range fieldsOf(value) {
		if inner[0] != '{' && inner[0] != '[' {
			paths = append(paths, prefix+name)
		} else if depth > 1 {
			paths = append(paths, pathsIn(inner, prefix+name+".", depth-1)...)
		}
	}
	return paths
}

func listPaths(paths []string) string {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	var list []string
	for _, path := range paths[:min(len(paths), mostFields)] {
		list = append(list, excerpt(path))
	}
	if len(paths) > mostFields || paths == nil {
		list = append(list, "...")
	}
	return strings.Join(list, ", ")
}
