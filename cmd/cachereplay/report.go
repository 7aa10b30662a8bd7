package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

type report struct {
	Workload       string   `json:"workload"`
	Synthetic      bool     `json:"synthetic"`
	Requests       int64    `json:"requests"`
	UniqueKeys     int64    `json:"unique_keys"`
	AbsentRequests int64    `json:"absent_requests"` // counted in both of the above
	Results        []result `json:"results"`
}

type result struct {
	Cache        string        `json:"cache"`
	Size         int           `json:"size"`
	Hits         int64         `json:"hits"`
	HitRatio     float64       `json:"hit_ratio"`
	BackendLoads int64         `json:"backend_loads"`
	LoadsSaved   int64         `json:"loads_saved_by_guard"`
	Filter       *filterResult `json:"filter,omitempty"`
	LookupNanos  float64       `json:"ns_per_lookup"`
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
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %d requests, %d unique keys\n", r.Workload, r.Requests, r.UniqueKeys)
	if r.AbsentRequests > 0 {
		fmt.Fprintf(&out, "%d of the requests are synthetic, for keys that do not exist\n", r.AbsentRequests)
	}
	rows := []string{"", "size\tcache\thit ratio\tbackend loads\tshortcut\tfalse positives\tfilter bytes\tns/lookup\t"}
	for _, row := range r.Results {
		filter := "-\t-\t-"
		if f := row.Filter; f != nil {
			filter = fmt.Sprintf("%.1f%%\t%.3f%%\t%d",
				percent(f.Shortcuts, r.Requests), percent(f.FalsePositives, r.Requests-row.Hits), f.Bytes)
		}
		rows = append(rows, fmt.Sprintf("%d\t%s\t%.1f%%\t%d\t%s\t%.0f\t",
			row.Size, row.Cache, 100*row.HitRatio, row.BackendLoads, filter, row.LookupNanos))
	}
	rows = append(rows, "", "shortcut: lookups that the filter ended alone. false positives: misses that it let through.")
	for _, row := range r.Results {
		if row.LoadsSaved > 0 {
			rows = append(rows, fmt.Sprintf("size %d: the guard saved %d of %d loads of absent keys.", row.Size, row.LoadsSaved, r.AbsentRequests))
		}
	}

	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, strings.Join(rows, "\n")) // a strings.Builder cannot fail
	_ = table.Flush()
	_, err := io.WriteString(w, out.String())
	return err
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(whole) }
