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
		SELECT table_id, path, 'not_queued', 'no version sees it' FROM pga_data_file SEMI JOIN (%[3]s) USING (data_file_id)
		UNION ALL
		SELECT table_id, path, 'wrong_statistics', format('it has {} deleted rows, and pga_deletion lists {}', deleted_count, coalesce(listed, 0))
		FROM pga_data_file LEFT JOIN (SELECT data_file_id, sum(record_count) AS listed FROM pga_deletion GROUP BY ALL) USING (data_file_id)
		WHERE %[1]s AND deleted_count <> coalesce(listed, 0)
		UNION ALL %[4]s`,
		inTables(tables), recountTables(tables), tx.unseenFiles(tables, noFiles, noVersions), tx.lostRows(tables)), func(r duck.Row) Problem {
		return Problem{tx.view.defs.Table(ID(r.Int(0))), r.Text(1), r.Text(2), r.Text(3)}
	})
	if err != nil {
		return nil, err
	}
	misfits, err := tx.misfits(ctx, tables)
	if err != nil {
		return nil, err
	}
	problems = append(problems, misfits...)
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

// lostRows returns a query for the readable versions whose files have fewer rows
// than they were committed with.
func (tx *Tx) lostRows(tables []*Table) string {
	theirs := inTables(tables)
	return `
		SELECT v.table_id, '', 'lost_rows',
		       format('version {} was committed with {} rows, and its files have {}', v.snapshot_id, v.record_count, coalesce(total, 0))
		FROM (FROM pga_table_version WHERE ` + theirs + ` AND (
			expired_at IS NULL OR (table_id, snapshot_id) IN (SELECT table_id, snapshot_id FROM ` + tx.activeTags() + `))) v
		ASOF LEFT JOIN (
			SELECT table_id, snapshot_id, sum(sum(step)) OVER (PARTITION BY table_id ORDER BY snapshot_id) AS total
			FROM (SELECT table_id, begin_snapshot AS snapshot_id, record_count AS step FROM pga_data_file WHERE ` + theirs + `
			      UNION ALL
			      SELECT table_id, snapshot_id, -record_count FROM pga_deletion WHERE ` + theirs + `
			      UNION ALL
			      SELECT table_id, end_snapshot, -record_count FROM ` + liveFiles + ` WHERE ` + theirs + ` AND end_snapshot IS NOT NULL)
			GROUP BY table_id, snapshot_id) f ON v.table_id = f.table_id AND v.snapshot_id >= f.snapshot_id
		WHERE coalesce(total, 0) < v.record_count`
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
