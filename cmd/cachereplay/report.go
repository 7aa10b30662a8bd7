package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

type report struct {
	Workload       string   `json:"workload"`
	Synthetic      bool     `json:"synthetic"`
	FirstKey       string   `json:"first_key"`
	Requests       int64    `json:"requests"`
	UniqueKeys     int64    `json:"unique_keys"`
	AbsentRequests int64    `json:"absent_requests"` // counted in both of the above
	Skipped        int64    `json:"skipped_records"`
	Joined         int64    `json:"joined_lines"`
	Costs          bool     `json:"costs"` // sizes are budgets
	Replays        int      `json:"replays"`
	Results        []result `json:"results"`
}

type result struct {
	Cache        string        `json:"cache"`
	Size         int64         `json:"size"`
	Hits         int64         `json:"hits"`
	HitRatio     float64       `json:"hit_ratio"`
	ByteHitRatio float64       `json:"byte_hit_ratio"`
	BackendLoads int64         `json:"backend_loads"`
	LoadsSaved   int64         `json:"loads_saved_by_guard"`
	Filter       *filterResult `json:"filter,omitempty"`
	LookupNanos  float64       `json:"ns_per_lookup,omitempty"`
}

type filterResult struct {
	Shortcuts      int64 `json:"shortcuts"`
	FalsePositives int64 `json:"false_positives"`
	Bytes          int   `json:"bytes"`
}

func (r *report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r *report) writeTable(w io.Writer) error {
	rows := [][]string{{"size", "cache", "hit ratio", "byte hit ratio", "backend loads", "shortcut", "false positives", "filter bytes", "ns/lookup"}}
	for _, row := range r.Results {
		rows = append(rows, r.cells(row))
	}
	var out strings.Builder // which cannot fail
	out.WriteString(r.heading() + "\n")
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, cells := range rows {
		if byteHitRatio := 3; !r.Costs {
			cells = slices.Delete(cells, byteHitRatio, byteHitRatio+1)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")+"\t")
	}
	_ = table.Flush()
	_, err := io.WriteString(w, out.String()+"\n"+r.notes())
	return err
}

func (r *report) heading() string {
	text := fmt.Sprintf("%s: %d requests, %d unique keys\n", r.Workload, r.Requests, r.UniqueKeys)
	if !r.Synthetic {
		text += fmt.Sprintf("the first key is %.100q\n", r.FirstKey)
	}
	if r.Skipped > 0 {
		text += fmt.Sprintf("records left out, since they read no key: %d\n", r.Skipped)
	}
	if r.Joined > 0 {
		text += fmt.Sprintf("lines read as part of a quoted field above them: %d\n", r.Joined)
	}
	if r.AbsentRequests > 0 {
		text += fmt.Sprintf("%d of the requests are synthetic, for keys that do not exist\n", r.AbsentRequests)
	}
	return text
}

func (r *report) cells(row result) []string {
	filter, lookup := []string{"-", "-", "-"}, "-"
	if f := row.Filter; f != nil {
		filter = []string{
			percent(float64(f.Shortcuts)/float64(r.Requests), 1),
			percent(float64(f.FalsePositives)/float64(r.Requests-row.Hits), 3),
			strconv.Itoa(f.Bytes),
		}
	}
	if row.LookupNanos > 0 {
		lookup = fmt.Sprintf("%.0f", row.LookupNanos)
	}
	cells := []string{r.size(row), row.Cache, percent(row.HitRatio, 1), percent(row.ByteHitRatio, 1), strconv.FormatInt(row.BackendLoads, 10)}
	return append(append(cells, filter...), lookup)
}

func (r *report) size(row result) string {
	switch {
	case !r.Costs:
		return strconv.FormatInt(row.Size, 10)
	case row.Size%1024 == 0 && row.Size%1000 != 0:
		return humanize.IBytes(uint64(row.Size))
	}
	return humanize.Bytes(uint64(row.Size))
}

func (r *report) notes() string {
	text := "shortcut: lookups that the filter ended alone. false positives: misses that it let through.\n"
	if r.Results[len(r.Results)-1].Cache == optimumName {
		text += "optimum: what a cache that knew the future would get (Belady).\n"
	}
	if r.Replays > 1 {
		text += fmt.Sprintf("Each cache's row is the median of %d replays.\n", r.Replays)
	}
	for _, row := range r.Results {
		if row.LoadsSaved > 0 {
			text += fmt.Sprintf("size %s: the guard saved %d of %d loads of absent keys.\n", r.size(row), row.LoadsSaved, r.AbsentRequests)
		}
	}
	return text
}

func percent(share float64, decimals int) string { return fmt.Sprintf("%.*f%%", decimals, 100*share) }
