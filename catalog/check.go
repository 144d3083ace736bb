package catalog

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/dredge/dredge/catalog/internal/commit"
	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

func (d *Definitions) readCheck(r pga.Check) error {
	t, c := d.tables[ID(r.Table)], Constraint{ID: ID(r.ID), Name: r.Name, Kind: Check, Check: r.Expression}
	if err := json.Unmarshal([]byte(r.Columns), &c.Columns); t == nil || err != nil {
		return damaged("check constraint %d has no table, or no list of columns", r.ID)
	}
	t.Checks = append(t.Checks, c)
	return nil
}

// SetChecks gives a table its check constraints. Its rows must meet them. One that
// says something else than before must have a new id.
func (tx *Tx) SetChecks(ctx context.Context, t *Table, checks []Constraint) error {
	if err := tx.alter(ctx, t); err != nil {
		return err
	}
	if err := tx.exec(ctx, "DELETE FROM pga_check WHERE table_id = %d", t.ID); err != nil {
		return err
	}
	rows := make([]pga.Check, len(checks))
	for i, c := range checks {
		columns, err := json.Marshal(append([]ID{}, c.Columns...))
		if err != nil {
			return err
		}
		rows[i] = pga.Check{ID: int64(c.ID), Table: int64(t.ID), Name: c.Name, Columns: string(columns), Expression: c.Check}
	}
	return declare(ctx, tx, rows...)
}

// dropChecks returns a statement that removes the check constraints that use a column.
func dropChecks(t *Table, column ID) string {
	var ids []ID
	for _, c := range t.Checks {
		if slices.Contains(c.Columns, column) {
			ids = append(ids, c.ID)
		}
	}
	return "DELETE FROM pga_check WHERE check_id IN (SELECT unnest(" + duck.Ints(ids) + "))"
}

func checkIDs(t *Table) (ids []commit.CheckID) {
	for _, c := range t.Checks {
		ids = append(ids, commit.CheckID(c.ID))
	}
	return ids
}
