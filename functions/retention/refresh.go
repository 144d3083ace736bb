package retention

import (
	"context"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
)

// Refreshed records that a materialized view has new rows, which were read from some tables.
// Unless it is on hold, its older versions expire, and are swept at once if an erasure waits
// for that. The writer lock must be held.
func Refreshed(ctx context.Context, tx *lake.Tx, t *catalog.Table, m catalog.Materialized, read []catalog.ID) error {
	awaited, err := tx.RecordRefresh(ctx, t, m, read)
	if err != nil {
		return err
	}
	scope, defs := Scope{Kind: "refresh", among: func(other *catalog.Table) bool { return other.ID == t.ID }}, tx.Definitions()
	held := defs.LegalHold(t) != "" || defs.Unconfirmed() != nil
	if !held {
		plan, err := tx.PlanHistoryExpiry(ctx, []catalog.HistoryRule{{Table: t, Keep: 1}}, nil)
		if err == nil && len(plan.Tables) > 0 {
			_, err = tx.ApplyExpiry(ctx, scope.Kind, plan, nil)
		}
		if err != nil {
			return err
		}
	}
	// No undo may put old rows among the new.
	if err := tx.Erase(ctx, t); err != nil || held || !awaited {
		return err
	}
	_, err = SweepQueue(ctx, tx, scope, nil)
	return err
}
