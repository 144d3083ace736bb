package heap

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// Mover is a hidden list column that every UPDATE sets. DuckDB updates a
// list by deleting the row and inserting it again, and only then does it see
// that two transactions wrote one row: an update in place conflicts neither with
// a DELETE nor with an update of another column. No user's name is so long.
const Mover = "a column that makes each update of a row delete it and insert it again"

func columnName(c catalog.Column) string { return duck.Ident(c.Name) }

func hidesRowid(table *catalog.Relation) bool {
	return slices.ContainsFunc(table.Heap.Columns, func(c catalog.Column) bool { return strings.EqualFold(c.Name, "rowid") })
}

// Rows returns a parenthesised query for a table's columns and lake.RowColumn, which
// names a row for as long as the transaction's view does not move.
func Rows(table *catalog.Relation) (string, error) {
	if hidesRowid(table) {
		return "", pgerr.Unsupported("MERGE, the action of a foreign key, or a change of rows in a statement whose WITH changes data, on a heap table with a column named rowid")
	}
	return fmt.Sprintf("(SELECT %s, rowid AS %s FROM %s)", duck.Join(table.Heap.Columns, columnName), lake.RowColumn, table.EngineName()), nil
}

// edit changes rows that are named as Rows gave them. Those that go do so first, and free their keys.
func (d Door) edit(ctx context.Context, table *catalog.Relation, e lake.Edit) error {
	name, same := table.EngineName(), "stored.rowid = edited."+lake.RowColumn
	if e.Deleted != "" {
		if _, err := d.Exec(ctx, table, Rewrites, fmt.Sprintf("DELETE FROM %s AS stored USING %s AS edited WHERE %s", name, e.Deleted, same)); err != nil {
			return err
		}
	}
	if e.Updated != "" {
		set := duck.Join(table.Heap.Columns, func(c catalog.Column) string { return columnName(c) + " = edited." + columnName(c) })
		update := fmt.Sprintf("UPDATE %s AS stored SET %s, %s = NULL FROM %s AS edited WHERE %s", name, set, duck.Ident(Mover), e.Updated, same)
		if _, err := d.Exec(ctx, table, Rewrites, update); err != nil {
			return err
		}
	}
	if e.Inserted == "" {
		return nil
	}
	columns := duck.Join(table.Heap.Columns, columnName)
	_, err := d.Exec(ctx, table, Adds, fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s", name, columns, columns, e.Inserted))
	return err
}
