// Package docs checks that the Go code in the manual compiles.
package docs

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/cuckoocache/cuckoocache/"

// imports are added to a block that uses them, unless it is a whole file.
var imports = []string{
	"context", "errors", "fmt", "io", "iter", "log/slog", "strings", "time",
	module + "cachefilter", module + "cachefilter/guard", module + "cachefilter/pgfeed", module + "cachefilter/prom", module + "segmented",
	"github.com/dgraph-io/ristretto/v2",
	"github.com/jackc/pgx/v5", "github.com/jackc/pgx/v5/pgxpool", "github.com/prometheus/client_golang/prometheus",
}

var majorVersion = regexp.MustCompile(`/v\d+$`)

func asFile(block string) string {
	if strings.HasPrefix(block, "package ") {
		return block
	}
	file := "package manual\n"
	for _, pkg := range imports {
		if regexp.MustCompile(`\b` + path.Base(majorVersion.ReplaceAllString(pkg, "")) + `\.[A-Z]`).MatchString(block) {
			file += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return file + block
}

func TestCodeCompiles(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the compiler")
	}
	pages, _ := filepath.Glob("*.md")
	blocks := 0
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			blocks++
			file := filepath.Join(t.TempDir(), "block.go")
			if err := os.WriteFile(file, []byte(asFile(block[1])), 0o600); err != nil {
				t.Fatal(err)
			}
			if out, err := exec.Command("go", "build", "-o", os.DevNull, file).CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s\n%s", page, err, out, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("found no code")
	}
}
