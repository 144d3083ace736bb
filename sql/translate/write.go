package translate

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// HeapWrite translates INSERT, UPDATE or DELETE on a heap table.
func (w *Walk) HeapWrite(stmt *pg.Node, target Target) (Query, error) {
	target.Scan = nil
	return w.run(func(w *walker) Query {
		switch n := stmt.GetNode().(type) {
		case *pg.Node_InsertStmt:
			return w.heapInsert(n.InsertStmt, target)
		case *pg.Node_UpdateStmt:
			s := n.UpdateStmt
			m := w.match(s.WithClause, s.Relation, target, s.FromClause, s.WhereClause)
			set := setClause(w.assignments(s.TargetList, s.Relation, target), target)
			return w.returning(m.with+"UPDATE "+m.table.render()+set+clause(" FROM ", renderAll(m.others))+m.where, s.ReturningList, m.table)
		case *pg.Node_DeleteStmt:
			s := n.DeleteStmt
			m := w.match(s.WithClause, s.Relation, target, s.UsingClause, s.WhereClause)
			return w.returning(m.with+"DELETE FROM "+m.table.render()+clause(" USING ", renderAll(m.others))+m.where, s.ReturningList, m.table)
		}
		fail(unsupportedNode(stmt))
		return Query{}
	})
}

// LakeInsert returns a query for the rows that INSERT adds, with all of the
// target's columns in order.
func (w *Walk) LakeInsert(stmt *pg.InsertStmt, target Target) (string, error) {
	q, err := w.run(func(w *walker) Query {
		w.refuse(stmt.OnConflictClause != nil, stmt.OnConflictClause.GetLocation(), "ON CONFLICT on a lake table")
		return Query{SQL: w.insertedRows(stmt, target)}
	})
	return q.SQL, err
}

// LakeUpdate returns a query with one row for each that UPDATE matches: its
// RowKey, then the new value of every column.
func (w *Walk) LakeUpdate(stmt *pg.UpdateStmt, target Target) (string, error) {
	q, err := w.run(func(w *walker) Query {
		m := w.match(stmt.WithClause, stmt.Relation, target, stmt.FromClause, stmt.WhereClause)
		return Query{SQL: m.rows(target, w.updated(m, stmt, target))}
	})
	return q.SQL, err
}

func (w *walker) updated(m match, stmt *pg.UpdateStmt, target Target) []output {
	return overwritten(w.readAll(m.table.sources[0].columns, w.scope), w.assignments(stmt.TargetList, stmt.Relation, target))
}

// overwritten gives a row the values of some assignments.
func overwritten(row []output, set []value) []output {
	for i, v := range set {
		if v.SQL != "" {
			row[i].value = v
		}
	}
	return row
}

// LakeDelete returns a query with one row for each that DELETE matches: its
// RowKey, then its columns if the statement has RETURNING.
func (w *Walk) LakeDelete(stmt *pg.DeleteStmt, target Target) (string, error) {
	q, err := w.run(func(w *walker) Query {
		m := w.match(stmt.WithClause, stmt.Relation, target, stmt.UsingClause, stmt.WhereClause)
		return Query{SQL: m.rows(target, w.deleted(m, stmt))}
	})
	return q.SQL, err
}

func (w *walker) deleted(m match, stmt *pg.DeleteStmt) []output {
	if len(stmt.ReturningList) == 0 {
		return nil
	}
	return w.readAll(m.table.sources[0].columns, w.scope)
}

// Returning translates a RETURNING list over a staged table that has the target's columns.
func (w *Walk) Returning(list []*pg.Node, rel *pg.RangeVar, target Target, table string) (Query, error) {
	target.Table, target.Scan = table, nil
	return w.run(func(w *walker) Query {
		item, _ := w.target(rel, target)
		outputs := w.returned(list, item)
		return Query{SQL: "SELECT " + selectItems(outputs) + " FROM " + item.render(), Columns: resultColumns(outputs)}
	})
}

// Using translates the new value of a column whose type changes. The old row's
// columns have their bare names.
func (w *Walk) Using(node *pg.Node, columns []pgdata.Column, to pgdata.Column) (string, error) {
	q, err := w.run(func(w *walker) Query {
		w.bareRow(columns, "transform expression")
		return Query{SQL: w.assign(w.rowwise("transform expressions", node), to).SQL}
	})
	return q.SQL, err
}

// bareRow puts a row's columns in scope, for a kind of expression that can have no subquery.
func (w *walker) bareRow(columns []pgdata.Column, kind string) {
	table := &source{}
	for _, c := range columns {
		table.columns = append(table.columns, column{Column: c, sql: duck.Ident(c.Name)})
	}
	w.scope = &scope{frame: w.frame, sources: []*source{table}}
	w.noSubquery = kind
}

func (t Target) columns() []pgdata.Column {
	columns := make([]pgdata.Column, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = c.Column
	}
	return columns
}

func (t Target) key(alias string) string {
	return duck.Join(t.RowKey, func(name string) string { return alias + "." + duck.Ident(name) })
}

// target puts the table that a statement writes in a new scope. Without a Scan, it is the engine's Table.
func (w *walker) target(rel *pg.RangeVar, target Target) (item fromItem, alias string) {
	item, alias = w.scanned(rel.Relname, Relation{Columns: target.columns(), Scan: target.Scan}, target.RowKey)
	if target.Scan == nil {
		item.render = func() string { return target.Table + " AS " + alias }
	}
	item.sources[0].table = &Name{Schema: rel.Schemaname, Name: rel.Relname}
	w.rename(item.sources[0], rel.Alias)
	w.scope = &scope{frame: w.frame, sources: item.sources}
	return item, alias
}

// match is how UPDATE or DELETE finds its rows.
type match struct {
	with, alias, where string
	table              fromItem
	others             []fromItem
}

func (w *walker) match(with *pg.WithClause, rel *pg.RangeVar, target Target, from []*pg.Node, where *pg.Node) match {
	w.frame.barred = "UPDATE or DELETE"
	m := match{with: w.with(with)}
	m.table, m.alias = w.target(rel, target)
	m.others = w.from(from)
	m.where = w.where(where)
	return m
}

// rows is called when the whole statement has been walked, so that the target is
// scanned after every call: its row keys must be those of the files that are then current.
func (m match) rows(target Target, outputs []output) string {
	key := target.key(m.alias)
	sql := m.with + "SELECT " + key
	if len(outputs) > 0 {
		sql += ", " + selectItems(outputs)
	}
	sql += " FROM " + m.table.render() + clause(", ", renderAll(m.others)) + m.where
	if len(m.others) > 0 {
		sql += " QUALIFY row_number() OVER (PARTITION BY " + key + ") = 1"
	}
	return sql
}

func (w *walker) returned(list []*pg.Node, table fromItem) []output {
	w.barred = "RETURNING"
	w.traits = 0
	for _, s := range w.scope.sources {
		for i := range s.columns {
			s.columns[i].gone = s != table.sources[0]
		}
	}
	q := &query{outputs: w.targets(list, nil)}
	w.refuse(w.traits&(hasAggregate|hasWindow|hasSet) != 0, nowhere, "an aggregate, window or set-returning function in RETURNING")
	w.settle(q)
	return q.outputs
}

func (w *walker) returning(sql string, list []*pg.Node, table fromItem) Query {
	if len(list) == 0 {
		return Query{SQL: sql}
	}
	outputs := w.returned(list, table)
	return Query{SQL: sql + " RETURNING " + selectItems(outputs), Columns: resultColumns(outputs)}
}

// targetColumn finds the column that INSERT or SET names.
func (w *walker) targetColumn(named *pg.ResTarget, rel *pg.RangeVar, target Target) int {
	i := slices.IndexFunc(target.Columns, func(c TargetColumn) bool { return c.Name == named.Name })
	if i < 0 {
		w.failf(named.Location, pgerr.UndefinedColumn, "column %q of relation %q does not exist", named.Name, rel.Relname)
	}
	w.refuse(len(named.Indirection) > 0, named.Location, "assigning to an element or a field")
	return i
}

func defaultOf(c TargetColumn) value {
	if c.Default == nil {
		return nullOf(c.Type)
	}
	return derive(duck.Cast(must(c.Default()), c.Type), c.Type)
}

// stored translates a value for a column, which may be DEFAULT.
func (w *walker) stored(clause string, node *pg.Node, c TargetColumn) value {
	if node.GetSetToDefault() != nil {
		return defaultOf(c)
	}
	return w.assign(w.rowwise(clause, node), c.Column)
}

// assignments translates SET to a value for each column, which has no SQL if the column is not set.
func (w *walker) assignments(nodes []*pg.Node, rel *pg.RangeVar, target Target) []value {
	values := make([]value, len(target.Columns))
	for _, node := range nodes {
		set := node.GetResTarget()
		i, expr := w.targetColumn(set, rel, target), set.Val
		if values[i].SQL != "" {
			w.failf(set.Location, pgerr.SyntaxError, "multiple assignments to same column %q", set.Name)
		}
		if multi := expr.GetMultiAssignRef(); multi.GetSource().GetRowExpr() != nil {
			row := multi.Source.GetRowExpr()
			if len(row.Args) != int(multi.Ncolumns) {
				w.failf(set.Location, pgerr.SyntaxError, "number of columns does not match number of values")
			}
			expr = row.Args[multi.Colno-1]
		}
		if c := target.Columns[i]; c.Always && expr.GetSetToDefault() == nil {
			fail(pgerr.New(pgerr.GeneratedAlways, "column %q can only be updated to DEFAULT", c.Name).
				WithDetail("Column %q is an identity column defined as GENERATED ALWAYS.", c.Name))
		}
		values[i] = w.stored("UPDATE", expr, target.Columns[i])
	}
	return values
}

func setClause(values []value, target Target) string {
	var parts []string
	for i, v := range values {
		if v.SQL != "" {
			parts = append(parts, duck.Ident(target.Columns[i].Name)+" = "+v.SQL)
		}
	}
	if target.Mover != "" {
		parts = append(parts, duck.Ident(target.Mover)+" = NULL")
	}
	return " SET " + strings.Join(parts, ", ")
}
