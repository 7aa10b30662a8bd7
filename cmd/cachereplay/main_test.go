package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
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
		{"-size", []string{"-size", "1.5"}},
		{"-cost must say", []string{"-size", "64MB"}},
		{"a budget", []string{"-key", "1", "-cost", "2", "-size", "lots", "-"}},
		{"need a trace", []string{"-key", "2"}},
		{"-sise", []string{"-", "-sise", "10"}},
		{"open -json", []string{"--", writeFile(t, "t", "a"), "-json"}},
		{"decompresses to is gzip", []string{writeFile(t, "t.gz", zipped(whole))}},
		{"line 2 is not text: it holds a NUL", []string{writeFile(t, "t.gz", zipped("a\n\x00"))}},
		{"decompress FILE first", []string{writeFile(t, "t.gz", zipped(`[{"id":1}]`))}},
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

func TestPipesThatErrorsAdviseWork(t *testing.T) {
	pipe := regexp.MustCompile(`pipe it in: ((\w+) .*) < FILE \| cachereplay \[flags\] -$`)
	for name, content := range map[string]string{
		"gzip":          zipped("id\na\nb\na\n"),
		"JSON array":    `[{"id":"a"},{"id":"b"},{"id":"a"}]`,
		"indented JSON": "{\n \"id\": \"a\"\n}\n{\n \"id\": \"b\"\n}\n{\n \"id\": \"a\"\n}\n",
		"stray quotes":  "id,n\n\"a,1\na\",2\n\"a,3\n",
	} {
		t.Run(name, func(t *testing.T) {
			err := run([]string{"-key", "id", writeFile(t, "t", content)}, nil, io.Discard, io.Discard)
			advice := pipe.FindStringSubmatch(fmt.Sprint(err))
			if advice == nil {
				t.Fatalf("no pipe in %v", err)
			}
			for _, program := range []string{"sh", advice[2]} {
				if _, err := exec.LookPath(program); err != nil {
					t.Skip(err)
				}
			}
			command := exec.Command("sh", "-c", advice[1])
			command.Stdin = strings.NewReader(content)
			piped, err := command.Output()
			if err != nil {
				t.Fatal(err)
			}
			if r := replayJSON(t, string(piped), "-key", "id", "-"); r.Requests != 3 || r.UniqueKeys != 2 {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestReportSaysWhatWasNotARequest(t *testing.T) {
	var out bytes.Buffer
	err := run([]string{"-key", "id", "-"}, strings.NewReader("id,n,note\na,1,\"x\ny\nz\"\n,2,\n"), &out, io.Discard)
	if text := out.String(); err != nil || !strings.Contains(text, "read no key: 1\n") || !strings.Contains(text, "above them: 2\n") {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestGuardSavesTheLoadsOfAbsentKeys(t *testing.T) {
	r := replayJSON(t, strings.Repeat("a\nb\n", 5000), "-size", "2,3", "-size", "4", "-absent", "0.5", "-")
	if r.Requests != 20_000 || r.AbsentRequests != 10_000 || len(r.Results) != 18 {
		t.Fatalf("%+v", r)
	}
	if plain, guarded := r.Results[1], r.Results[2]; plain.BackendLoads != 10_002 || guarded.BackendLoads > 12 || guarded.Hits != 9998 {
		t.Errorf("without a guard %+v; with one %+v", plain, guarded)
	}
}

func TestFlagsMayFollowFileNames(t *testing.T) {
	file := writeFile(t, "t", "1,a\n2,b\n3,a\n")
	r := replayJSON(t, "", file, "-key", "2", file, "-size", "1k")
	if r.Requests != 6 || r.UniqueKeys != 2 || r.Results[0].Size != 1000 {
		t.Errorf("%+v", r)
	}
}

func TestSizeIsABudgetOfCosts(t *testing.T) {
	input := strings.Repeat("small 1000\nlarge 3000000\n", 10)
	r := replayJSON(t, input, "-key", "1", "-cost", "2", "-size", "1MB,64MiB", "-")
	if len(r.Results) != 8 {
		t.Fatalf("want no optimum, since costs differ: %+v", r)
	}
	for _, row := range r.Results {
		want := map[int64][2]float64{1e6: {9, 9000.0 / 30_010_000}, 64 << 20: {18, 0.9}}[row.Size]
		if got := [2]float64{float64(row.Hits), row.ByteHitRatio}; got != want {
			t.Errorf("want hits and a byte hit ratio of %v: %+v", want, row)
		}
	}
	r = replayJSON(t, strings.Repeat("a 500\nb 500\nc 500\n", 10), "-key", "1", "-cost", "2", "-size", "1499", "-")
	if best := r.Results[4]; best.Cache != optimumName || best.Hits != 18 {
		t.Errorf("want the hits of two keys: %+v", best)
	}
}

func TestLRUEvictsTheLeastRecentlyUsed(t *testing.T) {
	// The second and third a hit. Then d takes the room of both a and b.
	r := replayJSON(t, "a 1\nb 1\na 1\nc 1\na 1\nb 1\nd 2\nb 1\n", "-key", "1", "-cost", "2", "-size", "2", "-")
	if row := r.Results[3]; row.Cache != "LRU" || row.Hits != 2 || row.BackendLoads != 6 || row.Filter != nil {
		t.Errorf("%+v", row)
	}
}

// mostHits tries every choice that a cache has. cached is a set of keys.
func mostHits(requests []int32, cached uint, entries int) int64 {
	if len(requests) == 0 {
		return 0
	}
	key, rest := uint(1)<<requests[0], requests[1:]
	most := mostHits(rest, cached, entries)
	switch {
	case cached&key != 0:
		return most + 1
	case bits.OnesCount(cached) < entries:
		return max(most, mostHits(rest, cached|key, entries))
	}
	for victims := cached; victims != 0; victims &= victims - 1 {
		most = max(most, mostHits(rest, cached&^(victims&-victims)|key, entries))
	}
	return most
}

func TestOptimumIsTheMostThatAnyCacheCanGet(t *testing.T) {
	const keys = 6
	rng := testseed.Rand(t)
	for range 200 {
		requests, entries := make([]int32, 12), rng.IntN(5)
		for i := range requests {
			requests[i] = rng.Int32N(keys)
		}
		if got, want := beladyHits(requests, keys, int64(entries)), mostHits(requests, 0, entries); got != want {
			t.Fatalf("%v in %d entries: %d hits, want %d", requests, entries, got, want)
		}
	}
}

func TestRowIsTheMedianOfItsReplays(t *testing.T) {
	w, err := loadWorkload(options{traces: []string{"-"}}, strings.NewReader("a\na\nb\nb\nc\nc\n"), newProgress(io.Discard))
	if err != nil {
		t.Fatal(err)
	}
	warm := [][]string{{"a", "b", "c"}, {}, {"a"}} // 6, 3 and 4 hits
	c := contender{open: func(size, entries int64) (cache, error) {
		opened, err := openCuckoocache(size, entries)
		for _, key := range warm[0] {
			opened.Set(key, struct{}{}, 1)
		}
		warm = warm[1:]
		return opened, err
	}}
	if row, err := c.medianReplay(w, 10, 3, newProgress(io.Discard)); err != nil || row.Hits != 4 {
		t.Errorf("%+v, %v", row, err)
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
	for _, want := range []string{"synthetic", "hit ratio", "ristretto ", "cuckoocache", "ristretto+filter", "LRU", "optimum", "median of 3"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &out)
		}
	}
	if !strings.Contains(terminal.String(), "%") {
		t.Errorf("no progress: %q", &terminal)
	}
}
