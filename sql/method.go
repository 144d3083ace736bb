package sql

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// The access methods, and the setting that chooses one for a plain CREATE TABLE.
const (
	heapMethod          = "heap"
	lakeMethod          = "parquet"
	defaultAccessMethod = "default_table_access_method"
)

func noAccessMethod(name string) error {
	return pgerr.New(pgerr.UndefinedObject, "access method %q does not exist", name).
		WithHint("USING parquet makes a lake table, and USING heap a heap table.")
}

func (x *execution) lakeByDefault() bool {
	return x.session.settings.text(defaultAccessMethod) == lakeMethod
}

// accessMethod returns that of a new table. By default it is heap for what only a heap
// table can be, so that a migration tool can make its own.
func (x *execution) accessMethod(name *pg.RangeVar, given string, elements []*pg.Node) string {
	if given != "" || !x.lakeByDefault() {
		return given
	}
	temporary, _ := isTemporary(name) // which readNewTable reports
	reason := "it is temporary"
	switch {
	case temporary:
	case slices.ContainsFunc(elements, x.hasKey):
		reason = "it has a key or a serial column"
	default:
		return lakeMethod
	}
	if x.vacancy(newTable{TableSpec: lake.TableSpec{Name: tableName(name)}, temporary: temporary}) == nil {
		x.session.notify(pgerr.Notice("%q is a heap table, without retention, because %s", name.Relname, reason))
	}
	return heapMethod
}

// hasKey reports whether a column, a constraint or a LIKE brings a key or a sequence.
func (x *execution) hasKey(element *pg.Node) bool {
	if clause := element.GetTableLikeClause(); clause != nil {
		l, err := x.readLike(clause)
		return err == nil && x.needsHeap(l)
	}
	if column := element.GetColumnDef(); column != nil {
		return serialType(column.TypeName) != nil || slices.ContainsFunc(column.Constraints, x.hasKey)
	}
	switch c := element.GetConstraint(); c.GetContype() {
	case pg.ConstrType_CONSTR_PRIMARY, pg.ConstrType_CONSTR_UNIQUE, pg.ConstrType_CONSTR_FOREIGN, pg.ConstrType_CONSTR_IDENTITY:
		return true
	default:
		return sequenceCalls(c.GetRawExpr()) != nil
	}
}

// keyable returns a table that is about to be given a key. Where lake tables are the
// default, one that is still empty first becomes a heap table.
func (x *execution) keyable(object catalog.Object) (catalog.Object, error) {
	if object.Table == nil || !x.lakeByDefault() {
		return object, nil
	}
	if fresh, err := x.isFresh(object.Table); err != nil || !fresh {
		return object, err
	}
	x.session.notify(pgerr.Notice("%q is now a heap table, without retention, because it has a key or a serial column", object.Table.Name))
	return x.toHeap(object.Table)
}

// isFresh reports whether a lake table has no file, past or present, and nothing else that a heap table would lose.
func (x *execution) isFresh(t *catalog.Table) (bool, error) {
	files, err := x.tx.FileCount(x.ctx, t, catalog.Current)
	if err != nil {
		return false, err
	}
	history, queued, err := x.tx.PastFiles(x.ctx, t)
	defs := x.tx.Definitions()
	aliased := slices.ContainsFunc(defs.Dependents(t.ID), func(r *catalog.Relation) bool { return r.Alias != 0 })
	return files == 0 && len(history)+len(queued) == 0 && len(t.Partition) == 0 && !aliased && !defs.HasOptions(t.ID), err
}

// setAccessMethod returns the table as it then is.
func (x *execution) setAccessMethod(object catalog.Object, method string) (catalog.Object, error) {
	switch method = cmp.Or(method, x.session.settings.text(defaultAccessMethod)); {
	case method != heapMethod && method != lakeMethod:
		return object, noAccessMethod(method)
	case (method == lakeMethod) == (object.Table != nil):
		return object, nil
	case method == lakeMethod:
		return x.toLake(object.Relation)
	}
	if fresh, err := x.isFresh(object.Table); err != nil || !fresh {
		return object, cmp.Or(err, error(pgerr.Unsupported("making a heap table of a lake table that has files, partitions, options or another name").
			WithHint("Copy its rows with CREATE TABLE ... USING heap AS.")))
	}
	return x.toHeap(object.Table)
}

// toHeap replaces an empty lake table.
func (x *execution) toHeap(t *catalog.Table) (catalog.Object, error) {
	old, name := catalog.Object{Table: t}, lake.Name{Schema: t.SchemaName, Name: t.Name}
	if err := x.tx.DropTable(x.ctx, t); err != nil {
		return old, err
	}
	d, err := x.createHeap(newTable{TableSpec: lake.TableSpec{Name: name}}, func(d *heapDraft) (err error) {
		l := likeness{old, likeDefaults | likeConstraints}
		if d.Columns, err = x.tx.NewColumns(nil, l.columns()); err != nil {
			return err
		}
		checks, err := l.constraints()
		for i := 0; i < len(checks) && err == nil; i++ {
			err = d.addConstraint(checks[i], "")
		}
		return err
	})
	if err != nil {
		return old, err
	}
	successor := catalog.Object{Relation: d.table}
	return successor, x.tx.Succeed(x.ctx, old, successor)
}

// toLake replaces a heap table, whose rows count as loaded now.
func (x *execution) toLake(r *catalog.Relation) (catalog.Object, error) {
	old := catalog.Object{Relation: r}
	hasPart := slices.ContainsFunc(x.tx.Definitions().Dependents(r.ID), func(part *catalog.Relation) bool { return part.Parent() != 0 })
	hasKey := slices.ContainsFunc(r.Heap.Constraints, func(c catalog.Constraint) bool { return c.Kind != catalog.Check })
	if r.Temporary || hasPart || hasKey || len(r.Heap.Draws) > 0 {
		return old, pgerr.Unsupported("making a lake table of one that is temporary, or has a key, an index or a sequence,").WithHint("Drop those first.")
	}
	l := likeness{old, likeDefaults | likeConstraints}
	checks, err := l.constraints()
	if err != nil {
		return old, err
	}
	// It makes way under a name that no user can give.
	aside := *r
	aside.Name = ""
	if err := x.tx.PutRelation(x.ctx, &aside); err != nil {
		return old, err
	}
	rows := "SELECT " + duck.Join(r.Heap.Columns, func(c catalog.Column) string { return duck.Ident(c.Name) }) + " FROM " + r.EngineName()
	name := lake.Name{Schema: x.tx.Definitions().Schema(r.Schema).Name, Name: r.Name}
	if _, err := x.tx.CreateTable(x.ctx, lake.TableSpec{Name: name, Storage: lake.DefaultStorage, Columns: l.columns(), Query: rows}); err != nil {
		return old, err
	}
	successor := x.tx.Definitions().Named(r.Schema, r.Name)
	if err := x.tx.Succeed(x.ctx, old, successor); err != nil {
		return old, err
	}
	if err := x.tx.RemoveRelation(x.ctx, &aside); err != nil {
		return old, err
	}
	return successor, x.addChecks(successor.ID(), checks...)
}
