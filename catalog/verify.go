package catalog

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// Problem is something that verify found.
type Problem struct {
	Table *Table
	// Path is relative to the table's folder, or empty.
	Path         string
	Kind, Detail string
}

// Check compares the statistics of some tables with a recount, and their queue
// with their versions.
func (tx *Tx) Check(ctx context.Context, tables []*Table) ([]Problem, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	problems, err := duck.Collect(ctx, tx.conn, fmt.Sprintf(`
		SELECT table_id, '', 'wrong_statistics', format('pga_table_stats has {} rows and {} bytes, and the files have {} and {}',
		       s.record_count, s.file_size_bytes, r.record_count, r.file_size_bytes)
		FROM pga_table_stats s JOIN (%[2]s) r USING (table_id)
		WHERE s.record_count <> r.record_count OR s.file_size_bytes <> r.file_size_bytes
		UNION ALL
		SELECT f.table_id, path, 'queued_but_needed', 'the unexpired version ' || snapshot_id || ' sees it'
		FROM (FROM pga_data_file SEMI JOIN pga_files_scheduled_for_deletion USING (data_file_id) WHERE %[1]s) f
		ASOF JOIN (FROM pga_table_version WHERE expired_at IS NULL) v ON f.table_id = v.table_id AND begin_snapshot <= snapshot_id
		WHERE end_snapshot IS NULL OR snapshot_id < end_snapshot
		UNION ALL
		SELECT table_id, path, 'not_queued', 'no version sees it' FROM pga_data_file SEMI JOIN (%[3]s) USING (data_file_id)`,
		inTables(tables), recountTables(tables), tx.unseenFiles(tables, noFiles, noVersions)), func(r duck.Row) Problem {
		return Problem{tx.view.defs.Table(ID(r.Int(0))), r.Text(1), r.Text(2), r.Text(3)}
	})
	if err != nil {
		return nil, err
	}
	stored, err := tx.columnStats(ctx, "FROM pga_table_column_stats WHERE "+inTables(tables))
	if err != nil {
		return nil, err
	}
	recounted, err := tx.columnStats(ctx, recountColumns(tables))
	for _, t := range tables {
		for _, c := range t.Columns {
			if a, b := stored[c.ID], recounted[c.ID]; !a.same(c.Type, b) {
				problems = append(problems, Problem{t, "", "wrong_statistics", fmt.Sprintf("those of column %q differ from a recount", c.Name)})
			}
		}
	}
	return problems, err
}

func (s ColumnStats) same(columnType pgdata.Type, t ColumnStats) bool {
	equal := func(a, b *string) bool {
		if a == nil || b == nil {
			return a == b
		}
		order, _ := compareBounds(columnType, *a, *b)
		return order == 0
	}
	return s.Values == t.Values && s.Nulls == t.Nulls && s.NaN == t.NaN && equal(s.Min, t.Min) && equal(s.Max, t.Max)
}
