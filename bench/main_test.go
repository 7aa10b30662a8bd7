package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEverySectionRunsAndHasItsPlaceOnThePage(t *testing.T) {
	s := suite{shrink: 5000}
	results, err := s.run(regexp.MustCompile(""))
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	docs := t.TempDir()
	if err := os.WriteFile(filepath.Join(docs, "performance.md"), page, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := publish(docs, results, s.charts); err != nil {
		t.Fatal(err)
	}
	page, _ = os.ReadFile(filepath.Join(docs, "performance.md"))
	for name, text := range results {
		if text == "" || !strings.Contains(string(page), text) {
			t.Errorf("section %s is missing from the page", name)
		}
	}
}
