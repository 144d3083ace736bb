package translate

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// query is a translated SELECT, VALUES or set operation.
type query struct {
	// outputs that are untyped may be given a type until the query is written.
	outputs []output
	// render writes it. It is called once.
	render func() string
	// transparent says that a test of an output may prune the scan it comes from.
	transparent bool
	size        Size
}

type output struct {
	name string
	value
}

func columnsOf(outputs []output) []pgdata.Column {
	columns := make([]pgdata.Column, len(outputs))
	for i, o := range outputs {
		columns[i] = pgdata.Column{Name: o.name, Type: o.Type}
	}
	return columns
}

// resultColumns is columnsOf, for the walk's caller.
func resultColumns(outputs []output) []pgdata.Column {
	columns := columnsOf(outputs)
	for i := range columns {
		t := &columns[i].Type
		*t = unmarked(*t)
		if t.Declared == pgdata.OIDNumeric && t.Scale < pgdata.NumericScale && outputs[i].Literal == nil {
			t.Length = int32(t.Scale) // so that it looks the same in a table that is made from it
		}
	}
	return columns
}

func selectItems(outputs []output) string {
	if len(outputs) == 0 {
		return "NULL"
	}
	items := engineNames(columnsOf(outputs))
	for i, o := range outputs {
		items[i] = o.SQL + " AS " + items[i]
	}
	return strings.Join(items, ", ")
}

// settle makes text of the outputs that are still untyped.
func (w *walker) settle(q *query) {
	for i := range q.outputs {
		q.outputs[i].value = w.resolve(q.outputs[i].value)
	}
}

// recursion is how a UNION tells a WITH query of its first term.
type recursion struct {
	cte   *cte
	begin func(first *query)
}

func (w *walker) query(stmt *pg.SelectStmt) *query { return w.framed(stmt, nil) }

// framed translates a query in a frame of its own.
func (w *walker) framed(stmt *pg.SelectStmt, r *recursion) *query {
	defer w.ascend(w.descend())
	w.refuse(stmt == nil, nowhere, "this kind of subquery")
	w.refuse(stmt.IntoClause != nil, nowhere, "SELECT INTO at this place")
	w.refuse(len(stmt.LockingClause) > 0 && (stmt.Larg != nil || stmt.ValuesLists != nil), nowhere, "FOR UPDATE or FOR SHARE with VALUES or a set operation")
	w.refuse(stmt.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES, nowhere, "FETCH FIRST WITH TIES")
	w.refuse(stmt.GroupDistinct, nowhere, "GROUP BY DISTINCT")
	f, before := &frame{outer: w.frame, barred: w.barred}, w.traits
	w.frame, w.barred, w.list, w.windows, w.traits = f, "", nil, nil, 0

	with := w.with(stmt.WithClause)
	// The engine finishes the inner one first, so a limit would not stop it.
	w.refuse(f.nestsRecursion && stmt.LimitCount != nil, nowhere, "LIMIT on a recursive query that has another inside it")
	limit := w.limit(stmt)
	var q *query
	switch {
	case stmt.Larg != nil:
		q = w.sorted(w.setOperation(stmt, r), stmt.SortClause, limit)
	case stmt.ValuesLists != nil:
		q = w.sorted(w.values(stmt.ValuesLists), stmt.SortClause, limit)
	default:
		q = w.simpleSelect(stmt, limit)
	}
	if body := q.render; with != "" {
		q.render = func() string { return with + body() }
	}
	if w.traits = before | w.traits&unsure; f.correlated {
		w.traits |= hasColumn
	}
	return q
}

func (w *walker) limit(stmt *pg.SelectStmt) (sql string) {
	count := func(keyword string, node *pg.Node) value {
		v := w.rowwise(keyword, node)
		if !assignable(v.Type, bigint.typ) {
			w.failf(nowhere, pgerr.DatatypeMismatch, "argument of %s must be type bigint, not type %s", keyword, label(v.Type))
		}
		v = w.convert(v, bigint.typ)
		w.frame.limits = true
		sql += " " + keyword + " " + v.SQL
		return v
	}
	if stmt.LimitCount != nil {
		n := count("LIMIT", stmt.LimitCount)
		w.guard(truth("COALESCE("+n.SQL+" > 0, true)", n), &w.frame.guards)
	}
	if stmt.LimitOffset != nil {
		count("OFFSET", stmt.LimitOffset)
	}
	return sql
}

// sorted applies ORDER BY and LIMIT to VALUES or a set operation.
func (w *walker) sorted(q *query, sortClause []*pg.Node, limit string) *query {
	if len(sortClause) == 0 && limit == "" {
		return q
	}
	item := w.derived("", q, nil)
	w.scope = &scope{outer: w.scope, frame: w.frame, sources: item.sources}
	outputs := w.readAll(item.sources[0].columns, w.scope)
	order := orderBy(w.sortKeys(sortClause, func(node *pg.Node) value { return w.key("ORDER BY", node, outputs) }))
	return &query{outputs: outputs, render: func() string {
		return "SELECT " + selectItems(outputs) + " FROM " + item.render() + order + limit
	}}
}

// valueRows translates the rows of VALUES.
func (w *walker) valueRows(lists []*pg.Node, cell func(column int, node *pg.Node) value) [][]value {
	rows := make([][]value, len(lists))
	for i, list := range lists {
		for j, node := range list.GetList().GetItems() {
			rows[i] = append(rows[i], cell(j, node))
		}
		if len(rows[i]) != len(rows[0]) {
			w.failf(nowhere, pgerr.SyntaxError, "VALUES lists must all be the same length")
		}
	}
	return rows
}

func valuesSQL(rows [][]value) string {
	return "VALUES " + duck.Join(rows, func(row []value) string { return "(" + commas(row) + ")" })
}

func (w *walker) values(lists []*pg.Node) *query {
	rows := w.valueRows(lists, func(_ int, node *pg.Node) value { return w.rowwise("VALUES", node) })
	outputs, cells := make([]output, len(rows[0])), make([]value, len(rows))
	for j := range outputs {
		for i, row := range rows {
			cells[i] = row[j]
		}
		outputs[j] = output{name: "column" + strconv.Itoa(j+1), value: derive("", w.unify("VALUES", cells))}
		for i, row := range rows {
			row[j] = cells[i]
		}
	}
	alias := w.generate("values") + columnList(engineNames(columnsOf(outputs)))
	return &query{outputs: outputs, render: func() string { return "SELECT * FROM (" + valuesSQL(rows) + ") AS " + alias }}
}

// project returns a query whose outputs are computed from those of another, or
// that query itself if nothing changes.
func (w *walker) project(q *query, change func(i int, v value) value) *query {
	item := w.derived("", q, nil)
	outputs, changed := slices.Clone(q.outputs), false
	for i, c := range item.sources[0].columns {
		outputs[i].value = change(i, derive(c.sql, c.Type))
		changed = changed || outputs[i].SQL != c.sql
	}
	if !changed {
		return q
	}
	return &query{outputs: outputs, render: func() string { return "SELECT " + selectItems(outputs) + " FROM " + item.render() }}
}

func (w *walker) setOperation(stmt *pg.SelectStmt, r *recursion) *query {
	operator := strings.TrimPrefix(stmt.Op.String(), "SETOP_")
	w.frame.branches = true
	side := func(side *pg.SelectStmt, fenced bool) *query {
		if fenced {
			defer w.fenceOff(operator)()
		}
		return w.query(side)
	}
	l := side(stmt.Larg, stmt.All && stmt.Op != pg.SetOperation_SETOP_UNION)
	if r != nil {
		// The first term fixes the types, so a number needs room to grow.
		l = w.project(l, func(_ int, v value) value {
			if v.Type.Kind == pgdata.Decimal {
				return w.convert(v, roomFor(pgdata.MaxPrecision, max(int(v.Type.Scale), pgdata.NumericScale)))
			}
			return v
		})
		r.begin(l)
	}
	if stmt.Op != pg.SetOperation_SETOP_UNION {
		w.barred = operator
	}
	right := side(stmt.Rarg, stmt.Op == pg.SetOperation_SETOP_EXCEPT || stmt.All && stmt.Op == pg.SetOperation_SETOP_INTERSECT)
	if len(l.outputs) != len(right.outputs) {
		w.failf(nowhere, pgerr.SyntaxError, "each %s query must have the same number of columns", operator)
	}
	outputs := make([]output, len(l.outputs))
	for i := range outputs {
		a, b := &l.outputs[i].value, &right.outputs[i].value
		*a, *b = w.adopt(*a, b.Type), w.adopt(*b, a.Type)
		t := w.unify(operator, []value{*a, *b})
		if r != nil && r.cte.recursive {
			if t.Kind != pgdata.Null && t.Builtin().Kind != a.Type.Builtin().Kind {
				fail(pgerr.New(pgerr.DatatypeMismatch, "recursive query %q column %d has type %s in non-recursive term but type %s overall",
					r.cte.name, i+1, label(a.Type), label(t)).WithHint("Cast the output of the non-recursive term to the correct type."))
			}
			t = a.Type
		}
		outputs[i] = output{name: l.outputs[i].name, value: derive("", t)}
	}
	if r != nil && r.cte.recursive {
		w.refuse(stmt.WithClause != nil || stmt.SortClause != nil || stmt.LimitCount != nil || stmt.LimitOffset != nil,
			nowhere, "WITH, ORDER BY or LIMIT on a recursive query")
	}
	toCommon := func(i int, v value) value { return w.convert(v, outputs[i].Type) }
	l, right = w.project(l, toCommon), w.project(right, toCommon)
	if stmt.All {
		operator += " ALL"
	}
	// A chain of one operator needs no parentheses, which would nest as deep as it is long.
	chained := stmt.Larg.Op == stmt.Op && stmt.Larg.WithClause == nil && len(l.outputs) > 0 && l.outputs[0].SQL == "" && r == nil
	return &query{outputs: outputs, render: func() string {
		first := l.render()
		if !chained {
			first = "(" + first + ")"
		}
		return first + " " + operator + " (" + right.render() + ")"
	}}
}
