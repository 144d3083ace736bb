package lake

import (
	"context"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Alterable takes the writer lock, and returns a lake table that the role owns.
func (tx *Tx) Alterable(ctx context.Context, name Name) (*catalog.Table, error) {
	if err := tx.Lock(ctx); err != nil {
		return nil, err
	}
	t, err := tx.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	return t, tx.Require(catalog.Owner, catalog.Object{Table: t})
}

// ColumnOf returns a table's column.
func ColumnOf(t *catalog.Table, name string) (catalog.Column, error) {
	c, ok := t.Column(name)
	if !ok {
		return c, pgerr.New(pgerr.UndefinedColumn, "column %q of relation %q does not exist", name, t.Name)
	}
	return c, nil
}

// AddColumn adds a column. Existing rows get the value of the expression
// initial, or NULL if it is empty. No file is rewritten.
func (tx *Tx) AddColumn(ctx context.Context, t *catalog.Table, c catalog.Column, initial string) error {
	added, err := tx.NewColumns(t.Columns, []catalog.Column{c})
	if err != nil {
		return err
	}
	if c = added[0]; initial != "" {
		if c.Initial, err = tx.valueText(ctx, initial, c); err != nil {
			return err
		}
	}
	count, err := tx.RowCount(ctx, t, catalog.Current)
	if err != nil {
		return err
	}
	if c.NotNull && c.Initial == nil && count > 0 {
		return containsNulls(t, c)
	}
	return tx.Tx.AddColumn(ctx, t, c)
}

func containsNulls(t *catalog.Table, c catalog.Column) error {
	return pgerr.New(pgerr.NotNullViolation, "column %q of relation %q contains null values", c.Name, t.Name)
}

// valueText evaluates an expression as a value of a column, in the catalog's form.
func (tx *Tx) valueText(ctx context.Context, expr string, c catalog.Column) (text *string, err error) {
	query := "SELECT " + catalog.BoundText("value", c.Type) + " FROM (SELECT " + duck.Cast(expr, c.Type) + " AS value)"
	err = tx.Conn().Each(ctx, query, func(r duck.Row) error {
		text = r.OptionalText(0)
		return nil
	})
	return text, err
}

// DropColumn drops a column. Its values stay in the files, for older versions.
func (tx *Tx) DropColumn(ctx context.Context, t *catalog.Table, name string) error {
	c, err := ColumnOf(t, name)
	switch {
	case err != nil:
		return err
	case slices.Contains(t.Partition, c.ID):
		return pgerr.New(pgerr.InvalidTableDefinition, "cannot drop column %q because it is part of the partition key of relation %q", name, t.Name)
	case len(t.Columns) == 1:
		return pgerr.Unsupported("dropping the only column of a table")
	}
	return tx.Tx.DropColumn(ctx, t, c)
}
