package translate

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// inserted returns the rows that INSERT adds: a value for each of the target's
// columns, and the FROM clause that they read. The value has no SQL for a
// column that is not given.
func (w *walker) inserted(stmt *pg.InsertStmt, target Target) (values []value, from string) {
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
		if stmt.Override <= pg.OverridingKind_OVERRIDING_NOT_SET {
			for i := range q.outputs {
				refuseIdentity(columnAt(i), assigned && allDefault(source.ValuesLists, i))
			}
		}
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
	return values, from
}

// newRow completes the values that are given for a new row.
func newRow(values []value, target Target, override pg.OverridingKind) []output {
	row := make([]output, len(values))
	for i, c := range target.Columns {
		row[i] = output{name: c.Name, value: values[i]}
		if values[i].SQL == "" || c.Identity && override == pg.OverridingKind_OVERRIDING_USER_VALUE {
			row[i].value = defaultOf(c)
		}
	}
	return row
}

func allDefault(rows []*pg.Node, column int) bool {
	return !slices.ContainsFunc(rows, func(row *pg.Node) bool { return row.GetList().Items[column].GetSetToDefault() == nil })
}

func refuseIdentity(c TargetColumn, isDefault bool) {
	if c.Always && !isDefault {
		fail(pgerr.New(pgerr.GeneratedAlways, "cannot insert a non-DEFAULT value into column %q", c.Name).
			WithDetail("Column %q is an identity column defined as GENERATED ALWAYS.", c.Name).
			WithHint("Use OVERRIDING SYSTEM VALUE to override."))
	}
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

// insertedRows returns a query for the rows that INSERT adds, with all of the
// target's columns in order.
func (w *walker) insertedRows(stmt *pg.InsertStmt, target Target) string {
	with := w.with(stmt.WithClause)
	return with + w.newRows(stmt, target)
}

// newRows is insertedRows without the statement's WITH.
func (w *walker) newRows(stmt *pg.InsertStmt, target Target) string {
	values, from := w.inserted(stmt, target)
	return "SELECT " + selectItems(newRow(values, target, stmt.Override)) + from
}

func (w *walker) heapInsert(stmt *pg.InsertStmt, target Target) Query {
	rows := w.insertedRows(stmt, target)
	table, alias := w.target(stmt.Relation, target)
	names := duck.Join(target.Columns, func(c TargetColumn) string { return duck.Ident(c.Name) })
	sql := "INSERT INTO " + table.render() + " (" + names + ") (" + rows + ")"
	if stmt.OnConflictClause != nil {
		w.ctes = nil // they are inside the query for the rows
		sql = w.upsert(stmt, target, table, alias, rows)
	}
	// The engine does not know the table's alias in the RETURNING of an INSERT,
	// and a subquery's columns could capture the bare names.
	w.noSubquery = "the RETURNING list of an INSERT"
	for i, c := range target.Columns {
		table.sources[0].columns[i].sql = duck.Ident(c.Name)
	}
	return w.returning(sql, stmt.ReturningList, table)
}
