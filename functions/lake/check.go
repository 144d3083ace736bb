package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Conditions reads the conditions of check constraints, which are in PostgreSQL's SQL.
type Conditions interface {
	// Translate returns a condition for the engine, over columns that have their bare names.
	Translate(ctx context.Context, condition string, columns []catalog.Column) (string, error)
	// Rename returns a condition in which a column has another name.
	Rename(condition, from, to string) (string, error)
}

// violated returns the name of the first of some checks that a row of a relation fails, if any.
func (tx *Tx) violated(ctx context.Context, conn *duck.Conn, t *catalog.Table, checks []catalog.Constraint, rows string) (string, error) {
	if len(checks) == 0 {
		return "", nil
	}
	if tx.Conditions == nil {
		return "", pgerr.Unsupported("writing rows to a table with check constraints outside a session")
	}
	checks = slices.SortedFunc(slices.Values(checks), func(a, b catalog.Constraint) int { return cmp.Compare(a.Name, b.Name) })
	var branches strings.Builder
	for i, c := range checks {
		condition, err := tx.Conditions.Translate(ctx, c.Check, t.Columns)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&branches, "WHEN NOT (%s) THEN %d ", condition, i+1)
	}
	failed, err := conn.Int(ctx, "SELECT min(CASE "+branches.String()+"END)::BIGINT FROM "+rows)
	if err != nil || failed == 0 {
		return "", err
	}
	return checks[failed-1].Name, nil
}

// checkRows fails unless the rows of a relation, which has a table's columns, meet its check constraints.
func (tx *Tx) checkRows(ctx context.Context, conn *duck.Conn, t *catalog.Table, rows string) error {
	if err := checkLabels(ctx, conn, t, rows); err != nil {
		return err
	}
	name, err := tx.violated(ctx, conn, t, t.Checks, rows)
	if name != "" {
		return pgerr.New(pgerr.CheckViolation, "new row for relation %q violates check constraint %q", t.Name, name)
	}
	return err
}

func isEnum(c catalog.Column) bool { return c.Type.ValueEnum() != nil }

// checkLabels fails unless each enum column of a relation has only its labels. Another writer's file may not.
func checkLabels(ctx context.Context, conn *duck.Conn, t *catalog.Table, rows string) error {
	for _, c := range t.Columns {
		if !isEnum(c) {
			continue
		}
		e, value := c.Type.ValueEnum(), duck.Ident(c.Name)
		if c.Type.IsArray() {
			value = "unnest(" + value + ")"
		}
		query := fmt.Sprintf("FROM (SELECT %s AS label FROM %s) WHERE NOT list_contains(%s, label) LIMIT 1", value, rows, duck.Texts(e.Labels))
		err := conn.Each(ctx, query, func(r duck.Row) error {
			return pgerr.New(pgerr.InvalidTextRepresentation, "invalid input value for enum %s: %q", e.Name, r.Text(0))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkDrafts is checkRows for files of one layout. It sees the values just as they are stored.
func (tx *Tx) checkDrafts(ctx context.Context, conn *duck.Conn, t *catalog.Table, drafts []*draft) error {
	if len(t.Checks) == 0 && !slices.ContainsFunc(t.Columns, isEnum) {
		return nil
	}
	return tx.checkRows(ctx, conn, t, "("+selectFrom(localPaths(drafts), drafts[0].Layout, t.Columns, "")+")")
}

// CheckReturning fails unless some files of an old version meet the checks that their table has now.
func (tx *Tx) CheckReturning(ctx context.Context, v Version, files []catalog.File) error {
	if len(v.Table.Checks) == 0 {
		return nil
	}
	defer tx.InnerLease()()
	scan, err := tx.scanFiles(ctx, v, files, false)
	if err != nil {
		return err
	}
	then := *v.Table
	then.Columns = v.Columns()
	return tx.checkRows(ctx, tx.Conn(), &then, scan)
}

// validate fails unless a table's rows meet some checks. The writer lock must be held.
func (tx *Tx) validate(ctx context.Context, t *catalog.Table, checks []catalog.Constraint) error {
	if len(checks) == 0 {
		return nil
	}
	defer tx.InnerLease()()
	scan, _, err := tx.Scan(ctx, Version{t, catalog.Current}, filter.Condition{}, false)
	if err != nil {
		return err
	}
	name, err := tx.violated(ctx, tx.Conn(), t, checks, scan)
	if name != "" {
		return pgerr.New(pgerr.CheckViolation, "check constraint %q of relation %q is violated by some row", name, t.Name)
	}
	return err
}

// SetChecks gives a table its check constraints, if its rows meet those that are new.
// The writer lock must be held. A write that has not met them can no longer commit.
func (tx *Tx) SetChecks(ctx context.Context, t *catalog.Table, checks []catalog.Constraint) error {
	added := slices.DeleteFunc(slices.Clone(checks), func(c catalog.Constraint) bool {
		return slices.ContainsFunc(t.Checks, func(old catalog.Constraint) bool { return old.ID == c.ID })
	})
	if err := tx.validate(ctx, t, added); err != nil {
		return err
	}
	return tx.Tx.SetChecks(ctx, t, checks)
}

func checksOn(t *catalog.Table, column catalog.ID) []catalog.Constraint {
	return slices.DeleteFunc(slices.Clone(t.Checks), func(c catalog.Constraint) bool { return !slices.Contains(c.Columns, column) })
}

// renameInChecks makes a table's check constraints follow a column's new name.
func (tx *Tx) renameInChecks(ctx context.Context, t *catalog.Table, column catalog.ID, from, to string) (err error) {
	if len(checksOn(t, column)) == 0 {
		return nil
	}
	if tx.Conditions == nil {
		return pgerr.Unsupported("renaming a column of a check constraint outside a session")
	}
	checks := slices.Clone(t.Checks)
	for i, c := range checks {
		if checks[i].Check, err = tx.Conditions.Rename(c.Check, from, to); err != nil {
			return err
		}
	}
	return tx.Tx.SetChecks(ctx, t, checks)
}
