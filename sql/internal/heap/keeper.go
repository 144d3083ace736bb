package heap

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/internal/redo"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// Session is what a Keeper needs from the statement's session.
type Session interface {
	// Default returns a column's default as an expression for the engine.
	Default(*catalog.Relation, catalog.Column) (string, error)
	// Explain words the engine's error about a table.
	Explain(*catalog.Relation, error) error
	// MayRead reports whether an error may show a table's values.
	MayRead(*catalog.Relation) bool
	// Defer reports whether it has left the check of a foreign key to the commit.
	Defer(catalog.Reference) bool
}

// Keeper keeps the foreign keys of the tables that one statement writes. As in PostgreSQL,
// their actions and checks come after all the statement's own changes. The transaction must
// hold the referrers of each table that is edited.
type Keeper struct {
	door    Door
	session Session
	written []*catalog.Relation
	losses  []loss
}

// loss is the keys that an edit has taken from the table to which a foreign key refers.
type loss struct {
	catalog.Reference
	deleted bool
	// keys is a staged table of each old key, as old0, old1..., and after an update its new one.
	keys string
	// updates counts the updates of keys that have led to it.
	updates int
}

// maxUpdates ends a cycle of ON UPDATE CASCADE that would go on for ever.
const maxUpdates = 100

// Keeper returns one for a statement.
func (d Door) Keeper(s Session) *Keeper { return &Keeper{door: d, session: s} }

// Wrote says that the statement has added or updated rows of a table, past the Keeper.
func (k *Keeper) Wrote(table *catalog.Relation) {
	if !slices.ContainsFunc(k.written, func(r *catalog.Relation) bool { return r.ID == table.ID }) {
		k.written = append(k.written, table)
	}
}

// Edit changes rows that are named as Rows gave them.
func (k *Keeper) Edit(ctx context.Context, table *catalog.Relation, e lake.Edit) error {
	return k.edit(ctx, table, e, 0)
}

func (k *Keeper) edit(ctx context.Context, table *catalog.Relation, e lake.Edit, updates int) error {
	for _, key := range k.door.tx.Definitions().Referrers(table.ID) {
		if err := k.noteLoss(ctx, table, loss{Reference: key, deleted: true, updates: updates}, e.Deleted); err != nil {
			return err
		}
		if err := k.noteLoss(ctx, table, loss{Reference: key, updates: updates + 1}, e.Updated); err != nil {
			return err
		}
	}
	if e.Updated != "" || e.Inserted != "" {
		k.Wrote(table)
	}
	return k.door.edit(ctx, table, e)
}

// columnsAs returns some of a table's columns, under an alias.
func columnsAs(alias string, table *catalog.Relation, ids []catalog.ID) []string {
	columns := make([]string, len(ids))
	for i, id := range ids {
		at := slices.IndexFunc(table.Heap.Columns, func(c catalog.Column) bool { return c.ID == id })
		columns[i] = alias + "." + columnName(table.Heap.Columns[at])
	}
	return columns
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

// pairs joins the items of two lists with an operator, and those terms with a separator.
func pairs(a []string, operator string, b []string, separator string) string {
	terms := make([]string, len(a))
	for i := range a {
		terms[i] = a[i] + operator + b[i]
	}
	return strings.Join(terms, separator)
}

func (k *Keeper) noteLoss(ctx context.Context, table *catalog.Relation, l loss, edited string) (err error) {
	if edited == "" {
		return nil
	}
	old, n := columnsAs("stored", table, l.ReferencedColumns), len(l.Columns)
	list, changed := pairs(old, " AS ", numbered("old", n), ", "), "true"
	if !l.deleted {
		updated := columnsAs("edited", table, l.ReferencedColumns)
		list, changed = list+", "+pairs(updated, " AS ", numbered("new", n), ", "), pairs(old, " IS DISTINCT FROM ", updated, " OR ")
	}
	var count int64
	l.keys, count, err = k.door.tx.Stage(ctx, fmt.Sprintf("SELECT %s FROM %s AS stored JOIN %s AS edited ON stored.rowid = edited.%s WHERE %s",
		list, table.EngineName(), edited, lake.RowColumn, changed))
	if count > 0 {
		k.losses = append(k.losses, l)
	}
	return err
}

func (l loss) action() catalog.Action {
	if l.deleted {
		return l.OnDelete
	}
	return l.OnUpdate
}

// referring is the condition that joins the lost keys to the rows that have them.
func (l loss) referring() string {
	return pairs(columnsAs("child", l.Table, l.Columns), " = ", numbered("lost.old", len(l.Columns)), " AND ")
}

// Settle carries out the actions of foreign keys, and then checks them.
func (k *Keeper) Settle(ctx context.Context) error {
	for i := 0; i < len(k.losses); i++ { // which an action adds to
		if l := k.losses[i]; l.action().Writes() {
			if err := k.act(ctx, l); err != nil {
				return k.session.Explain(l.Table, err)
			}
		}
	}
	for _, l := range k.losses {
		if err := k.checkLoss(ctx, l); err != nil {
			return err
		}
	}
	for _, table := range k.written {
		for _, key := range table.ForeignKeys() {
			if k.session.Defer(key) {
				continue
			}
			if err := k.check(ctx, key, !hidesRowid(table)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Keeper) act(ctx context.Context, l loss) error {
	if l.updates > maxUpdates {
		return pgerr.New(pgerr.StatementTooComplex, "the actions of foreign key %q go round in a cycle", l.Name)
	}
	rows, err := Rows(l.Table)
	if err != nil {
		return err
	}
	deletes, list := l.deleted && l.action() == catalog.Cascade, "child."+lake.RowColumn
	if !deletes {
		replaced, err := k.newValues(l)
		if err != nil {
			return err
		}
		list = "child.* REPLACE (" + replaced + ")"
	}
	staged, count, err := k.door.tx.Stage(ctx, fmt.Sprintf("SELECT %s FROM %s AS child JOIN %s AS lost ON %s", list, rows, l.keys, l.referring()))
	switch {
	case err != nil || count == 0:
		return err
	case deletes:
		return k.edit(ctx, l.Table, lake.Edit{Deleted: staged}, l.updates)
	}
	return k.edit(ctx, l.Table, lake.Edit{Updated: staged}, l.updates)
}

// newValues returns what an action sets the columns of a foreign key to, under their names.
func (k *Keeper) newValues(l loss) (_ string, err error) {
	var items []string
	for _, c := range l.Table.Heap.Columns {
		i, value := slices.Index(l.Columns, c.ID), duck.Cast("NULL", c.Type)
		switch {
		case i < 0:
			continue
		case l.action() == catalog.SetDefault:
			value, err = k.session.Default(l.Table, c)
		case l.action() == catalog.Cascade:
			value, err = translate.Coerce(translate.Expr{SQL: fmt.Sprint("lost.new", i)}, pgdata.Column{Name: c.Name, Type: c.Type})
		}
		if err != nil {
			return "", err
		}
		items = append(items, value+" AS "+columnName(c))
	}
	return strings.Join(items, ", "), nil
}

func (k *Keeper) parent(key catalog.Reference) *catalog.Relation {
	return k.door.tx.Definitions().Object(key.References).Relation
}

// orphaned is the condition on a row that nothing has its key.
func (k *Keeper) orphaned(key catalog.Reference) string {
	parent := k.parent(key)
	return fmt.Sprintf("NOT EXISTS (FROM %s AS parent WHERE %s)", parent.EngineName(),
		pairs(columnsAs("parent", parent, key.ReferencedColumns), " = ", columnsAs("child", key.Table, key.Columns), " AND "))
}

// find returns the key of a row that meets a condition, or nil. NULL is nil in that.
func (k *Keeper) find(ctx context.Context, key catalog.Reference, condition string) (values []*string, err error) {
	list := duck.Join(columnsAs("child", key.Table, key.Columns), func(column string) string { return column + "::VARCHAR" })
	query := fmt.Sprintf("SELECT %s FROM %s AS child WHERE %s LIMIT 1", list, key.Table.EngineName(), condition)
	err = k.door.tx.Conn().Each(ctx, query, func(r duck.Row) error {
		for i := range key.Columns {
			values = append(values, r.OptionalText(i))
		}
		return nil
	})
	return values, err
}

// show writes a key as "Key (a, b)=(1, 2)", if the role may read its table.
func (k *Keeper) show(table *catalog.Relation, ids []catalog.ID, values []*string) string {
	if !k.session.MayRead(table) {
		return "Key"
	}
	names := duck.Join(ids, func(id catalog.ID) string {
		return table.Heap.Columns[slices.IndexFunc(table.Heap.Columns, func(c catalog.Column) bool { return c.ID == id })].Name
	})
	return "Key (" + names + ")=(" + duck.Join(values, func(v *string) string { return *v }) + ")"
}

func (k *Keeper) checkLoss(ctx context.Context, l loss) error {
	condition := fmt.Sprintf("EXISTS (FROM %s AS lost WHERE %s)", l.keys, l.referring())
	switch {
	case l.action() == catalog.Restrict:
	case l.action().Writes() || k.session.Defer(l.Reference):
		return nil
	default: // the statement may have put the key back
		condition += " AND " + k.orphaned(l.Reference)
	}
	values, err := k.find(ctx, l.Reference, condition)
	if values == nil {
		return err
	}
	parent := k.parent(l.Reference)
	return pgerr.New(pgerr.ForeignKeyViolation, "update or delete on table %q violates foreign key constraint %q on table %q", parent.Name, l.Name, l.Table.Name).
		WithDetail("%s is still referenced from table %q.", k.show(parent, l.ReferencedColumns, values), l.Table.Name)
}

// Check fails unless all the rows of a table meet one of its foreign keys.
func (k *Keeper) Check(ctx context.Context, key catalog.Reference) error {
	return k.check(ctx, key, false)
}

func (k *Keeper) check(ctx context.Context, key catalog.Reference, onlyOwn bool) error {
	some := " AND "
	if key.MatchFull {
		some = " OR "
	}
	condition := "(" + strings.Join(columnsAs("child", key.Table, key.Columns), " IS NOT NULL"+some) + " IS NOT NULL) AND " + k.orphaned(key)
	if onlyOwn {
		condition += " AND " + redo.OwnRows("child")
	}
	values, err := k.find(ctx, key, condition)
	if values == nil {
		return err
	}
	// The key may have been committed since the view was opened.
	if moved, err := k.door.tx.SeeNewest(ctx, k.parent(key)); err != nil {
		return err
	} else if moved {
		if values, err = k.find(ctx, key, condition); values == nil {
			return err
		}
	}
	violation := pgerr.New(pgerr.ForeignKeyViolation, "insert or update on table %q violates foreign key constraint %q", key.Table.Name, key.Name)
	if slices.Contains(values, nil) {
		return violation.WithDetail("MATCH FULL does not allow mixing of null and nonnull key values.")
	}
	return violation.WithDetail("%s is not present in table %q.", k.show(key.Table, key.Columns, values), k.parent(key).Name)
}
