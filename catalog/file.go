package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
)

// File is a data file.
type File struct {
	ID FileID
	// Path is relative to the table's folder.
	Path     string
	Rows     int64
	Size     int64
	Checksum uint32
	Layout   *Layout
	// Origin is the snapshot that loaded all its rows, or zero if there are several.
	Origin SnapshotID
}

// NewFile is a file that is written, but not yet in the catalog.
type NewFile struct {
	File
	// Origins counts the rows of each origin. It is empty for newly loaded rows.
	Origins map[SnapshotID]int64
	// Partition has the value of each partition column, as BoundText writes it.
	Partition []*string
	// Stats has an entry for each of the table's columns.
	Stats []ColumnStats
}

// visibleAt returns a condition on pga_data_file.
func visibleAt(snapshot SnapshotID) string {
	if snapshot == Current {
		return "end_snapshot IS NULL"
	}
	return fmt.Sprintf("begin_snapshot <= %[1]d AND (end_snapshot IS NULL OR end_snapshot > %[1]d)", snapshot)
}

func inFiles(ids []FileID) string { return "data_file_id IN (SELECT unnest(" + duck.Ints(ids) + "))" }

// Files returns the files of a version that may hold rows for which the
// condition is true, oldest first.
func (tx *Tx) Files(ctx context.Context, t *Table, at SnapshotID, needed filter.Condition) ([]File, error) {
	if at == Current && tx.indexable(t) {
		if files, ok, err := tx.indexedFiles(ctx, t, needed); ok || err != nil {
			return files, err
		}
	}
	return tx.files(ctx, t, visibleAt(at)+" AND "+mayMatch(t.ColumnsAt(at), needed))
}

// FilesOf returns those of some files that are current.
func (tx *Tx) FilesOf(ctx context.Context, t *Table, ids []FileID) ([]File, error) {
	return tx.files(ctx, t, visibleAt(Current)+" AND "+inFiles(ids))
}

func (tx *Tx) files(ctx context.Context, t *Table, condition string) ([]File, error) {
	files, err := duck.Collect(ctx, tx.conn, fmt.Sprintf(`
		SELECT data_file_id, path, record_count, file_size_bytes, checksum_crc32, layout_id, origin_snapshot
		FROM pga_data_file WHERE table_id = %d AND %s`, t.ID, condition), func(r duck.Row) File {
		layout := tx.view.defs.layouts[ID(r.Int(5))]
		return File{FileID(r.Int(0)), r.Text(1), r.Int(2), r.Int(3), uint32(r.Int(4)), layout, SnapshotID(r.Int(6))}
	})
	if i := slices.IndexFunc(files, func(f File) bool { return f.Layout == nil }); i >= 0 {
		return nil, damaged("file %d has no layout", files[i].ID)
	}
	slices.SortFunc(files, func(a, b File) int { return int(a.ID - b.ID) })
	return files, err
}

// FileCount returns the number of files in a version.
func (tx *Tx) FileCount(ctx context.Context, t *Table, at SnapshotID) (int64, error) {
	return tx.conn.Int(ctx, fmt.Sprintf("SELECT count(*) FROM pga_data_file WHERE table_id = %d AND %s", t.ID, visibleAt(at)))
}

// RowCount returns the number of rows in a version.
func (tx *Tx) RowCount(ctx context.Context, t *Table, at SnapshotID) (int64, error) {
	if at == Current {
		return tx.conn.Int(ctx, fmt.Sprintf("SELECT record_count FROM pga_table_stats WHERE table_id = %d", t.ID))
	}
	return tx.conn.Int(ctx, fmt.Sprintf("SELECT sum(record_count) FROM pga_data_file WHERE table_id = %d AND %s", t.ID, visibleAt(at)))
}

// FileList returns a query for the rows of list_files. The table's folder has
// the given URI.
func FileList(t *Table, at SnapshotID, folderURI string) string {
	return fmt.Sprintf(`
		SELECT data_file_id, %s || path, record_count, file_size_bytes
		FROM pga_data_file WHERE table_id = %d AND %s ORDER BY data_file_id`, duck.Quote(folderURI+"/"), t.ID, visibleAt(at))
}

// Append commits newly loaded files to a table.
func (tx *Tx) Append(ctx context.Context, t *Table, files []NewFile) error {
	tx.record("inserted_into_table", fmt.Sprint(t.ID))
	if err := tx.newVersion(ctx, t, appendOnly); err != nil {
		return err
	}
	stats, err := tx.tableStats(ctx, t)
	if err != nil {
		return err
	}
	if err := tx.insertFiles(ctx, t, files, stats.nextRow); err != nil {
		return err
	}
	return tx.addToStats(ctx, t, stats, files)
}

// Replace commits a version in which some files take the place of others.
// The change is one of the kinds in pga_snapshot_changes.
func (tx *Tx) Replace(ctx context.Context, t *Table, change string, old []FileID, files []NewFile) error {
	tx.record(change, fmt.Sprint(t.ID))
	if err := tx.replace(ctx, t, inFiles(old), files); err != nil {
		return err
	}
	return tx.Recount(ctx, t)
}

// The kinds of change that replace files.
const (
	Deleted   = "deleted_from_table"
	Updated   = "updated_table"
	Compacted = "compacted_table"
)

func (tx *Tx) replace(ctx context.Context, t *Table, old string, files []NewFile) error {
	if err := tx.endFiles(ctx, t, old); err != nil || len(files) == 0 {
		return err
	}
	firstRow, err := tx.conn.Int(ctx, fmt.Sprintf("SELECT next_row_id FROM pga_table_stats WHERE table_id = %d", t.ID))
	if err != nil {
		return err
	}
	return tx.insertFiles(ctx, t, files, firstRow)
}

// endFiles makes a version without the current files that meet a condition.
func (tx *Tx) endFiles(ctx context.Context, t *Table, condition string) error {
	_, changedBefore := tx.write.versioned[t.ID]
	if err := tx.newVersion(ctx, t, rewrite); err != nil {
		return err
	}
	err := tx.exec(ctx, "UPDATE pga_data_file SET end_snapshot = %d WHERE table_id = %d AND end_snapshot IS NULL AND %s",
		tx.Snapshot(), t.ID, condition)
	if err != nil || !changedBefore {
		return err
	}
	// The version before this one, which is otherwise sure to see these files,
	// may be older than they are, or may have expired in this transaction.
	return tx.enqueue(ctx, "("+tx.unseenFiles([]*Table{t}, noFiles, noVersions)+")")
}

func (tx *Tx) insertFiles(ctx context.Context, t *Table, files []NewFile, nextRow int64) error {
	layouts := map[*Layout]ID{}
	mixed := false
	for i := range files {
		f := &files[i]
		f.ID, f.Origin = tx.write.nextFile, soleOrigin(f.Origins, tx.Snapshot())
		tx.write.nextFile++
		mixed = mixed || f.Origin == 0
		if layouts[f.Layout] == 0 {
			id, err := tx.layoutID(ctx, t, f.Layout)
			if err != nil {
				return err
			}
			layouts[f.Layout] = id
		}
	}
	each := func(table string, write func(*duck.Appender, *NewFile)) error {
		return tx.insert(ctx, table, func(a *duck.Appender) {
			for i := range files {
				write(a, &files[i])
			}
		})
	}
	err := each("pga_data_file", func(a *duck.Appender, f *NewFile) {
		a.Int(int64(f.ID)).Int(int64(tx.Snapshot())).Null().Int(int64(t.ID)).Int(int64(f.ID)).
			Text(f.Path).Bool(true).Text("parquet").Int(f.Rows).Int(f.Size).Int(nextRow).Int(int64(f.Checksum)).
			Int(int64(layouts[f.Layout])).OptionalInt(int64(f.Origin))
		nextRow += f.Rows
	})
	if err == nil {
		err = each("pga_file_column_statistics", func(a *duck.Appender, f *NewFile) {
			for i, s := range f.Stats {
				a.Int(int64(f.ID)).Int(int64(t.ID)).Int(int64(t.Columns[i].ID)).Int(s.Size).Int(s.Values).Int(s.Nulls).
					OptionalText(s.Min).OptionalText(s.Max).Bool(s.NaN)
			}
		})
	}
	if err == nil && len(t.Partition) > 0 {
		err = each("pga_partition_value", func(a *duck.Appender, f *NewFile) {
			for i, value := range f.Partition {
				a.Int(int64(f.ID)).Int(int64(t.ID)).Int(int64(i)).OptionalText(value)
			}
		})
	}
	if err == nil && mixed {
		err = each("pga_file_origin", func(a *duck.Appender, f *NewFile) {
			for origin, rows := range f.Origins {
				if f.Origin == 0 {
					a.Int(int64(f.ID)).Int(int64(t.ID)).Int(int64(origin)).Int(rows)
				}
			}
		})
	}
	return err
}

// soleOrigin returns the one origin of a file's rows, or zero if it has several.
func soleOrigin(origins map[SnapshotID]int64, loading SnapshotID) SnapshotID {
	if len(origins) > 1 {
		return 0
	}
	for origin := range origins {
		return origin
	}
	return loading
}

// SmallFiles returns a table's current files below a size, in the partitions that
// have more than one.
func (tx *Tx) SmallFiles(ctx context.Context, t *Table, below int64) ([]File, error) {
	return tx.files(ctx, t, fmt.Sprintf(`data_file_id IN (
		SELECT data_file_id FROM pga_data_file LEFT JOIN (
			SELECT data_file_id, list(partition_value ORDER BY partition_key_index) AS folder
			FROM pga_partition_value WHERE table_id = %[1]d GROUP BY data_file_id) USING (data_file_id)
		WHERE table_id = %[1]d AND end_snapshot IS NULL AND file_size_bytes < %[2]d
		QUALIFY count(*) OVER (PARTITION BY folder) > 1)`, t.ID, below))
}
