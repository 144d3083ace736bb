package lake

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Alterable takes the writer lock, and returns a lake table that the role owns. It
// first waits for the table's rewriters.
func (tx *Tx) Alterable(ctx context.Context, name Name) (*catalog.Table, error) {
	owned := func() (*catalog.Table, error) {
		t, err := tx.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		return t, cmp.Or(tx.Require(catalog.Owner, catalog.Object{Table: t}), t.CheckChangeable())
	}
	if _, err := tx.Held(ctx, owned); err != nil {
		return nil, err
	}
	if err := tx.Lock(ctx); err != nil {
		return nil, err
	}
	return owned()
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

// DropColumn drops a column, and the checks that use it. Its values stay in the files, for older versions.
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

// RenameColumn renames a column. Files go on holding it under its old name.
func (tx *Tx) RenameColumn(ctx context.Context, t *catalog.Table, old, name string) error {
	c, err := ColumnOf(t, old)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(t.Columns), func(other catalog.Column) bool { return other.ID == c.ID && old != name })
	if err := CheckColumnName(others, name); err != nil {
		return err
	}
	if err := tx.renameInChecks(ctx, t, c.ID, old, name); err != nil {
		return err
	}
	c.Name = name
	return tx.ChangeColumn(ctx, t, c)
}

// ChangeColumnType widens a column's type, or in an empty table changes it to any.
func (tx *Tx) ChangeColumnType(ctx context.Context, t *catalog.Table, name string, to pgdata.Type) error {
	c, err := ColumnOf(t, name)
	if err != nil {
		return err
	}
	count, err := tx.RowCount(ctx, t, catalog.Current)
	if err != nil {
		return err
	}
	from := c.Type
	c.Type = ColumnType(to)
	widens := Widens(from, c.Type) && (to.ValueEnum() == nil || to.SameEnum(from)) && maxLength(to) >= maxLength(from) && catalog.Bounded(from) == catalog.Bounded(to)
	keys, err := t.KeysUnder([]catalog.Column{c})
	switch {
	case err != nil:
		return err
	case !widens && count == 0:
		c.Initial = nil
	case !widens:
		was, wanted := from.SQLName(), to.SQLName()
		if was == wanted { // clients see several types as one
			was, wanted = from.String(), to.String()
		}
		return pgerr.New(pgerr.DatatypeMismatch, "cannot change column %q from %s to %s", name, was, wanted).
			WithDetail("No file is rewritten, so a type can only widen, unless the table is empty.").
			WithHint("Add a column of the new type, fill it with UPDATE, and drop the old one.")
	case c.Initial != nil: // even in an empty table, as an open transaction may have rows that are older than the column
		if c.Initial, err = tx.valueText(ctx, duck.Cast(duck.Quote(*c.Initial), from), c); err != nil {
			return err
		}
	}
	if err := tx.ChangeColumn(ctx, t, c); err != nil {
		return err
	}
	if keys != nil {
		if err := tx.SetPartitioning(ctx, tx.Definitions().Table(t.ID), keys); err != nil {
			return err
		}
	}
	// A condition may mean something else for the new type, or nothing.
	return tx.validate(ctx, tx.Definitions().Table(t.ID), checksOn(t, c.ID))
}

// maxLength returns the most characters in a value, or in an array's element.
func maxLength(t pgdata.Type) int32 {
	if t.IsArray() {
		t = t.Elem()
	}
	if t.Kind == pgdata.Decimal {
		return math.MaxInt32
	}
	return cmp.Or(t.Length, math.MaxInt32)
}

// SetNotNull says whether a column refuses NULL.
func (tx *Tx) SetNotNull(ctx context.Context, t *catalog.Table, name string, notNull bool) error {
	c, err := ColumnOf(t, name)
	if err != nil {
		return err
	}
	if c.NotNull = notNull; notNull {
		found, err := tx.hasNull(ctx, t, name)
		if err != nil {
			return err
		}
		if found {
			return containsNulls(t, c)
		}
	}
	return tx.ChangeColumn(ctx, t, c)
}

// hasNull goes by statistics, unless the NULLs that they count may be in deleted rows.
func (tx *Tx) hasNull(ctx context.Context, t *catalog.Table, column string) (bool, error) {
	files, err := tx.Files(ctx, t, catalog.Current, filter.Condition{Op: filter.IsNull, Column: column})
	if err != nil || len(files) == 0 || slices.ContainsFunc(files, func(f catalog.File) bool { return !f.HasDeletions() }) {
		return len(files) > 0, err
	}
	defer tx.InnerLease()()
	scan, err := tx.scanFiles(ctx, Version{t, catalog.Current}, files, false)
	if err != nil {
		return false, err
	}
	found, err := tx.Conn().Int(ctx, "SELECT 1 FROM "+scan+" WHERE "+duck.Ident(column)+" IS NULL LIMIT 1")
	return found == 1, err
}

// Rename gives a table or relation a new name. Without a schema, it stays in its
// own. A lake table's folder stays where it is.
func (tx *Tx) Rename(ctx context.Context, object catalog.Object, name Name) error {
	if id, _ := object.Name(); name.Schema == "" {
		name.Schema = tx.Definitions().Schema(id).Name
	}
	schema, err := tx.Vacancy(ctx, name)
	if err != nil {
		return err
	}
	if object.Table != nil {
		return tx.RenameTable(ctx, object.Table, schema.ID, name.Name)
	}
	renamed := *object.Relation
	renamed.Schema, renamed.Name = schema.ID, name.Name
	return tx.PutRelation(ctx, &renamed)
}
