package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// ColumnStats describes a column's values in one file.
type ColumnStats struct {
	Size   int64 // compressed, in bytes
	Values int64 // that are not NULL
	Nulls  int64
	NaN    bool
	// Min and Max are as BoundText writes them. They are both nil if there is no
	// value but NULL and NaN, or if they are not known.
	Min, Max *string
}

// unbounded reports whether there are values that the bounds do not cover.
// Where there is a NaN, bounds are always known, as they come from the data.
func (s ColumnStats) unbounded() bool { return s.Min == nil && s.Values > 0 && !s.NaN }

const unboundedSQL = "min_value IS NULL AND value_count > 0 AND NOT contains_nan"

// constantStats describes one row that has a column's initial value.
func constantStats(c Column) ColumnStats {
	switch {
	case c.Initial == nil:
		return ColumnStats{Nulls: 1}
	case !Bounded(c.Type):
		return ColumnStats{Values: 1}
	case c.Type.Kind.Float() && strings.HasSuffix(*c.Initial, "nan"):
		return ColumnStats{Values: 1, NaN: true}
	}
	s := ColumnStats{Values: 1, Min: c.Initial, Max: c.Initial}
	s.Shorten(c.Type)
	return s
}

// merge widens s to cover t too. It is not ok if it cannot compare their bounds.
func (s *ColumnStats) merge(columnType pgdata.Type, t ColumnStats) (ok bool) {
	ok = true
	switch {
	case s.unbounded() || t.unbounded():
		s.Min, s.Max = nil, nil
	case s.Min == nil:
		s.Min, s.Max = t.Min, t.Max
	case t.Min != nil:
		low, lowOK := compareBounds(columnType, *t.Min, *s.Min)
		high, highOK := compareBounds(columnType, *t.Max, *s.Max)
		if ok = lowOK && highOK; low < 0 {
			s.Min = t.Min
		}
		if high > 0 {
			s.Max = t.Max
		}
	}
	s.Values, s.Nulls, s.NaN = s.Values+t.Values, s.Nulls+t.Nulls, s.NaN || t.NaN
	return ok
}

// tableStats is a table's rows in pga_table_stats and pga_table_column_stats.
type tableStats struct {
	rows, size, nextRow int64
	columns             map[ID]ColumnStats
}

// merge widens a column's statistics. It is not ok if it cannot compare the bounds.
func (t *tableStats) merge(c Column, file ColumnStats) (ok bool) {
	merged := t.columns[c.ID]
	ok = merged.merge(c.Type, file)
	t.columns[c.ID] = merged
	return ok
}

// tableStats returns a copy of a table's statistics, from memory if its last change
// was an append. The writer lock must be held.
func (tx *Tx) tableStats(ctx context.Context, t *Table) (stats tableStats, err error) {
	known, changed := tx.write.stats[t.ID]
	if !changed {
		known = tx.catalog.stats[t.ID]
	}
	if known != nil {
		stats = *known
		stats.columns = maps.Clone(stats.columns)
		return stats, nil
	}
	if stats.columns, err = tx.columnStats(ctx, fmt.Sprintf("FROM pga_table_column_stats WHERE table_id = %d", t.ID)); err != nil {
		return stats, err
	}
	err = pga.Each(ctx, tx.conn, fmt.Sprint("WHERE table_id = ", t.ID), func(r pga.TableStats) error {
		stats.rows, stats.size, stats.nextRow = r.Rows, r.Size, r.NextRow
		return nil
	})
	return stats, err
}

// columnStats reads rows shaped as those of pga_table_column_stats. Nulls is 0 or 1.
func (tx *Tx) columnStats(ctx context.Context, query string) (map[ID]ColumnStats, error) {
	columns := map[ID]ColumnStats{}
	return columns, pga.EachOf(ctx, tx.conn, query, func(r pga.TableColumnStats) error {
		s := ColumnStats{NaN: r.NaN, Min: r.Min, Max: r.Max, Values: r.Values}
		if r.Null {
			s.Nulls = 1
		}
		columns[ID(r.Column)] = s
		return nil
	})
}

// Recount rebuilds table statistics from those of the current files.
func (tx *Tx) Recount(ctx context.Context, tables ...*Table) error {
	if len(tables) == 0 {
		return nil
	}
	for _, t := range tables {
		tx.write.stats[t.ID] = nil
	}
	return tx.exec(ctx, `
		UPDATE pga_table_stats s
		SET record_count = r.record_count, file_size_bytes = r.file_size_bytes,
		    next_row_id = greatest(s.next_row_id, r.next_row_id)
		FROM (%s) r WHERE s.table_id = r.table_id;
		DELETE FROM pga_table_column_stats WHERE %s;
		INSERT INTO pga_table_column_stats BY NAME %s`,
		recountTables(tables), inTables(tables), recountColumns(tables))
}

// recountTables returns a query for what pga_table_stats should hold.
func recountTables(tables []*Table) string {
	return fmt.Sprintf(`
		SELECT table_id, coalesce(f.record_count, 0) AS record_count, f.next_row_id,
		       coalesce(f.file_size_bytes, 0) AS file_size_bytes
		FROM pga_table_stats LEFT JOIN (
			SELECT table_id, sum(record_count - deleted_count) AS record_count, max(row_id_start + record_count) AS next_row_id,
			       sum(file_size_bytes) AS file_size_bytes
			FROM pga_data_file WHERE %[1]s AND end_snapshot IS NULL GROUP BY table_id) f USING (table_id)
		WHERE %[1]s`, inTables(tables))
}

// recountColumns returns a query for what pga_table_column_stats should hold.
// It reads the files' statistics once: a scan for each type took three times as long.
func recountColumns(tables []*Table) string {
	types, columns := map[string]pgdata.Type{}, map[string][]ID{}
	for _, t := range tables {
		for _, c := range t.Columns {
			if name := c.Type.String(); Bounded(c.Type) {
				types[name], columns[name] = c.Type, append(columns[name], c.ID)
			}
		}
	}
	lows, highs := "NULL::TEXT", "NULL::TEXT"
	for _, name := range slices.Sorted(maps.Keys(types)) {
		lows += ", " + extreme("min", types[name], columns[name])
		highs += ", " + extreme("max", types[name], columns[name])
	}
	return fmt.Sprintf(`
		SELECT table_id, column_id, coalesce(nulls, false) AS contains_null, coalesce(nan, false) AS contains_nan,
		       if(unbounded, NULL, low) AS min_value, if(unbounded, NULL, high) AS max_value, coalesce(n, 0)::BIGINT AS value_count
		FROM pga_column LEFT JOIN (
			SELECT column_id, bool_or(null_count > 0) AS nulls, bool_or(contains_nan) AS nan, sum(value_count) AS n,
			       bool_or(%[2]s) AS unbounded, coalesce(%[3]s) AS low, coalesce(%[4]s) AS high
			FROM pga_file_column_statistics
			SEMI JOIN (SELECT data_file_id FROM pga_data_file WHERE %[1]s AND end_snapshot IS NULL) USING (data_file_id)
			WHERE %[1]s GROUP BY column_id) USING (column_id)
		WHERE %[1]s AND end_snapshot IS NULL ORDER BY column_id`, inTables(tables), unboundedSQL, lows, highs)
}

// extreme returns an aggregate for the least min_value or the greatest max_value
// of some columns of one type. It is NULL for any other column.
func extreme(which string, t pgdata.Type, columns []ID) string {
	value := fmt.Sprintf("%[1]s(CASE WHEN column_id IN (%[3]s) THEN TRY_CAST(%[1]s_value AS %[2]s) END)",
		which, duck.TypeName(orderType(t)), duck.Join(columns, func(id ID) string { return fmt.Sprint(id) }))
	if t.Kind == pgdata.TimestampTZ {
		return utcText(value)
	}
	return BoundText(value, t)
}
