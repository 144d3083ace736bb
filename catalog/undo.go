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
	// made has the version in which the expiry removed a table's rows, if it did.
	made map[ID]SnapshotID
}

// Rewritten returns the tables whose current files the undo changes.
func (u *Undo) Rewritten() []*Table {
	return slices.DeleteFunc(slices.Clone(u.Tables), func(t *Table) bool { return u.made[t.ID] == 0 })
}

func cannotUndo(op OperationID, format string, args ...any) error {
	return pgerr.New(pgerr.NotInPrerequisiteState, "cannot undo operation %d: %s", op, fmt.Sprintf(format, args...))
}

// PlanUndo checks that an expiry can be taken back whole.
func (tx *Tx) PlanUndo(ctx context.Context, op OperationID) (*Undo, error) {
	plan := &Undo{expiry: op, made: map[ID]SnapshotID{}}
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
	return plan, tx.checkNothingLost(ctx, plan)
}

func (tx *Tx) readExpiredTables(ctx context.Context, plan *Undo) error {
	op := plan.expiry
	return tx.conn.Each(ctx, fmt.Sprintf(`
		SELECT table_id, o.snapshot_id,
		       versions_expired = (SELECT count(*) FROM pga_table_version v WHERE v.table_id = o.table_id AND expired_by = %[1]d),
		       (SELECT sum(rewrites) FROM pga_table_version v WHERE v.table_id = o.table_id AND v.snapshot_id >= o.snapshot_id),
		       (SELECT min(tag_name) FROM pga_tag g WHERE g.table_id = o.table_id AND g.snapshot_id >= o.snapshot_id)
		FROM pga_operation_table o WHERE operation_id = %[1]d ORDER BY table_id`, op), func(r duck.Row) error {
		t := tx.view.defs.Table(ID(r.Int(0)))
		switch {
		case !r.Bool(2):
			return cannotUndo(op, "another undo has since replaced versions of %s that it expired", t)
		case r.Int(3) > rewrite: // the expiry's own
			return cannotUndo(op, "%s has since had changes other than appends", t)
		case !r.Null(4):
			return cannotUndo(op, "tag %q holds a version of %s that the undo would expire", r.Text(4), t)
		case !r.Null(1) && tx.view.defs.LegalHold(t) != "":
			return cannotUndo(op, "it would expire versions of %s, which is under a %s", t, tx.view.defs.LegalHold(t))
		case !r.Null(1):
			plan.made[t.ID] = SnapshotID(r.Int(1))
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
	files, _, err := tx.stage(ctx, fmt.Sprintf(`
		WITH restored AS (SELECT table_id, snapshot_id FROM pga_table_version WHERE %[2]s AND expired_by = %[1]d)
		SELECT data_file_id, file_size_bytes
		FROM (FROM pga_data_file SEMI JOIN pga_files_scheduled_for_deletion USING (data_file_id) WHERE %[2]s) f
		ASOF JOIN restored v ON f.table_id = v.table_id AND f.begin_snapshot <= v.snapshot_id
		WHERE v.snapshot_id < f.end_snapshot
		UNION
		SELECT data_file_id, file_size_bytes FROM pga_data_file JOIN pga_operation_table USING (table_id)
		WHERE operation_id = %[1]d AND end_snapshot = snapshot_id AND begin_snapshot < snapshot_id`, plan.expiry, inTables(plan.Tables)))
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
	err = tx.exec(ctx, `
		UPDATE pga_operation SET undone_by = %[2]d WHERE operation_id = %[1]d;
		DELETE FROM pga_operation_table WHERE operation_id = %[1]d;
		UPDATE pga_snapshot SET expired_at = NULL, expired_by = NULL
		WHERE expired_by = %[1]d OR snapshot_id IN (SELECT snapshot_id FROM pga_table_version WHERE expired_by = %[1]d);
		UPDATE pga_table_version SET expired_at = NULL, expired_by = NULL WHERE expired_by = %[1]d`, plan.expiry, op)
	if err != nil {
		return restored, err
	}
	for _, t := range plan.Tables {
		if made, ok := plan.made[t.ID]; ok {
			if err := tx.restoreRows(ctx, t, made, op); err != nil {
				return restored, err
			}
		}
	}
	err = tx.exec(ctx, "DELETE FROM pga_files_scheduled_for_deletion WHERE data_file_id IN (SELECT data_file_id FROM %s)", files)
	if err != nil {
		return restored, err
	}
	return restored, tx.enqueueUnseen(ctx, plan.Tables...)
}

// restoreRows makes current again the files that the version made ended. The
// versions since would then see them too, so those expire, and become this
// operation's even if they had expired before, so that no undo brings them back.
func (tx *Tx) restoreRows(ctx context.Context, t *Table, made SnapshotID, op OperationID) error {
	tx.record("restored_table", fmt.Sprint(t.ID))
	err := tx.exec(ctx, "UPDATE pga_data_file SET end_snapshot = NULL WHERE table_id = %d AND end_snapshot = %d AND begin_snapshot < %[2]d", t.ID, made)
	if err != nil {
		return err
	}
	if err := tx.endFiles(ctx, t, fmt.Sprintf("begin_snapshot = %d AND origin_snapshot IS DISTINCT FROM %[1]d", made)); err != nil {
		return err
	}
	between := fmt.Sprintf("(SELECT table_id, snapshot_id FROM pga_table_version WHERE table_id = %d AND snapshot_id >= %d AND snapshot_id < %d)",
		t.ID, made, tx.Snapshot())
	if err := tx.expireVersions(ctx, between, op); err != nil {
		return err
	}
	return tx.Recount(ctx, t)
}

func (tx *Tx) tally(ctx context.Context, files string) (t Tally, err error) {
	err = tx.conn.Each(ctx, "SELECT count(*), sum(file_size_bytes) FROM "+files, func(r duck.Row) error {
		t = Tally{r.Int(0), r.Int(1)}
		return nil
	})
	return t, err
}
