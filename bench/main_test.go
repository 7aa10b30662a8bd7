package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEverySectionRunsAndHasItsPlaceOnThePage(t *testing.T) {
	s := suite{shrink: 5000, rounds: 1, docs: t.TempDir()}
	path := filepath.Join(s.docs, "performance.md")
	page := must(os.ReadFile("../docs/performance.md"))
	check(os.WriteFile(path, page, 0o600))
	if err := s.run(); err != nil {
		t.Fatal(err)
	}
	if string(must(os.ReadFile(path))) == string(page) {
		t.Error("the page did not change")
	}
	for _, section := range sections {
		if !strings.Contains(string(page), "<!-- /"+section.name+" -->") {
			t.Errorf("section %s has no place on the page", section.name)
		}
	}
}
