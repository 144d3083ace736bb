package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Undo is a plan to take an expiry back. It must be made under the writer lock.
type Undo struct {
	// Tables is empty if the expiry has been undone already.
	Tables []*Table

	expiry OperationID
	// removals has an entry for each table whose rows the expiry removed.
	removals map[ID]removal
}

// removal is the version in which an expiry removed some rows.
type removal struct {
	made SnapshotID
	rows int64
	// until is the last version whose replacements of files are taken back. That is made
	// itself, unless a file of it has been merged since: then every compaction is undone too.
	until SnapshotID
}

// wasLoaded is true of a file that was appended, and not written in the place of others.
const wasLoaded = "origin_snapshot IS NOT DISTINCT FROM begin_snapshot"

// revived returns a condition on the files that become current again.
func (r removal) revived() string {
	return fmt.Sprintf("end_snapshot BETWEEN %[1]d AND %[2]d AND (begin_snapshot < %[1]d OR begin_snapshot < end_snapshot AND %[3]s)", r.made, r.until, wasLoaded)
}

// ended returns a condition on the current files that they replace.
func (r removal) ended() string {
	return fmt.Sprintf("begin_snapshot BETWEEN %d AND %d AND NOT (%s)", r.made, r.until, wasLoaded)
}

// Rewritten returns the tables whose current files the undo changes.
func (u *Undo) Rewritten() []*Table {
	return slices.DeleteFunc(slices.Clone(u.Tables), func(t *Table) bool { return u.removals[t.ID].made == 0 })
}

func cannotUndo(op OperationID, format string, args ...any) error {
	return pgerr.New(pgerr.NotInPrerequisiteState, "cannot undo operation %d: %s", op, fmt.Sprintf(format, args...))
}

// PlanUndo checks that an expiry can be taken back whole.
func (tx *Tx) PlanUndo(ctx context.Context, op OperationID) (*Undo, error) {
	plan := &Undo{expiry: op, removals: map[ID]removal{}}
	var kind string
	var tableCount int64
	var undone bool
	err := tx.conn.Each(ctx, fmt.Sprintf("SELECT kind, table_count, undone_by IS NOT NULL FROM pga_operation WHERE operation_id = %d", op),
		func(r duck.Row) error {
			kind, tableCount, undone = r.Text(0), r.Int(1), r.Bool(2)
			return nil
		})
	switch {
	case err != nil || undone:
		return plan, err
	case kind == "":
		return nil, pgerr.New(pgerr.InvalidParameterValue, "operation %d does not exist", op).WithHint("metastore.operations lists the operations.")
	case tableCount == 0:
		return nil, cannotUndo(op, "%s cannot be undone", kind)
	}
	if err := tx.readExpiredTables(ctx, plan); err != nil {
		return nil, err
	}
	if int64(len(plan.Tables)) < tableCount {
		return nil, cannotUndo(op, "one of its tables has since had an erasure, or its record is gone")
	}
	if err := tx.depend(plan.Tables...); err != nil {
		return nil, err
	}
	if err := tx.checkNothingLost(ctx, plan); err != nil {
		return nil, err
	}
	for _, t := range plan.Rewritten() {
		if err := tx.checkRowsReturn(ctx, plan, t); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// checkRowsReturn fails unless a table would gain just the rows that it lost. Any
// file that is gone or was never committed makes them fewer, and none makes them more.
func (tx *Tx) checkRowsReturn(ctx context.Context, plan *Undo, t *Table) error {
	r := plan.removals[t.ID]
	revived, err := tx.revivableRows(ctx, t, Current, r.revived())
	if err != nil {
		return err
	}
	ended, err := tx.conn.Int(ctx, fmt.Sprintf("SELECT sum(record_count) FROM %s WHERE table_id = %d AND end_snapshot IS NULL AND %s", liveFiles, t.ID, r.ended()))
	if err == nil && revived-ended != r.rows {
		return cannotUndo(plan.expiry, "some rows of %s are only in files that a sweep has claimed, or that were replaced in the transaction that loaded them", t)
	}
	return err
}

func (tx *Tx) readExpiredTables(ctx context.Context, plan *Undo) error {
	op := plan.expiry
	return tx.conn.Each(ctx, fmt.Sprintf(`
		SELECT table_id, o.snapshot_id,
		       versions_expired = (SELECT count(*) FROM pga_table_version v WHERE v.table_id = o.table_id AND expired_by = %[1]d),
		       (SELECT sum(rewrites) FROM pga_table_version v WHERE v.table_id = o.table_id AND v.snapshot_id >= o.snapshot_id),
		       (SELECT min(tag_name) FROM pga_tag g WHERE g.table_id = o.table_id AND g.snapshot_id >= o.snapshot_id),
		       rows_removed,
		       EXISTS (FROM (SELECT table_id, begin_snapshot, end_snapshot FROM pga_data_file UNION ALL
		                     SELECT table_id, begin_snapshot, end_snapshot FROM pga_operation_file WHERE operation_id > %[1]d) f
		               WHERE f.table_id = o.table_id AND f.begin_snapshot = o.snapshot_id AND f.end_snapshot > o.snapshot_id)
		FROM pga_operation_table o WHERE operation_id = %[1]d ORDER BY table_id`, op), func(r duck.Row) error {
		t := tx.view.defs.Table(ID(r.Int(0)))
		switch {
		case !r.Bool(2):
			return cannotUndo(op, "another undo has since replaced versions of %s that it expired", t)
		case r.Int(3) > 1: // the expiry's own
			return cannotUndo(op, "%s has since had changes other than appends and compactions", t)
		case !r.Null(4):
			return cannotUndo(op, "tag %q holds a version of %s that the undo would expire", r.Text(4), t)
		case !r.Null(1) && tx.view.defs.LegalHold(t) != "":
			return cannotUndo(op, "it would expire versions of %s, which is under a %s", t, tx.view.defs.LegalHold(t))
		case !r.Null(1) && r.Bool(6):
			plan.removals[t.ID] = removal{made: SnapshotID(r.Int(1)), rows: r.Int(5), until: Current}
		case !r.Null(1):
			plan.removals[t.ID] = removal{made: SnapshotID(r.Int(1)), rows: r.Int(5), until: SnapshotID(r.Int(1))}
		}
		plan.Tables = append(plan.Tables, t)
		return nil
	})
}

// checkNothingLost fails if a sweep has claimed any file that the undo needs,
// whichever expiry queued it. A file that could not be deleted may be gone too.
func (tx *Tx) checkNothingLost(ctx context.Context, plan *Undo) error {
	lost, err := tx.tablesIn(ctx, fmt.Sprintf(`
		WITH claimed AS (
			SELECT table_id, begin_snapshot, end_snapshot FROM pga_operation_file
			WHERE operation_id > %[1]d AND data_file_id IS NOT NULL AND status <> '%[3]s'
			UNION ALL
			SELECT table_id, begin_snapshot, end_snapshot FROM pga_data_file
			WHERE data_file_id IN (SELECT data_file_id FROM pga_files_scheduled_for_deletion WHERE attempts > 0)
		), needed AS (
			SELECT table_id, snapshot_id FROM pga_table_version WHERE %[2]s AND expired_by = %[1]d
			UNION ALL
			SELECT table_id, snapshot_id - 1 FROM pga_operation_table WHERE operation_id = %[1]d AND snapshot_id IS NOT NULL
		)
		SELECT f.table_id FROM claimed f ASOF JOIN needed v ON f.table_id = v.table_id AND f.begin_snapshot <= v.snapshot_id
		WHERE v.snapshot_id < f.end_snapshot LIMIT 1`, plan.expiry, inTables(plan.Tables), Held))
	if len(lost) > 0 {
		return cannotUndo(plan.expiry, "a sweep has already claimed files of %s that it would bring back", lost[0])
	}
	return err
}

// ApplyUndo carries out a plan, and returns the files that it restored.
func (tx *Tx) ApplyUndo(ctx context.Context, kind string, plan *Undo) (restored Tally, err error) {
	revived := "false"
	for _, t := range plan.Rewritten() {
		revived += fmt.Sprintf(" OR table_id = %d AND %s", t.ID, plan.removals[t.ID].revived())
	}
	files, _, err := tx.stage(ctx, fmt.Sprintf(`
		WITH restored AS (SELECT table_id, snapshot_id FROM pga_table_version WHERE %[2]s AND expired_by = %[1]d)
		SELECT data_file_id, file_size_bytes
		FROM (FROM pga_data_file SEMI JOIN pga_files_scheduled_for_deletion USING (data_file_id) WHERE %[2]s) f
		ASOF JOIN restored v ON f.table_id = v.table_id AND f.begin_snapshot <= v.snapshot_id
		WHERE v.snapshot_id < f.end_snapshot
		UNION
		SELECT data_file_id, file_size_bytes FROM pga_data_file WHERE %[3]s`, plan.expiry, inTables(plan.Tables), revived))
	if err != nil {
		return restored, err
	}
	if restored, err = tx.tally(ctx, files); err != nil {
		return restored, err
	}
	op, err := tx.RecordOperation(ctx, Operation{Kind: kind, Done: restored})
	if err != nil {
		return restored, err
	}
	details := make([]Detail, len(plan.Tables))
	for i, t := range plan.Tables {
		details[i] = Detail{Table: t, Arguments: fmt.Sprint("operation_id => ", plan.expiry)}
	}
	if err := tx.Explain(ctx, op, details); err != nil {
		return restored, err
	}
	err = tx.exec(ctx, `
		UPDATE pga_operation SET undone_by = %[2]d WHERE operation_id = %[1]d;
		DELETE FROM pga_operation_table WHERE operation_id = %[1]d;
		UPDATE pga_source SET end_snapshot = NULL, expired_by = NULL WHERE expired_by = %[1]d;
		UPDATE pga_snapshot SET expired_at = NULL, expired_by = NULL
		WHERE expired_by = %[1]d OR snapshot_id IN (SELECT snapshot_id FROM pga_table_version WHERE expired_by = %[1]d);
		UPDATE pga_table_version SET expired_at = NULL, expired_by = NULL WHERE expired_by = %[1]d`, plan.expiry, op)
	if err != nil {
		return restored, err
	}
	for _, t := range plan.Rewritten() {
		if err := tx.restoreRows(ctx, t, plan.removals[t.ID], op); err != nil {
			return restored, err
		}
	}
	err = tx.exec(ctx, "DELETE FROM pga_files_scheduled_for_deletion WHERE data_file_id IN (SELECT data_file_id FROM %s)", files)
	if err != nil {
		return restored, err
	}
	return restored, tx.enqueueUnseen(ctx, plan.Tables...)
}

// restoreRows takes a removal back.
func (tx *Tx) restoreRows(ctx context.Context, t *Table, r removal, op OperationID) error {
	tx.record(restoredTable, fmt.Sprint(t.ID))
	if err := tx.revive(ctx, t, r.revived(), r.made, op); err != nil {
		return err
	}
	if err := tx.endFiles(ctx, t, r.ended()); err != nil {
		return err
	}
	return tx.Recount(ctx, t)
}

// revivableRows counts the rows that a version has in those files that meet a condition and that no sweep has claimed.
func (tx *Tx) revivableRows(ctx context.Context, t *Table, at SnapshotID, condition string) (int64, error) {
	return tx.conn.Int(ctx, fmt.Sprintf(`
		SELECT sum(record_count - %s) FROM pga_data_file
		WHERE table_id = %d AND %s AND data_file_id NOT IN (
			SELECT data_file_id FROM pga_files_scheduled_for_deletion WHERE attempts > 0 OR erased
			UNION ALL
			SELECT data_file_id FROM pga_operation_file WHERE operation_id IN (%s) AND data_file_id IS NOT NULL AND status = '%s')`,
		deletedAt(at), t.ID, condition, unfinishedOperations, Pending))
}

// revive makes current again the files that meet a condition, as they were before some version,
// before which none ended. The versions since would then see them too, so those expire, and become
// this operation's even if they had expired before, so that no undo brings them back.
func (tx *Tx) revive(ctx context.Context, t *Table, condition string, since SnapshotID, op OperationID) error {
	err := tx.exec(ctx, `
		DELETE FROM pga_files_scheduled_for_deletion WHERE data_file_id IN (SELECT data_file_id FROM pga_data_file WHERE %[1]s);
		DELETE FROM pga_deletion WHERE snapshot_id >= %[2]d AND data_file_id IN (SELECT data_file_id FROM pga_data_file WHERE %[1]s);
		`+countDeletions("deleted_count > 0 AND %[1]s")+`
		UPDATE pga_data_file SET end_snapshot = NULL WHERE %[1]s`, fmt.Sprintf("table_id = %d AND %s", t.ID, condition), since)
	if err != nil {
		return err
	}
	return tx.expireVersions(ctx, fmt.Sprintf(
		"(SELECT table_id, snapshot_id FROM pga_table_version WHERE table_id = %d AND snapshot_id >= %d AND snapshot_id < %d)", t.ID, since, tx.Snapshot()), op)
}

func (tx *Tx) tally(ctx context.Context, files string) (t Tally, err error) {
	err = tx.conn.Each(ctx, "SELECT count(*), sum(file_size_bytes) FROM "+files, func(r duck.Row) error {
		t = Tally{r.Int(0), r.Int(1)}
		return nil
	})
	return t, err
}
