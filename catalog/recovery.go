package catalog

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Restoration is a plan to make a table's current version like an earlier one. To be
// applied, it must be made under the writer lock.
type Restoration struct {
	Table   *Table
	Version SnapshotID
	Rows    int64
	// Wanted is the version's files, with its deletions, that are no longer current and must be copied.
	Wanted []File
	// Ended is the current files that the version does not have.
	Ended      Tally
	NewColumns bool

	ended string // a condition on current files
}

// Needless reports whether the table is like the version already.
func (r *Restoration) Needless() bool {
	return len(r.Wanted) == 0 && r.Ended.Files == 0 && !r.NewColumns
}

// PlanRestore plans restore_table, for a readable version of a live table.
func (tx *Tx) PlanRestore(ctx context.Context, t *Table, version SnapshotID) (_ *Restoration, err error) {
	columns := t.ColumnsAt(version)
	plan := &Restoration{Table: t, Version: version, NewColumns: !reflect.DeepEqual(columns, t.Columns)}
	if err := tx.checkRestorable(ctx, t, version); err != nil {
		return nil, err
	}
	if plan.Rows, err = tx.RowCount(ctx, t, version); err != nil {
		return nil, err
	}
	// A copy has its original's row ids, and so can stand for it when a restore is
	// repeated. Under other columns it cannot, as its bounds may be of another type.
	identity := "format('{} {}', row_id_start, checksum_crc32)"
	if plan.NewColumns {
		identity = "data_file_id"
	}
	// notIn is a condition on the files of one version.
	notIn := func(own, other SnapshotID) string {
		return fmt.Sprintf("concat(%[1]s, %[2]s) NOT IN (SELECT concat(%[1]s, %[3]s) FROM pga_data_file WHERE table_id = %[4]d AND %[5]s)",
			identity, deletionsDigest(own), deletionsDigest(other), t.ID, visibleAt(other))
	}
	plan.ended = notIn(Current, version)
	if plan.Wanted, err = tx.filesAt(ctx, t, version, visibleAt(version)+" AND "+notIn(version, Current)); err != nil {
		return nil, err
	}
	plan.Ended, err = tx.tally(ctx, fmt.Sprintf("pga_data_file WHERE table_id = %d AND end_snapshot IS NULL AND %s", t.ID, plan.ended))
	return plan, err
}

// checkRestorable fails if a version may hold erased rows, or has columns that the table cannot go back to.
func (tx *Tx) checkRestorable(ctx context.Context, t *Table, version SnapshotID) error {
	erasure, err := tx.LastErasure(ctx, t)
	if err != nil {
		return err
	}
	if version < erasure {
		return pgerr.New(pgerr.NotInPrerequisiteState, "version %d of table %s is older than an erasure, so it cannot be brought back", version, t).
			WithDetail("It may hold erased rows. Version %d is the first that does not.", erasure)
	}
	then := t.ColumnsAt(version)
	for _, c := range t.Columns {
		same := func(old Column) bool { return old.ID == c.ID }
		if slices.Contains(t.Partition, c.ID) && !slices.ContainsFunc(then, same) {
			return pgerr.New(pgerr.NotInPrerequisiteState, "table %s is partitioned by column %q, which version %d does not have", t, c.Name, version).
				WithHint("First change its partitioning with ALTER TABLE ... SET (partition_by = ...).")
		}
	}
	if _, err := t.KeysUnder(then); err != nil {
		return pgerr.New(pgerr.NotInPrerequisiteState, "the partitioning of table %s does not suit the columns of version %d: %v", t, version, pgerr.From(err).Message).
			WithHint("First change its partitioning with ALTER TABLE ... SET (partition_by = ...).")
	}
	for _, check := range t.Checks {
		if c, lost := t.lostTo(check, then); lost && t.Dropped == 0 { // an undrop leaves it behind
			return pgerr.New(pgerr.DependentObjectsExist, "check constraint %q of table %s uses column %q, which version %d does not have as it is", check.Name, t, c.Name, version).
				WithHint("First drop the constraint.")
		}
	}
	_, err = tx.retireByUnder(t, then)
	return err
}

// lostTo returns a column of one of the table's checks that some other columns do not have as it is.
func (t *Table) lostTo(check Constraint, columns []Column) (Column, bool) {
	for _, c := range t.Columns {
		same := func(other Column) bool { return other.ID == c.ID && other.Name == c.Name && other.Type.Equal(c.Type) }
		if slices.Contains(check.Columns, c.ID) && !slices.ContainsFunc(columns, same) {
			return c, true
		}
	}
	return Column{}, false
}

// ChecksAt divides the table's checks into those that suit the columns of a version, and the rest.
func (t *Table) ChecksAt(version SnapshotID) (suited, rest []Constraint) {
	for _, check := range t.Checks {
		if _, lost := t.lostTo(check, t.ColumnsAt(version)); lost {
			rest = append(rest, check)
		} else {
			suited = append(suited, check)
		}
	}
	return suited, rest
}

// ApplyRestore carries out a plan. Copies has the path of a copy of each Wanted file.
func (tx *Tx) ApplyRestore(ctx context.Context, kind string, plan *Restoration, copies []string) error {
	t := plan.Table
	tx.record(restoredTable, fmt.Sprint(t.ID))
	if err := tx.endFiles(ctx, t, plan.ended); err != nil {
		return err
	}
	ids, firstCopy := idsOf(plan.Wanted), tx.write.nextFile
	err := tx.copyFiles(ctx, fmt.Sprintf(`
		SELECT data_file_id, c.path, file_size_bytes
		FROM (SELECT unnest(%s) AS data_file_id, unnest(%s) AS path) c JOIN pga_data_file USING (data_file_id)`, duck.Ints(ids), duck.Texts(copies)))
	if err != nil {
		return err
	}
	if err := tx.copyDeletions(ctx, ids, firstCopy, plan.Version); err != nil {
		return err
	}
	if err := tx.restoreSources(ctx, t, plan.Version); err != nil {
		return err
	}
	if err := tx.restoreColumns(ctx, t, plan.Version); err != nil {
		return err
	}
	op, err := tx.RecordOperation(ctx, Operation{Kind: kind, Done: TallyOf(plan.Wanted)})
	if err != nil {
		return err
	}
	return tx.Explain(ctx, op, []Detail{{Table: t, Arguments: fmt.Sprint("snapshot_id => ", plan.Version)}})
}

// copyFiles gives the open snapshot a copy of the rows of some files, without deletions. The query has the
// data_file_id of each, and the path and file_size_bytes of its copy. The caller must recount.
func (tx *Tx) copyFiles(ctx context.Context, query string) error {
	copies, count, err := tx.stage(ctx, fmt.Sprintf(`
		SELECT data_file_id, %d + row_number() OVER (ORDER BY data_file_id) AS copy_id, path AS copy_path, file_size_bytes AS copy_size
		FROM (%s)`, tx.write.nextFile-1, query))
	if err != nil || count == 0 {
		return err
	}
	tx.write.nextFile += FileID(count)
	copyRows := func(table, changed string) string {
		return fmt.Sprintf("INSERT INTO %[1]s SELECT f.* REPLACE (copy_id AS data_file_id%[2]s) FROM %[1]s f JOIN %[3]s c ON f.data_file_id = c.data_file_id ORDER BY copy_id;",
			table, changed, copies)
	}
	file := fmt.Sprintf(", copy_id AS file_order, %d AS begin_snapshot, NULL AS end_snapshot, copy_path AS path, copy_size AS file_size_bytes, 0 AS deleted_count", tx.Snapshot())
	return tx.exec(ctx, "%s", copyRows("pga_data_file", file)+copyRows("pga_file_column_statistics", "")+
		copyRows("pga_file_origin", "")+copyRows("pga_partition_value", ""))
}

// restoreColumns gives a table the columns of a version whose files it has, and recounts.
func (tx *Tx) restoreColumns(ctx context.Context, t *Table, version SnapshotID) error {
	columns := t.ColumnsAt(version)
	if reflect.DeepEqual(columns, t.Columns) {
		return tx.Recount(ctx, t)
	}
	if err := tx.followRetireBy(ctx, t, columns); err != nil {
		return err
	}
	keys, err := t.KeysUnder(columns)
	if err != nil {
		return err
	}
	if keys != nil {
		if err := tx.SetPartitioning(ctx, t, keys); err != nil {
			return err
		}
	}
	err = tx.exec(ctx, `
		UPDATE pga_column SET end_snapshot = %[2]d WHERE table_id = %[1]d AND end_snapshot IS NULL;
		DELETE FROM pga_comment WHERE object_id IN (SELECT column_id FROM pga_column WHERE table_id = %[1]d) AND object_id NOT IN (%[3]s);
		DELETE FROM pga_column WHERE table_id = %[1]d AND begin_snapshot = end_snapshot`,
		t.ID, tx.Snapshot(), duck.Join(columns, func(c Column) string { return fmt.Sprint(c.ID) }))
	if err != nil {
		return err
	}
	if err := tx.insertColumns(ctx, t, columns, 1); err != nil {
		return err
	}
	if err := tx.redefine(ctx); err != nil {
		return err
	}
	return tx.Recount(ctx, tx.view.defs.Table(t.ID))
}

// restorableTables is the dropped tables whose last version with rows can be brought back.
const restorableTables = `(
	SELECT table_id FROM pga_table_version v JOIN ` + tablesInSchemas + ` USING (table_id) WHERE snapshot_id < dropped_in
	QUALIFY snapshot_id = max(snapshot_id) OVER (PARTITION BY table_id)
	    AND NOT EXISTS (FROM ` + erasedBefore + ` e WHERE e.table_id = v.table_id AND e.snapshot_id > v.snapshot_id)
	    AND (expired_at IS NULL OR (table_id, snapshot_id) IN (SELECT table_id, snapshot_id FROM pga_tag WHERE coalesce(expires_at > ` + nowSlot + `, true))))`

// Undrop gives a dropped table a name, and the files of its last version before the drop,
// which must be readable. It returns the number of its rows.
func (tx *Tx) Undrop(ctx context.Context, kind string, t *Table, last SnapshotID, schema ID, name string) (rows int64, err error) {
	if err := tx.checkMove(t, schema); err != nil {
		return 0, err
	}
	if rows, err = tx.checkRevivable(ctx, t, last); err != nil {
		return 0, err
	}
	tx.record(restoredTable, fmt.Sprint(t.ID))
	if err := tx.newVersion(ctx, t, rewrite); err != nil {
		return 0, err
	}
	files, err := tx.tally(ctx, fmt.Sprintf("pga_data_file WHERE table_id = %d AND %s", t.ID, visibleAt(last)))
	if err != nil {
		return 0, err
	}
	op, err := tx.RecordOperation(ctx, Operation{Kind: kind, Done: files})
	if err != nil {
		return 0, err
	}
	if err := tx.revive(ctx, t, visibleAt(last), t.Dropped, op); err != nil {
		return 0, err
	}
	if err := tx.exec(ctx, "UPDATE pga_partition_info SET end_snapshot = NULL WHERE table_id = %d AND end_snapshot = %d", t.ID, t.Dropped); err != nil {
		return 0, err
	}
	if err := tx.declareName(ctx, t, schema, name); err != nil {
		return 0, err
	}
	if err := tx.restoreColumns(ctx, tx.view.defs.Table(t.ID), last); err != nil {
		return 0, err
	}
	return rows, tx.Explain(ctx, op, []Detail{{Table: tx.view.defs.Table(t.ID), Arguments: fmt.Sprint("snapshot_id => ", last)}})
}

// DroppedAlone reports whether the transaction that dropped a table did nothing else to it but append.
func (tx *Tx) DroppedAlone(ctx context.Context, t *Table) (bool, error) {
	rewrites, err := tx.conn.Int(ctx, fmt.Sprintf("SELECT rewrites FROM pga_table_version WHERE table_id = %d AND snapshot_id = %d", t.ID, t.Dropped))
	return rewrites == 1, err
}

// checkRevivable returns the number of rows in a dropped table's last version, if its own files can be made current again.
func (tx *Tx) checkRevivable(ctx context.Context, t *Table, last SnapshotID) (int64, error) {
	refuse := func(format string, args ...any) error {
		return pgerr.New(pgerr.NotInPrerequisiteState, "cannot bring back table %s: %s", t, fmt.Sprintf(format, args...))
	}
	if err := tx.checkRestorable(ctx, t, last); err != nil {
		return 0, err
	}
	if tx.view.defs.Storage(t.Storage) == nil {
		return 0, refuse("its storage has been removed")
	}
	if err := tx.DropLapsedTags(ctx); err != nil {
		return 0, err
	}
	for _, tag := range tx.view.defs.Tags {
		if tag.Table == t.ID && tag.Version == t.Dropped {
			return 0, refuse("tag %q holds the empty version that dropped it, which would expire", tag.Name)
		}
	}
	rows, err := tx.RowCount(ctx, t, last)
	if err != nil {
		return 0, err
	}
	intact, err := tx.revivableRows(ctx, t, last, visibleAt(last))
	if err == nil && intact < rows {
		return 0, refuse("a sweep has claimed some of its files")
	}
	return rows, err
}
