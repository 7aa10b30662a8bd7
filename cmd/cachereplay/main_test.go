package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/internal/trace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func zipped(content string) string {
	var buf bytes.Buffer
	z := gzip.NewWriter(&buf)
	_, _ = io.WriteString(z, content)
	_ = z.Close()
	return buf.String()
}

func replayJSON(t *testing.T, stdin string, args ...string) (r report) {
	t.Helper()
	var out bytes.Buffer
	if err := run(append([]string{"-json"}, args...), strings.NewReader(stdin), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(out.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestFormsOfOneTraceGiveOneResult(t *testing.T) {
	for name, args := range map[string][]string{
		"plain":       {writeFile(t, "t", "a\nb\na\n")},
		"windows":     {writeFile(t, "t", "\ufeffa\r\nb\r\n\r\n \r\na")},
		"lone CR":     {writeFile(t, "t", "a\rb\ra\r")},
		"UTF-16":      {writeFile(t, "t", "\xff\xfea\x00\n\x00b\x00\n\x00a\x00")},
		"gzip":        {writeFile(t, "t.gz", zipped("\ufeffa\nb\na\n"))},
		"in parts":    {writeFile(t, "t", "a"), "-"},
		"longest key": {writeFile(t, "t", "a\r\n"+strings.Repeat("b", trace.MaxLine)+"\r\na")},
	} {
		r := replayJSON(t, "b\na\n", append([]string{"-size", "5"}, args...)...)
		if ours := r.Results[1]; r.Requests != 3 || r.UniqueKeys != 2 || ours.Hits != 1 || ours.BackendLoads != 2 {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestBadInputGetsOneClearLine(t *testing.T) {
	whole := zipped(strings.Repeat("some key\n", 1000))
	for _, tc := range []struct {
		cause string
		args  []string
	}{
		{"missing.txt", []string{filepath.Join(t.TempDir(), "missing.txt")}},
		{"empty", []string{writeFile(t, "t", "\n\n")}},
		{"empty", []string{writeFile(t, "t.gz", "")}},
		{"standard input: empty", []string{"-"}},
		{"not gzip", []string{writeFile(t, "t.gz", "plain text, not compressed")}},
		{"damaged", []string{writeFile(t, "t.gz", whole[:len(whole)-6])}},
		{"not text", []string{writeFile(t, "t", whole)}},
		{"line 2 is longer", []string{writeFile(t, "t", "a\n"+strings.Repeat("b", trace.MaxLine+1)+"\n")}},
		{"line 1 is longer", []string{writeFile(t, "t", strings.Repeat("b", 2*trace.MaxLine))}},
		{"-size", []string{"-size", "10,0"}},
		{"-absent", []string{"-absent", "1"}},
		{"-absent", []string{"-absent", "NaN"}},
	} {
		var out bytes.Buffer
		err := run(tc.args, strings.NewReader(""), &out, io.Discard)
		if err == nil || !strings.Contains(err.Error(), tc.cause) || strings.Contains(err.Error(), "\n") || out.Len() > 0 {
			t.Errorf("error %q does not say %q, or there is output: %q", err, tc.cause, &out)
		}
	}
}

func TestGuardSavesTheLoadsOfAbsentKeys(t *testing.T) {
	r := replayJSON(t, strings.Repeat("a\nb\n", 5000), "-size", "2,3", "-size", "4", "-absent", "0.5", "-")
	if r.Requests != 20_000 || r.AbsentRequests != 10_000 || len(r.Results) != 15 {
		t.Fatalf("%+v", r)
	}
	if plain, guarded := r.Results[1], r.Results[2]; plain.BackendLoads != 10_002 || guarded.BackendLoads > 12 || guarded.Hits != 9998 {
		t.Errorf("without a guard %+v; with one %+v", plain, guarded)
	}
}

func TestBuiltInWorkloadIsLabelledAndShowsProgress(t *testing.T) {
	if testing.Short() {
		t.Skip("replays 250,000 requests")
	}
	var out, terminal bytes.Buffer
	if err := run([]string{"-size", "20000"}, nil, &out, &terminal); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"synthetic", "hit ratio", "ristretto", "cuckoocache"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &out)
		}
	}
	if !strings.Contains(terminal.String(), "%") {
		t.Errorf("no progress: %q", &terminal)
	}
}
