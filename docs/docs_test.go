// Package docs checks that the manual's Go code compiles and that its links lead somewhere.
package docs

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// readPages returns the text of each page by its absolute path.
func readPages(t *testing.T) map[string]string {
	t.Helper()
	manual, _ := filepath.Glob("*.md")
	top, _ := filepath.Glob("../*.md")
	pages := map[string]string{}
	for _, name := range append(manual, top...) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		name, _ = filepath.Abs(name)
		pages[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return pages
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// importPaths maps a name to the package that a snippet may use without an import.
func importPaths() map[string]string {
	const module = "github.com/cuckoocache/cuckoocache"
	paths := map[string]string{
		"cachefilter": module + "/cachefilter",
		"segmented":   module + "/segmented",
		"pgtype":      "github.com/jackc/pgx/v5/pgtype",
		"pgconn":      "github.com/jackc/pgx/v5/pgconn",
		"pgx":         "github.com/jackc/pgx/v5",
		"pgxpool":     "github.com/jackc/pgx/v5/pgxpool",
		"prometheus":  "github.com/prometheus/client_golang/prometheus",
		"rand":        "math/rand/v2",
		"redis":       "github.com/redis/go-redis/v9",
		"ristretto":   "github.com/dgraph-io/ristretto/v2",
	}
	for _, pkg := range strings.Fields(`bufio bytes cmp context crypto/sha256 crypto/tls database/sql encoding/binary
		encoding/gob encoding/hex encoding/json errors fmt io iter log log/slog maps math net net/http net/netip
		os os/signal slices strconv strings sync sync/atomic testing testing/synctest time`) {
		paths[path.Base(pkg)] = pkg
	}
	beside, _ := os.ReadDir("../cachefilter")
	for _, entry := range beside {
		if entry.IsDir() {
			paths[entry.Name()] = module + "/cachefilter/" + entry.Name()
		}
	}
	return paths
}

// asFile gives a snippet the package clause and the imports that it lacks. Its line
// directives make the compiler report errors by page and line.
func asFile(snippet, page string, line int, paths map[string]string) string {
	position := fmt.Sprintf("//line %s:%d\n", page, line)
	head := "package manual\n"
	if _, err := parser.ParseFile(token.NewFileSet(), "", snippet, parser.PackageClauseOnly); err == nil {
		return position + snippet
	}
	parsed, _ := parser.ParseFile(token.NewFileSet(), "", head+snippet, 0) // the compiler reports any error
	var imports []string
	for _, ident := range parsed.Unresolved {
		importsIt := func(spec *ast.ImportSpec) bool { return strings.Contains(spec.Path.Value, ident.Name) }
		if pkg, ok := paths[ident.Name]; ok && !slices.ContainsFunc(parsed.Imports, importsIt) {
			imports = append(imports, fmt.Sprintf("%simport %q\n", position, pkg))
		}
	}
	slices.Sort(imports)
	return head + strings.Join(slices.Compact(imports), "") + position + snippet
}

var goSnippet = regexp.MustCompile("(?s)```go\n(.*?)```")

// Each snippet becomes a package of this module, in an overlay. One command then
// compiles them all with no optimisation, and links none.
func TestCodeCompiles(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the compiler")
	}
	dir, paths := t.TempDir(), importPaths()
	write := func(name string, content []byte) string {
		name = filepath.Join(dir, name)
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	var packages []string
	files := map[string]string{}
	for page, text := range readPages(t) {
		if filepath.Base(page) == "CHANGELOG.md" { // it may show code for an earlier release
			continue
		}
		for _, at := range goSnippet.FindAllStringSubmatchIndex(text, -1) {
			line := lineAt(text, at[2])
			name := fmt.Sprintf("%s-%d", filepath.Base(page), line)
			files[name+"/snippet.go"] = write(name, []byte(asFile(text[at[2]:at[3]], page, line, paths)))
			packages = append(packages, "./"+name)
		}
	}
	if len(packages) == 0 {
		t.Fatal("found no code")
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": files})
	args := append([]string{"build", "-buildvcs=false", "-gcflags=-N -l", "-overlay", write("overlay.json", overlay)}, packages...)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

var (
	code        = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile("(?s)```.*?```|`[^`]*`|" + `\]\(([^):\s]+)\)`) // code is matched to be passed over
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// hasAnchor reports whether GitHub gives one of a page's headings this anchor.
func hasAnchor(text, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1), func(match []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
	})
}

func TestLinksResolve(t *testing.T) {
	pages := readPages(t)
	for page, text := range pages {
		for _, at := range link.FindAllStringSubmatchIndex(text, -1) {
			if at[2] < 0 {
				continue
			}
			target := page
			name, anchor, _ := strings.Cut(text[at[2]:at[3]], "#")
			if name != "" {
				target = filepath.Join(filepath.Dir(page), name)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !hasAnchor(pages[target], anchor) {
				t.Errorf("%s:%d: the link to %s leads nowhere", page, lineAt(text, at[2]), text[at[2]:at[3]])
			}
		}
	}
}
