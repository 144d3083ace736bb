package catalog

import (
	"context"
	"fmt"
	"time"
)

// HistoryRule says which of a table's versions are to expire.
type HistoryRule struct {
	Table *Table
	// ReplacedBefore spares the versions that were still current at that time. Zero
	// spares none.
	ReplacedBefore time.Time
	// Keep spares that many of the newest versions, and is at least 1.
	Keep int64
	// Passing, if set, is a version that is not among those kept, and does not count as one.
	Passing SnapshotID
}

// PlanHistoryExpiry plans expire_history. If only is set, no other version expires.
func (tx *Tx) PlanHistoryExpiry(ctx context.Context, rules []HistoryRule, only *Snapshots) (*Expiry, error) {
	var tables []*Table
	values, limits := "(NULL::BIGINT, 0::BIGINT, 0::BIGINT, 0::BIGINT)", map[time.Time]SnapshotID{{}: Current}
	for _, rule := range rules {
		if _, ok := limits[rule.ReplacedBefore]; !ok {
			before, err := tx.SnapshotsBetween(ctx, time.Time{}, rule.ReplacedBefore)
			if err != nil {
				return nil, err
			}
			limits[rule.ReplacedBefore] = before.Last()
		}
		values += fmt.Sprintf(", (%d, %d, %d, %d)", rule.Table.ID, limits[rule.ReplacedBefore], rule.Keep, rule.Passing)
		tables = append(tables, rule.Table)
	}
	named := "true"
	if only != nil {
		named = only.Contain("snapshot_id")
	}
	plan := &Expiry{hits: noFiles, began: tx.Now()}
	var err error
	plan.versions, _, err = tx.stage(ctx, fmt.Sprintf(`
		WITH versions AS (
			SELECT * FROM pga_table_version JOIN (VALUES %s) r(table_id, replaced_by, keep, passing) USING (table_id) WHERE %s
		), current_then AS (
			SELECT table_id, max(snapshot_id) AS first_needed FROM versions WHERE snapshot_id <= replaced_by GROUP BY table_id
		), unexpired AS (
			SELECT table_id, snapshot_id FROM versions WHERE expired_at IS NULL
			QUALIFY row_number() OVER (PARTITION BY table_id ORDER BY if(snapshot_id = passing, -1, snapshot_id) DESC) > keep
			     OR snapshot_id = passing
		)
		SELECT table_id, snapshot_id FROM unexpired JOIN current_then USING (table_id)
		WHERE snapshot_id < first_needed AND %s`, values, inTables(tables), named))
	if err != nil {
		return nil, err
	}
	return plan, tx.finishPlan(ctx, plan, tables)
}
