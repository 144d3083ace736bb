package lake

import (
	"slices"
	"strconv"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// takeReported takes a draft's statistics from what the engine counted as it wrote
// the file, which saves reading it back. It takes none if the report falls short
// of what inspect would find.
func (d *draft) takeReported(t *catalog.Table, rows int64, columns map[string]duck.Row) {
	if entry, ok := columns[duck.Ident(OriginColumn)]; ok {
		d.takeOrigin(rows, entry.Map(1))
	}
	stats := make([]catalog.ColumnStats, len(t.Columns))
	for i, c := range t.Columns {
		entry, ok := columns[duck.Ident(c.Name)]
		if ok {
			stats[i], ok = reportedStats(c.Type, slices.Contains(t.Partition, c.ID), rows, entry.Map(1))
		}
		if !ok {
			return
		}
	}
	d.Rows, d.Stats = rows, stats
}

// takeOrigin takes the origin of a draft's rows, if they have only one.
func (d *draft) takeOrigin(rows int64, report map[string]duck.Row) {
	s, ok := reportedStats(originColumn().Type, false, rows, report)
	if !ok || s.Nulls > 0 || s.Min == nil || *s.Min != *s.Max {
		return
	}
	if origin, err := strconv.ParseInt(*s.Min, 10, 64); err == nil {
		d.Origins = map[catalog.SnapshotID]int64{catalog.SnapshotID(origin): rows}
	}
}

func reportedStats(t pgdata.Type, partitions bool, rows int64, report map[string]duck.Row) (s catalog.ColumnStats, ok bool) {
	get := func(key string) string {
		if entry, ok := report[key]; ok {
			return entry.Text(1)
		}
		return ""
	}
	nulls, err := strconv.ParseInt(get("null_count"), 10, 64)
	// A limit on length is checked by inspect.
	if err != nil || t.Nested() || t.Kind == pgdata.Text && t.Length > 0 {
		return s, false
	}
	if s.Values, s.Nulls = rows-nulls, nulls; s.Values == 0 || !catalog.Bounded(t) {
		return s, true
	}
	// A bytea that the engine had to cut is too long to be a bound.
	if t.Kind == pgdata.Blob && !partitions && (get("min_is_exact") == "false" || get("max_is_exact") == "false") {
		return s, true
	}
	s.Min, s.Max = new(get("min")), new(get("max"))
	if t.Kind == pgdata.Bool {
		s.Min, s.Max = new(strconv.FormatBool(*s.Min == "1")), new(strconv.FormatBool(*s.Max == "1"))
	}
	return s, get("min_is_exact") == "true" && get("max_is_exact") == "true" &&
		t.Kind != pgdata.Blob && (!t.Kind.Float() || get("has_nan") == "false")
}
