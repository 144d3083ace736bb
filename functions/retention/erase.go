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
	if rows, err = deleteLocked(ctx, tx, t, deleteRows); err != nil {
		return 0, err
	}
	// A hold may have come meanwhile.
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

// deleteLocked deletes rows, and takes the writer lock once the files are written.
// If rows have come meanwhile it begins again, keeping more writers out each time.
func deleteLocked(ctx context.Context, tx *lake.Tx, t *catalog.Table, deleteRows func(*catalog.Table) (int64, error)) (rows int64, err error) {
	if t.Dropped != 0 {
		return 0, tx.Lock(ctx)
	}
	undeleted, err := tx.Savepoint(ctx)
	if err != nil {
		return 0, err
	}
	for attempt := 1; ; attempt++ {
		seen := tx.VersionCount(t)
		// The scan is over before the sweep, and must not hold its files.
		release := tx.InnerLease()
		rows, err = deleteRows(t)
		if release(); err != nil {
			return 0, err
		}
		if err := tx.Lock(ctx); err != nil || tx.VersionCount(t) == seen {
			return rows, err
		}
		if err := tx.RollbackTo(ctx, undeleted); err != nil {
			return 0, err
		}
		if attempt == 1 {
			err = tx.BarAppends(ctx, t)
		} else {
			err = tx.Lock(ctx)
		}
		if err != nil {
			return 0, err
		}
		if t = tx.Definitions().Object(t.ID).Table; t == nil {
			return 0, lake.ErrRunAgain
		}
	}
}
