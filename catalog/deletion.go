package catalog

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// This file defines a file less its deletions. Version V sees those rows of a file that no
// row of pga_deletion names whose snapshot is at or before V. The file's own row has their
// number in deleted_count, as of the last version that sees it.

// liveFiles is pga_data_file with the rows that each file has left as its record_count.
const liveFiles = "(SELECT * REPLACE (record_count - deleted_count AS record_count) FROM pga_data_file)"

// liveOrigins is the same for pga_file_origin, with several rows for an origin that are to be summed.
const liveOrigins = `(
	SELECT data_file_id, table_id, origin_snapshot, record_count FROM pga_file_origin
	UNION ALL
	SELECT data_file_id, table_id, origin_snapshot, -record_count FROM pga_deletion SEMI JOIN pga_file_origin USING (data_file_id))`

// deletedAt returns an expression on pga_data_file for the number of rows that a version does not see.
func deletedAt(at SnapshotID) string {
	if at == Current {
		return "deleted_count"
	}
	return fmt.Sprintf(`(deleted_count - (
		SELECT coalesce(sum(d.record_count), 0) FROM pga_deletion d
		WHERE d.data_file_id = pga_data_file.data_file_id AND d.snapshot_id > %d))::BIGINT`, at)
}

// deletionsDigest returns an expression on pga_data_file that is the same for a file and a
// copy of it if a version sees the same deletions in both. It is NULL for none.
func deletionsDigest(at SnapshotID) string {
	return fmt.Sprintf(`(
		SELECT ' ' || sha256(string_agg(positions, ' ' ORDER BY positions)) FROM pga_deletion d
		WHERE d.data_file_id = pga_data_file.data_file_id AND d.snapshot_id <= %d)`, at)
}

// Live returns the number of the file's rows that are not deleted.
func (f File) Live() int64 { return f.Rows - f.Deleted }

// HasDeletions reports whether some of its rows are.
func (f File) HasDeletions() bool { return f.Deleted > 0 }

// Recorded reports whether it has a row in the catalog, as one must that is to have deletions.
func (f File) Recorded() bool { return f.ID < firstDraft }

// Deletion is some rows of one origin that leave a file, which stays as it is.
type Deletion struct {
	file   FileID
	origin SnapshotID
	rows   int64
	// positions is the steps from each row to the next, as varints in base64.
	positions string
}

// NewDeletion returns the deletion of the rows at some positions, which must ascend.
func NewDeletion(file FileID, origin SnapshotID, positions []int64) Deletion {
	var steps []byte
	var last int64
	for _, position := range positions {
		steps = binary.AppendUvarint(steps, uint64(position-last))
		last = position
	}
	return Deletion{file: file, origin: origin, rows: int64(len(positions)), positions: base64.StdEncoding.EncodeToString(steps)}
}

// addTo adds the rows to a set, and reports whether they are all in the file and new to it.
func (d Deletion) addTo(set *duck.Positions, f File) bool {
	steps, err := base64.StdEncoding.DecodeString(d.positions)
	var position, count int64
	for len(steps) > 0 {
		step, size := binary.Uvarint(steps)
		if size <= 0 || step >= uint64(f.Rows-position) {
			return false
		}
		steps, position, count = steps[size:], position+int64(step), count+1
		if !set.Add(position) {
			return false
		}
	}
	return err == nil && count == d.rows
}

// DeletedRows returns the rows that a version does not see, for each of some of its files.
func (tx *Tx) DeletedRows(ctx context.Context, t *Table, at SnapshotID, files []File) ([]duck.Positions, error) {
	reader, own, err := tx.viewOf(ctx, t, at)
	if err != nil {
		return nil, err
	}
	places := make(map[FileID]int, len(files))
	for i, f := range files {
		places[f.ID] = i
	}
	sets, counts := make([]duck.Positions, len(files)), make([]int64, len(files))
	add := func(d Deletion) error {
		i, wanted := places[d.file]
		if !wanted {
			return nil
		}
		if sets[i] == nil && files[i].Deleted > files[i].Rows/1024 { // or else it would grow many times
			sets[i] = make(duck.Positions, 0, files[i].Rows/64+1)
		}
		if !d.addTo(&sets[i], files[i]) {
			return damaged("a list of the deleted rows of file %d does not fit it", d.file)
		}
		counts[i] += d.rows
		return nil
	}
	theirs := fmt.Sprintf("WHERE table_id = %d AND snapshot_id <= %d AND %s", t.ID, at, inFiles(idsOf(files)))
	err = pga.Each(ctx, reader.conn, theirs, func(r pga.Deletion) error {
		return add(Deletion{file: FileID(r.File), rows: r.Rows, positions: r.Positions})
	})
	if err != nil {
		return nil, err
	}
	for _, d := range own.deletions {
		if err := add(d); err != nil {
			return nil, err
		}
	}
	for i, f := range files {
		switch {
		case counts[i] > f.Deleted: // the view has moved since the file was listed
			return nil, ErrConflict
		case counts[i] < f.Deleted:
			return nil, damaged("file %d has %d deleted rows, of which only %d are listed", f.ID, f.Deleted, counts[i])
		}
	}
	return sets, nil
}

// misfits returns the files of some tables whose deletions name a row twice, or one that is not there.
func (tx *Tx) misfits(ctx context.Context, tables []*Table) (problems []Problem, err error) {
	var file File
	var set duck.Positions
	var fits bool
	err = tx.conn.Each(ctx, `
		SELECT table_id, data_file_id, path, f.record_count, d.record_count, positions
		FROM pga_deletion d JOIN pga_data_file f USING (table_id, data_file_id)
		WHERE `+inTables(tables)+` ORDER BY data_file_id`, func(r duck.Row) error {
		if id := FileID(r.Int(1)); id != file.ID {
			file, set, fits = File{ID: id, Rows: r.Int(3)}, nil, true
		}
		if fits && !(Deletion{rows: r.Int(4), positions: r.Text(5)}).addTo(&set, file) {
			fits = false
			problems = append(problems, Problem{tx.view.defs.Table(ID(r.Int(0))), r.Text(2), "unreadable", "a list of its deleted rows does not fit it"})
		}
		return nil
	})
	return problems, err
}

func idsOf(files []File) []FileID {
	ids := make([]FileID, len(files))
	for i, f := range files {
		ids[i] = f.ID
	}
	return ids
}

// deletedBy counts the rows that some deletions take from each file.
func deletedBy(deletions []Deletion) map[FileID]int64 {
	counts := map[FileID]int64{}
	for _, d := range deletions {
		counts[d.file] += d.rows
	}
	return counts
}

// remove adds deletions to the open snapshot.
func (b *batch) remove(t *batchedTable, deletions []Deletion) {
	for _, d := range deletions {
		t.stats.rows -= d.rows
		b.deletions = append(b.deletions, pga.Deletion{
			File: int64(d.file), Table: int64(t.ID), Snapshot: int64(b.tx.Snapshot()), Origin: int64(d.origin), Rows: d.rows, Positions: d.positions,
		})
	}
}

func (b *batch) writeDeletions(ctx context.Context) error {
	if len(b.deletions) == 0 {
		return nil
	}
	if err := insert(ctx, b.tx, b.deletions...); err != nil {
		return err
	}
	ids, rows := make([]int64, len(b.deletions)), int64(0)
	for i, d := range b.deletions {
		ids[i], rows = d.File, rows+d.Rows
	}
	if slices.Min(ids) == slices.Max(ids) { // a join takes three times as long to plan
		return b.tx.exec(ctx, "UPDATE pga_data_file SET deleted_count = deleted_count + %d WHERE data_file_id = %d", rows, ids[0])
	}
	return b.tx.exec(ctx, "%s", countDeletions(fmt.Sprintf("data_file_id BETWEEN %d AND %d AND %s", slices.Min(ids), slices.Max(ids), inFiles(ids))))
}

// countDeletions returns a statement that sets deleted_count, for the files whose ids meet a condition.
func countDeletions(files string) string {
	return `
		UPDATE pga_data_file
		SET deleted_count = (SELECT coalesce(sum(d.record_count), 0) FROM pga_deletion d WHERE d.data_file_id = pga_data_file.data_file_id)
		WHERE ` + files + ";"
}

// copyDeletions gives the copies of some files, whose ids are in the same order from the
// first on, the deletions that a version saw in them.
func (tx *Tx) copyDeletions(ctx context.Context, originals []FileID, first FileID, at SnapshotID) error {
	return tx.exec(ctx, `
		INSERT INTO pga_deletion BY NAME
		SELECT d.* REPLACE (%d + place AS data_file_id, %d AS snapshot_id)
		FROM pga_deletion d JOIN unnest(%s) WITH ORDINALITY AS originals(id, place) ON d.data_file_id = id WHERE snapshot_id <= %d; %s`,
		first-1, tx.Snapshot(), duck.Ints(originals), at, countDeletions(fmt.Sprint("data_file_id >= ", first)))
}

// WithDeletions returns the tables whose current files have deletions.
func (tx *Tx) WithDeletions(ctx context.Context) ([]*Table, error) {
	tables, err := tx.tablesIn(ctx, "SELECT DISTINCT table_id FROM pga_data_file WHERE deleted_count > 0 AND end_snapshot IS NULL")
	for _, c := range tx.pending {
		if len(c.deletions) > 0 {
			tables = append(tables, c.table)
		}
	}
	return tables, err
}

// CheckFolded fails if to read a version's files would be to read deleted rows.
func (tx *Tx) CheckFolded(ctx context.Context, t *Table, at SnapshotID) error {
	deleted, err := tx.conn.Int(ctx, fmt.Sprintf("SELECT sum(%s) FROM pga_data_file WHERE table_id = %d AND deleted_count > 0 AND %s", deletedAt(at), t.ID, visibleAt(at)))
	if err == nil && deleted > 0 {
		return pgerr.New(pgerr.NotInPrerequisiteState, "the files of this version of table %s hold rows that have been deleted", t).
			WithHint("metastore.merge_adjacent_files makes a version without them. To list the files as they are, pass raw => true.")
	}
	return err
}
