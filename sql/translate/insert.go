package translate

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// inserted returns the rows that INSERT adds: a value for each of the target's
// columns, and the FROM clause that they read. The value has no SQL for a
// column that is not given and has no default.
func (w *walker) inserted(stmt *pg.InsertStmt, target Target) (values []value, from string) {
	w.refuse(stmt.Override > pg.OverridingKind_OVERRIDING_NOT_SET, nowhere, "OVERRIDING")
	values = make([]value, len(target.Columns))
	if source := stmt.SelectStmt.GetSelectStmt(); source != nil {
		positions := w.insertColumns(stmt, target)
		columnAt := func(i int) TargetColumn {
			if i >= len(positions) {
				w.failf(nowhere, pgerr.SyntaxError, "INSERT has more expressions than target columns")
			}
			return target.Columns[positions[i]]
		}
		q, assigned := w.insertSource(source, columnAt)
		if len(q.outputs) < len(stmt.Cols) {
			w.failf(nowhere, pgerr.SyntaxError, "INSERT has more target columns than expressions")
		}
		item := w.derived("", q, nil)
		for i, c := range item.sources[0].columns {
			v := derive(c.sql, c.Type)
			if !assigned {
				v = w.assign(v, columnAt(i).Column)
			}
			values[positions[i]] = v
		}
		from = " FROM " + item.render()
	}
	for i, c := range target.Columns {
		if values[i].SQL == "" && c.Default != nil {
			values[i] = defaultOf(c)
		}
	}
	return values, from
}

// insertColumns returns the positions of the columns that INSERT gives values for.
func (w *walker) insertColumns(stmt *pg.InsertStmt, target Target) (positions []int) {
	for _, node := range stmt.Cols {
		named := node.GetResTarget()
		i := w.targetColumn(named, stmt.Relation, target)
		if slices.Contains(positions, i) {
			w.failf(named.Location, pgerr.DuplicateColumn, "column %q specified more than once", named.Name)
		}
		positions = append(positions, i)
	}
	if positions == nil {
		for i := range target.Columns {
			positions = append(positions, i)
		}
	}
	return positions
}

// insertSource translates the query of an INSERT. In plain VALUES, each cell is
// assigned to its column by itself.
func (w *walker) insertSource(stmt *pg.SelectStmt, columnAt func(int) TargetColumn) (q *query, assigned bool) {
	if stmt.ValuesLists == nil || stmt.WithClause != nil || stmt.SortClause != nil || stmt.LimitCount != nil ||
		stmt.LimitOffset != nil || stmt.LockingClause != nil {
		q = w.query(stmt)
		for i := range q.outputs {
			q.outputs[i].value = w.adopt(q.outputs[i].value, columnAt(i).Type)
		}
		return q, false
	}
	rows := w.valueRows(stmt.ValuesLists, func(i int, node *pg.Node) value { return w.stored("VALUES", node, columnAt(i)) })
	q = &query{render: func() string { return valuesSQL(rows) }}
	for i := range rows[0] {
		c := columnAt(i)
		q.outputs = append(q.outputs, output{name: c.Name, value: derive("", c.Type)})
	}
	return q, true
}

func (w *walker) heapInsert(stmt *pg.InsertStmt, target Target) Query {
	with := w.with(stmt.WithClause)
	values, from := w.inserted(stmt, target)
	var names []string
	var given []value
	for i, v := range values {
		if v.SQL != "" {
			names, given = append(names, duck.Ident(target.Columns[i].Name)), append(given, v)
		}
	}
	table, _ := w.target(stmt.Relation, target)
	sql := with + "INSERT INTO " + table.render()
	if len(given) == 0 {
		sql += " DEFAULT VALUES"
	} else {
		sql += " (" + strings.Join(names, ", ") + ") (SELECT " + commas(given) + from + ")"
	}
	if stmt.OnConflictClause != nil {
		sql += w.onConflict(stmt.OnConflictClause, stmt.Relation, target)
	}
	// The engine does not know the table's alias in the RETURNING of an INSERT,
	// and a subquery's columns could capture the bare names.
	w.noSubquery = "the RETURNING list of an INSERT"
	for i, c := range target.Columns {
		table.sources[0].columns[i].sql = duck.Ident(c.Name)
	}
	return w.returning(sql, stmt.ReturningList, table)
}

func (w *walker) onConflict(c *pg.OnConflictClause, rel *pg.RangeVar, target Target) string {
	defer w.ascend(w.descend())
	sql := " ON CONFLICT"
	if c.Infer != nil {
		w.refuse(c.Infer.Conname != "", c.Infer.Location, "ON CONFLICT ON CONSTRAINT")
		w.refuse(c.Infer.WhereClause != nil, c.Infer.Location, "ON CONFLICT with a partial index")
		sql += " (" + duck.Join(c.Infer.IndexElems, func(node *pg.Node) string {
			e := node.GetIndexElem()
			w.refuse(e.Expr != nil || e.Collation != nil || e.Opclass != nil || e.Ordering > pg.SortByDir_SORTBY_DEFAULT ||
				e.NullsOrdering > pg.SortByNulls_SORTBY_NULLS_DEFAULT, c.Infer.Location, "ON CONFLICT with anything but column names")
			w.targetColumn(&pg.ResTarget{Name: e.Name, Location: c.Infer.Location}, rel, target)
			return duck.Ident(e.Name)
		}) + ")"
	}
	if c.Action == pg.OnConflictAction_ONCONFLICT_NOTHING {
		return sql + " DO NOTHING"
	}
	if c.Infer == nil {
		w.failf(c.Location, pgerr.SyntaxError, "ON CONFLICT DO UPDATE requires inference specification or constraint name")
	}
	excluded := newSource("excluded", "excluded", target.columns())
	w.scope = &scope{frame: w.frame, sources: w.beside(w.scope.sources, []*source{excluded})}
	sql += " DO UPDATE" + setClause(w.assignments(c.TargetList, rel, target), target)
	if c.WhereClause != nil {
		sql += " WHERE " + w.boolean(w.rowwise("WHERE", c.WhereClause), "WHERE").SQL
	}
	return sql
}
