package retention

import (
	"cmp"
	"context"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// Restore is restore_table. It calls find again whenever the view has moved, and
// checkViews once a table has other columns.
func Restore(ctx context.Context, tx *lake.Tx, scope Scope, find func() (lake.Version, error), checkViews func(catalog.ID) error) (*catalog.Restoration, error) {
	var plan *catalog.Restoration
	var copied []catalog.File
	var copies []string
	var checked []catalog.Constraint
	checkRows := func() error {
		checked = plan.Table.Checks
		return tx.CheckReturning(ctx, lake.Version{Table: plan.Table, At: plan.Version}, plan.Wanted)
	}
	makePlan := func() (n needs, err error) {
		if plan, err = planRestore(ctx, tx, find); err != nil {
			return n, err
		}
		n.tables = []*catalog.Table{plan.Table}
		sameFiles := slices.EqualFunc(plan.Wanted, copied, func(a, b catalog.File) bool { return a.ID == b.ID && a.Deleted == b.Deleted })
		sameChecks := slices.EqualFunc(plan.Table.Checks, checked, func(a, b catalog.Constraint) bool { return a.ID == b.ID })
		if sameFiles && sameChecks && tx.TryLockTables(n.tables...) {
			return n, nil
		}
		if len(plan.Wanted)+len(copied) > 0 {
			n.write = func() (err error) {
				// With the writer lock let go, a sweep could have taken the files before this view held them.
				if _, err := tx.View(ctx); err != nil {
					return err
				}
				if _, err := find(); err != nil {
					return err
				}
				if err := checkRows(); err != nil {
					return err
				}
				copied = plan.Wanted
				copies, err = tx.Duplicate(ctx, plan.Table, copied)
				return err
			}
		}
		copied, copies = nil, nil
		return n, nil
	}
	var err error
	if scope.DryRun {
		if plan, err = planRestore(ctx, tx, find); err == nil {
			err = checkRows()
		}
	} else {
		err = planLocked(ctx, tx, makePlan)
	}
	if err != nil {
		return nil, err
	}
	if plan.Needless() {
		tx.Notify(pgerr.Notice("%s is already as it was at snapshot %d", plan.Table, plan.Version))
		return plan, nil
	}
	if scope.DryRun {
		err = foreseeViews(ctx, tx, plan, find, checkViews)
	} else if err = tx.ApplyRestore(ctx, scope.Kind, plan, copies); err == nil && plan.NewColumns {
		err = checkViews(plan.Table.ID)
	}
	if err != nil {
		return nil, err
	}
	notice := pgerr.Notice("%s %s to its %s at snapshot %d", scope.tense("restored", "would restore"), plan.Table, Count(plan.Rows, "row"), plan.Version)
	columns := ""
	if plan.NewColumns {
		columns = " Its columns change too."
	}
	tx.Notify(notice.WithDetail("Back from history: %s. Into history: %s.%s", amount(catalog.TallyOf(plan.Wanted)), amount(plan.Ended), columns))
	return plan, nil
}

func planRestore(ctx context.Context, tx *lake.Tx, find func() (lake.Version, error)) (*catalog.Restoration, error) {
	if _, err := tx.ViewCatalog(ctx); err != nil {
		return nil, err
	}
	v, err := find()
	if err != nil {
		return nil, err
	}
	if err := v.Table.CheckChangeable(); err != nil {
		return nil, err
	}
	return tx.PlanRestore(ctx, v.Table, v.At)
}

// foreseeViews fails if a restore would break a view, which only a rehearsal can tell.
func foreseeViews(ctx context.Context, tx *lake.Tx, plan *catalog.Restoration, find func() (lake.Version, error), checkViews func(catalog.ID) error) error {
	if !plan.NewColumns || len(tx.Definitions().Dependents(plan.Table.ID)) == 0 {
		return nil
	}
	return tx.Rehearse(ctx, func(r catalog.Rehearsal) error {
		locked, err := planRestore(ctx, tx, find)
		if err != nil {
			return err
		}
		if err := r.Restore(ctx, locked); err != nil {
			return err
		}
		return checkViews(locked.Table.ID)
	})
}

// Undrop is undrop_table. What the new name leaves out stays as it was. It returns the table's rows.
func Undrop(ctx context.Context, tx *lake.Tx, scope Scope, name lake.Name) (int64, error) {
	if err := tx.Lock(ctx); err != nil {
		return 0, err
	}
	t := tx.LastDropped(*scope.Table)
	if t == nil {
		if _, err := tx.Resolve(ctx, *scope.Table); err == nil {
			return 0, pgerr.New(pgerr.NotInPrerequisiteState, "%s is not a dropped table", scope.Table).WithHint(droppedHint)
		}
		return 0, pgerr.New(pgerr.UndefinedTable, "there is no dropped table %q", scope.Table).WithHint(droppedHint)
	}
	if t.Materialized != nil {
		return 0, pgerr.Unsupported("bringing back a materialized view").WithHint("Create it again.")
	}
	rows, err := tx.Undrop(ctx, scope.Kind, t, lake.Name{Schema: cmp.Or(name.Schema, t.SchemaName), Name: cmp.Or(name.Name, t.Name)})
	if err == nil {
		tx.Notify(pgerr.Notice("brought back %s, with %s", tx.Definitions().Table(t.ID), Count(rows, "row")))
	}
	return rows, err
}

const droppedHint = "metastore.dropped_tables lists them, until their files are swept. A dropped heap table cannot be brought back."
