package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// Each table is due at another time, and the smallest would be emptied.
func TestManyTables(t *testing.T) {
	r := &Report{Made: time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC), Policies: []*Policy{{Number: 1}}}
	for i := range 500 {
		name, next := Text(fmt.Sprintf("public.t%03d", i)), r.Made.Add(time.Duration(i)*time.Minute)
		r.Tables = append(r.Tables, &Table{Name: name, Bytes: Bytes{Live: int64(500 - i), Queued: 1}, NextRun: &next, Policy: r.Policies[0]})
		r.Forecast.Changes = append(r.Forecast.Changes, &Change{Table: name, Rows: int64(500 - i), Empties: i == 499})
	}
	r.Policies[0].Tables = r.Tables

	times, asOf := r.asOf()
	for _, table := range r.Tables {
		if when := asOf[table.Name]; len(times) > maxDryRuns || !slices.Contains(times, when) || when.Before(*table.NextRun) {
			t.Fatalf("%s is due at %s, and is tried for %s among %v", table.Name, table.NextRun, when, times)
		}
	}
	var charted int64
	for _, bar := range r.Bars() {
		charted += bar.Total()
		if last := bar.Segments[len(bar.Segments)-1]; last.X+last.Width > 100 {
			t.Errorf("the bar of %s leaves the chart", bar.Name)
		}
	}
	if charted != r.Stored().Total() {
		t.Errorf("the chart has %d of %d bytes", charted, r.Stored().Total())
	}
	var page strings.Builder
	if err := r.Write(&page); err != nil {
		t.Fatal(err)
	}
	body, appendix, _ := strings.Cut(page.String(), `id="tables"`)
	if !strings.Contains(body, "public.t499") || strings.Contains(body, "public.t498") || strings.Count(appendix, "public.t498") != 2 {
		t.Errorf("a small change belongs only in the appendix, unless it empties its table:\n%s", body)
	}
}

func TestCronWords(t *testing.T) {
	for line, want := range map[string]string{
		"5 3 * * *":                       "Every day at 03:05 UTC.",
		"CRON_TZ=Europe/Oslo 30 22 * * 0": "Every Sunday at 22:30 Europe/Oslo time.",
		"0 3 * * 1-5":                     "Every weekday at 03:00 UTC.",
		"0 3 1 * *":                       "At the times of the cron line “0 3 1 * *”, in UTC.",
		"0 3,15 * * *":                    "At the times of the cron line “0 3,15 * * *”, in UTC.",
		"@daily":                          "At the times of the cron line “@daily”, in UTC.",
	} {
		if got := cronWords(line); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
