package retention

import (
	"context"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// Erase removes rows for good: it has deleteRows delete them, expires all the
// table's history, since any of it may hold them, and sweeps the table's queue.
func Erase(ctx context.Context, tx *lake.Tx, scope Scope, deleteRows func(*catalog.Table) (int64, error)) (rows int64, err error) {
	unheld := func() (*catalog.Table, error) {
		tables, err := scope.tables(ctx, tx)
		if err == nil {
			tables, err = scope.unheld(tx, tables)
		}
		if err != nil {
			return nil, err
		}
		return tables[0], nil
	}
	t, err := tx.Held(ctx, unheld)
	if err != nil {
		return 0, err
	}
	if t.Dropped == 0 {
		// The scan is over before the sweep, and must not hold its files.
		release := tx.InnerLease()
		rows, err = deleteRows(t)
		if release(); err != nil {
			return 0, err
		}
	}
	// The files are written, so the lock is needed only from here on. A hold may have come meanwhile.
	if err := tx.Lock(ctx); err != nil {
		return 0, err
	}
	now, err := unheld()
	if err != nil {
		return 0, err
	}
	if now.ID != t.ID {
		return 0, lake.ErrRunAgain
	}
	tx.Notify(pgerr.Notice("erased %s from %s", Count(rows, "row"), t))
	plan, err := tx.PlanHistoryExpiry(ctx, []catalog.HistoryRule{{Table: t, Keep: 1}}, nil)
	if err != nil {
		return 0, err
	}
	plan.Final = true
	if _, err := scope.apply(ctx, tx, plan, nil); err != nil {
		return 0, err
	}
	if err := tx.Erase(ctx, t); err != nil {
		return 0, err
	}
	_, err = SweepQueue(ctx, tx, scope, nil)
	return rows, err
}
