package translate

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// This file has the statements that work out all their changes before any is made:
// MERGE, and those whose WITH changes data. So all their parts see one state.

// Action is what a statement does to a row.
type Action uint8

// The actions.
const (
	Inserts Action = iota
	Updates
	Deletes
)

// ActionColumn holds a row's Action. No column of a table may begin as it does.
const ActionColumn = "_dredge_action"

func (a Action) String() string { return strconv.Itoa(int(a)) }

func actionOutput(sql string) output {
	return output{name: ActionColumn, value: derive(sql, integer.typ)}
}

// Part is an INSERT, UPDATE, DELETE or MERGE, as the whole of a statement or in its WITH.
type Part struct {
	// Target has a Scan and a RowKey, even if it is a heap table.
	Target
	// Stage is called once, with a query for the rows that the part changes: RowKey,
	// which is NULL for a new row, ActionColumn, and the target's columns, which a DELETE
	// has only for RETURNING. It returns a table that has those rows.
	Stage func(rows string) (string, error)
	// Among, if set, returns a condition for Scan that holds where a column equals a
	// value of a query.
	Among func(column, query string, of pgdata.Type) (filter.Condition, error)
}

// edits is what the walk knows of such a statement.
type edits struct {
	with  *pg.WithClause
	parts map[*pg.Node]Part
	// staging says that it runs. Each of its WITH queries is then held in a table, since
	// several queries of the engine's may read it.
	staging bool
}

func withOf(stmt *pg.Node) *pg.WithClause {
	switch n := stmt.GetNode().(type) {
	case *pg.Node_SelectStmt:
		return n.SelectStmt.WithClause
	case *pg.Node_InsertStmt:
		return n.InsertStmt.WithClause
	case *pg.Node_UpdateStmt:
		return n.UpdateStmt.WithClause
	case *pg.Node_DeleteStmt:
		return n.DeleteStmt.WithClause
	case *pg.Node_MergeStmt:
		return n.MergeStmt.WithClause
	}
	return nil
}

// Parts returns the parts that change data of a statement that needs Edit, or else nil.
func Parts(stmt *pg.Node) (parts []*pg.Node) {
	for _, node := range withOf(stmt).GetCtes() {
		if query := node.GetCommonTableExpr().Ctequery; query.GetSelectStmt() == nil && query.GetMergeStmt() == nil {
			parts = append(parts, query)
		}
	}
	if stmt.GetMergeStmt() != nil || parts != nil && stmt.GetSelectStmt() == nil {
		parts = append(parts, stmt)
	}
	return parts
}

// Edit translates a statement that has Parts. With staging, it stages the changes of
// each, and the query that it returns must run before any is made. Without, that query
// is good only for being described or explained.
func (w *Walk) Edit(stmt *pg.Node, parts map[*pg.Node]Part, staging bool) (Query, error) {
	return w.run(func(w *walker) Query {
		w.edits = edits{with: withOf(stmt), parts: parts, staging: staging}
		w.frame.barred = editing
		if query := stmt.GetSelectStmt(); query != nil {
			return w.result(w.query(query))
		}
		q := w.part(stmt)
		if q.outputs == nil {
			return Query{SQL: q.render()}
		}
		return w.result(q)
	})
}

const editing = "MERGE, or a statement whose WITH changes data"

// part translates a Part to the query of its RETURNING, which has no outputs if it has none.
func (w *walker) part(stmt *pg.Node) *query {
	defer w.ascend(w.descend())
	p, with := w.edits.parts[stmt], w.with(withOf(stmt))
	var rows string
	var rel *pg.RangeVar
	var returning []*pg.Node
	var others []fromItem
	switch n := stmt.Node.(type) {
	case *pg.Node_InsertStmt:
		rel, returning = n.InsertStmt.Relation, n.InsertStmt.ReturningList
		rows = w.insertions(n.InsertStmt, p.Target)
	case *pg.Node_UpdateStmt:
		s := n.UpdateStmt
		m := w.match(nil, s.Relation, p.Target, s.FromClause, s.WhereClause)
		rel, returning, others = s.Relation, s.ReturningList, m.others
		rows = m.rows(p.Target, append(w.updated(m, s, p.Target), actionOutput(Updates.String())))
	case *pg.Node_DeleteStmt:
		s := n.DeleteStmt
		m := w.match(nil, s.Relation, p.Target, s.UsingClause, s.WhereClause)
		rel, returning, others = s.Relation, s.ReturningList, m.others
		rows = m.rows(p.Target, append(w.deleted(m, s), actionOutput(Deletes.String())))
	case *pg.Node_MergeStmt:
		rows = w.merge(n.MergeStmt, p)
	}
	table := "(" + rows + ")"
	if w.edits.staging {
		table = w.plan.finally(func() string { return must(p.Stage(w.plan.fill(with + rows))) })
	}
	if returning == nil {
		return &query{render: func() string { return with + "SELECT * FROM " + table }}
	}
	item, _ := w.target(rel, Target{Columns: p.Columns, Table: table})
	for _, other := range others {
		w.scope.sources = slices.Concat(w.scope.sources, other.sources)
	}
	outputs := w.returned(returning, item)
	return &query{outputs: outputs, render: func() string { return with + "SELECT " + selectItems(outputs) + " FROM " + item.render() }}
}

// staged returns a table with a query's rows, which is made when it is first read.
func (w *walker) staged(query string) string {
	return w.plan.later(func() string { return must(w.Env.Stage(w.plan.fill(query))) })
}

// insertions returns the rows of an INSERT as Part.Stage takes them.
func (w *walker) insertions(stmt *pg.InsertStmt, target Target) string {
	rows := w.newRows(stmt, target)
	added := func(rows string) string {
		key := duck.Join(target.RowKey, func(name string) string { return "NULL::BIGINT AS " + duck.Ident(name) })
		return "SELECT " + key + ", " + selectItems([]output{actionOutput(Inserts.String())}) + ", * FROM (" + rows + ")"
	}
	if stmt.OnConflictClause == nil {
		return added(rows)
	}
	w.refuse(target.Table == "", stmt.OnConflictClause.Location, "ON CONFLICT on a lake table")
	table, alias := w.target(stmt.Relation, target)
	c := w.onConflict(stmt, target, table, alias, rows)
	if c.set == nil {
		return added(c.rows)
	}
	isNew := alias + "." + duck.Ident(target.RowKey[0]) + " IS NULL"
	either := func(inserted, updated string) string {
		return "CASE WHEN " + isNew + " THEN " + inserted + " ELSE " + updated + " END"
	}
	outputs := overwritten(w.readAll(table.sources[0].columns, w.scope), c.set)
	for i, o := range outputs {
		outputs[i].SQL = either(c.proposed+"."+duck.Ident(o.name), o.SQL)
	}
	outputs = append(outputs, actionOutput(either(Inserts.String(), Updates.String())))
	return "SELECT " + target.key(alias) + ", " + selectItems(outputs) + " FROM (" + c.rows + ") AS " + c.proposed +
		" LEFT JOIN " + table.render() + " ON " + c.on + " WHERE " + either("true", "true"+c.when) + " ORDER BY " + c.place
}

// definePart translates a WITH query that changes data.
func (w *walker) definePart(c *cte, def *pg.CommonTableExpr) *query {
	w.refuse(def.Ctequery.GetMergeStmt() != nil, def.Location, "MERGE in a WITH query")
	if _, ok := w.edits.parts[def.Ctequery]; !ok {
		fail(w.at(def.Location, pgerr.Unsupported("a data-modifying statement in WITH at this place").
			WithHint("Its WITH must be at the top level of a SELECT, INSERT, UPDATE, DELETE, MERGE or CREATE TABLE AS.")))
	}
	// It runs whether or not anything reads it, so it is inside no other frame.
	c.frame.isCTE, c.frame.outer, c.frame.barred = false, nil, editing
	q := w.part(def.Ctequery)
	c.silent = q.outputs == nil
	return q
}
