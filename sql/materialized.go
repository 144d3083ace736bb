package sql

import (
	"cmp"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// A materialized view is a lake table that only REFRESH writes.

const refreshCommand = "REFRESH MATERIALIZED VIEW"

func (x *execution) createMaterialized(stmt *pg.CreateTableAsStmt) (*result, error) {
	const command = "CREATE MATERIALIZED VIEW"
	into := stmt.Into
	if cmp.Or(into.AccessMethod, lakeMethod) != lakeMethod || into.Options != nil || into.TableSpaceName != "" {
		return nil, pgerr.Unsupported("a materialized view with WITH, TABLESPACE or another access method than parquet")
	}
	t, err := x.readNewTable(into.Rel, lakeMethod, nil, into.OnCommit)
	if err := cmp.Or(err, x.mayWrite(command)); err != nil {
		return nil, err
	}
	schema, err := x.tx.Vacancy(x.ctx, t.Name)
	if err != nil {
		return tagged(command, x.skip(stmt.IfNotExists, pgerr.DuplicateTable, err))
	}
	x.materializing = true
	view, err := x.readView(stmt.Query, into.ColNames)
	if err != nil {
		return nil, err
	}
	if x.usesTemporary(view) {
		return nil, pgerr.New(pgerr.FeatureNotSupported, "materialized views must not use temporary tables or views")
	}
	t.Columns = view.Columns
	if !into.SkipData {
		if t.Query, err = x.rowsFor(stmt.Query, t.Columns); err != nil {
			return nil, err
		}
	}
	read := x.tx.TablesRead()
	count, err := x.create(t)
	if err != nil {
		return nil, err
	}
	// Only now does it have the writer lock.
	defs := x.tx.Definitions()
	created := defs.Named(schema.ID, t.Name.Name).Table
	if _, err := x.tx.RecordRefresh(x.ctx, created, catalog.Materialized{View: *view, Populated: !into.SkipData}, read); err != nil {
		return nil, err
	}
	for _, use := range view.Uses {
		if defs.Object(use.Object).ID() == 0 {
			return nil, pgerr.New(pgerr.SerializationFailure, "%w", lake.ErrRunAgain).WithDetail("%s was dropped meanwhile.", use.Name)
		}
		if err := x.checkViews(use.Object); err != nil {
			return nil, err
		}
	}
	if into.SkipData {
		return tagged(command, nil)
	}
	return affected("SELECT", count, nil)
}

// rowsFor translates a query whose rows are to fill some columns.
func (x *execution) rowsFor(query *pg.Node, columns []catalog.Column) (string, error) {
	sql, result, err := x.selectRows(query)
	if err != nil {
		return "", err
	}
	if len(result) != len(columns) {
		return "", pgerr.New(pgerr.DatatypeMismatch, "the query now has %d columns, and not %d", len(result), len(columns))
	}
	return assignColumns(sql, result, columns, inOrder(len(columns)))
}

// refresh writes its files without the writer lock. It never keeps readers out, so CONCURRENTLY adds nothing.
func (x *execution) refresh(stmt *pg.RefreshMatViewStmt) error {
	if err := x.mayWrite(refreshCommand); err != nil {
		return err
	}
	x.tx.Lone = false
	t, err := x.tx.Held(x.ctx, func() (*catalog.Table, error) {
		object, err := x.owned(tableName(stmt.Relation), pg.ObjectType_OBJECT_MATVIEW)
		return object.Table, err
	})
	if err != nil {
		return err
	}
	if _, err := x.tx.Truncate(x.ctx, t); err != nil {
		return err
	}
	if !stmt.SkipData {
		rows, err := x.ownersRows(t)
		if err != nil {
			return err
		}
		if _, err := x.writing(rows, func() (int64, error) { return x.tx.Append(x.ctx, t, rows) }); err != nil {
			return err
		}
	}
	read := x.tx.TablesRead()
	if err := x.tx.Lock(x.ctx); err != nil {
		return err
	}
	if t = x.tx.Definitions().Object(t.ID).Table; t == nil {
		return pgerr.New(pgerr.UndefinedTable, "relation %q does not exist", stmt.Relation.Relname)
	}
	for _, index := range x.indexesOf(t.ID) {
		if err := x.checkUnique(t, index); err != nil {
			return err
		}
	}
	m := *t.Materialized
	m.Populated = !stmt.SkipData
	return retention.Refreshed(x.ctx, x.tx, t, m, read)
}

// ownersRows translates a materialized view's query as its owner would, whoever refreshes it.
func (x *execution) ownersRows(t *catalog.Table) (string, error) {
	parsed, err := translate.Parse(t.Materialized.Query)
	if err != nil {
		return "", err
	}
	role, author, walk := x.tx.Role, x.tx.Author, x.walk
	defer func() { x.tx.Role, x.tx.Author, x.walk = role, author, walk }()
	defs := x.tx.Definitions()
	owner := defs.Role(defs.Owner(t.ID))
	x.tx.Role, x.tx.Author = owner.ID, owner.Name
	x.materializing, x.walk = true, &translate.Walk{Env: &env{execution: x, view: t.AsView()}}
	rows, err := x.rowsFor(parsed[0].Stmt, t.Columns)
	if err != nil {
		return "", withoutPosition(err)
	}
	return rows, nil
}

// changeIndexes is changeHeap for a change of indexes, which a materialized view has too.
// There they speed nothing up, and a unique one is checked whenever it gets new rows.
func (x *execution) changeIndexes(id catalog.ID, change func(*heapDraft) error) error {
	t := x.tx.Definitions().Object(id).Table
	if t == nil {
		return x.changeHeap(id, change)
	}
	before := x.indexesOf(id)
	if err := change(x.draftOf(&catalog.Relation{ID: id, Schema: t.Schema, Name: t.Name, Heap: &catalog.Heap{Columns: t.Columns}})); err != nil {
		return err
	}
	for _, index := range x.indexesOf(id)[len(before):] {
		if index.Index.Keys != nil {
			return pgerr.Unsupported("a partial or expression index on a materialized view")
		}
		if err := x.checkUnique(t, index); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) checkUnique(t *catalog.Table, index *catalog.Relation) error {
	if !index.Index.Unique {
		return nil
	}
	defer x.tx.InnerLease()()
	scan, _, err := x.tx.Scan(x.ctx, lake.Version{Table: t, At: catalog.Current}, filter.Condition{}, false)
	if err != nil {
		return err
	}
	key := duck.Join(columnNames(t.Columns, index.Index.Columns), duck.Ident)
	repeated, err := x.tx.Conn().Int(x.ctx, "SELECT 1 FROM (SELECT "+key+" FROM "+scan+") WHERE COLUMNS(*) IS NOT NULL GROUP BY "+key+" HAVING count(*) > 1 LIMIT 1")
	if repeated == 1 {
		return pgerr.New(pgerr.UniqueViolation, "could not create unique index %q", index.Name).WithDetail("A key is duplicated.")
	}
	return err
}
