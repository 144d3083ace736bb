package translate

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// This file has what is done with a row as a whole.

// presence is a column that a FROM item gets if its whole row is read. It is NULL
// only where an outer join found no row.
const presence = `"present#"`

func withPresence(item fromItem) fromItem {
	s, render := item.sources[0], item.render
	item.render = func() string {
		if !s.witnessed {
			return render()
		}
		return "(SELECT *, true AS " + presence + " FROM " + render() + ") AS " + s.alias
	}
	return item
}

// wholeRow returns what the name of a source stands for in an expression.
func (w *walker) wholeRow(s *source, in *scope) value {
	if s.scalar {
		return w.read(&s.columns[0], in)
	}
	row := record(w.readAll(s.columns, in))
	if slices.ContainsFunc(s.columns, func(c column) bool { return !c.nullable }) || len(s.columns) == 0 {
		return row
	}
	w.refuse(s.alias == "", nowhere, "the whole row of a join that an outer join may leave out")
	s.witnessed = true
	row.SQL = "CASE WHEN " + s.alias + "." + presence + " THEN " + row.SQL + " END"
	return row
}

// eachField joins what f makes of each field of a record.
func (w *walker) eachField(row value, separator string, f func(field value) string) string {
	parts := make([]string, len(row.Type.Fields))
	for i, field := range row.Type.Fields {
		parts[i] = f(w.field(row, field.Name))
	}
	return "(" + strings.Join(parts, separator) + ")"
}

// rowIsNull is IS NULL or IS NOT NULL of a record, which asks it of every field.
func (w *walker) rowIsNull(row value, null bool) value {
	return truth(share([]value{row}, func(args []value) string {
		return w.eachField(args[0], " AND ", func(field value) string { return isNull(field, null).SQL })
	}), row)
}

// rowText writes a record as PostgreSQL does: (1,"a b",).
func (w *walker) rowText(row value) string {
	const quoted = `CASE WHEN $1 IS NULL THEN '' WHEN regexp_matches($1, '^$|[\s,()"\\]') ` +
		`THEN '"' || regexp_replace($1, '["\\]', '\0\0', 'g') || '"' ELSE $1 END`
	return share([]value{row}, func(args []value) string {
		fields := w.eachField(args[0], " || ',' || ", func(field value) string { return expand(quoted, w.output(field)) })
		return "CASE WHEN " + args[0].SQL + " IS NOT NULL THEN '(' || " + fields + " || ')' END"
	})
}

// comparedRows returns a query that compares a row with each of a subquery's.
func (w *walker) comparedRows(operator string, subject []value, q *query, location int32) string {
	w.checkWidth(len(subject), q, location)
	item := w.derived("", q, nil)
	others := make([]value, len(subject))
	for i, c := range item.sources[0].columns {
		others[i] = derive(c.sql, c.Type)
		others[i].traits = hasColumn
	}
	return "SELECT " + w.compareRows(operator, subject, others, location).SQL + ` AS "holds#" FROM ` + item.render()
}

func (w *walker) checkWidth(width int, q *query, location int32) {
	switch {
	case width < len(q.outputs):
		w.failf(location, pgerr.SyntaxError, "subquery has too many columns")
	case width > len(q.outputs):
		w.failf(location, pgerr.SyntaxError, "subquery has too few columns")
	}
}

// rowAgainstQuery translates (a, b) = (SELECT …).
func (w *walker) rowAgainstQuery(operator string, e *pg.A_Expr) value {
	subject := w.operands(e.Lexpr)
	w.barred = "a row comparison"
	return truth("(" + w.comparedRows(operator, subject, w.subquery(e.Rexpr.GetSubLink()), e.Location) + ")")
}

// rowBetween translates BETWEEN as the comparisons of rows that it stands for.
func (w *walker) rowBetween(e *pg.A_Expr) value {
	subject, bounds := w.operands(e.Lexpr), e.Rexpr.GetList().GetItems()
	low, high := w.operands(bounds[0]), w.operands(bounds[1])
	if len(low) != len(subject) || len(high) != len(subject) {
		w.failf(e.Location, pgerr.SyntaxError, "unequal number of entries in row expressions")
	}
	all := slices.Concat(subject, low, high)
	for i, v := range subject {
		all[i], all[len(subject)+i] = w.comparable(">=", v, low[i], e.Location)
		all[i], all[2*len(subject)+i] = w.comparable("<=", all[i], high[i], e.Location)
	}
	return truth(share(all, func(all []value) string {
		rows := slices.Collect(slices.Chunk(all, len(subject)))
		within := func(low, high []value) value {
			return and(w.compareRows(">=", rows[0], low, e.Location), w.compareRows("<=", rows[0], high, e.Location))
		}
		if e.Kind == pg.A_Expr_Kind_AEXPR_BETWEEN_SYM || e.Kind == pg.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM {
			return or(within(rows[1], rows[2]), within(rows[2], rows[1])).SQL
		}
		return within(rows[1], rows[2]).SQL
	}), all...)
}

// columnOfQuery translates the part of SET (a, b) = (SELECT …) for one column.
func (w *walker) columnOfQuery(multi *pg.MultiAssignRef) value {
	defer w.ascend(w.descend())
	link := multi.Source.GetSubLink()
	w.refuse(link.GetSubLinkType() != pg.SubLinkType_EXPR_SUBLINK, nowhere, "assigning several columns from anything but a row or a subquery")
	w.barred = "UPDATE"
	q := w.subquery(link)
	if len(q.outputs) != int(multi.Ncolumns) {
		w.failf(link.Location, pgerr.SyntaxError, "number of columns does not match number of values")
	}
	w.refuse(w.traits&hasVolatile != 0, link.Location, "assigning several columns from a subquery that calls a volatile function")
	item := w.derived("", q, nil)
	c := item.sources[0].columns[multi.Colno-1]
	v := derive("(SELECT "+c.sql+" FROM "+item.render()+")", c.Type)
	v.traits = w.traits
	return v
}

// A matrix is an array of arrays that a statement makes, and so has the dimensions that
// PostgreSQL would give it. A list of lists from a file has only one.
func isMatrix(t pgdata.Type) bool { return t.Kind == pgdata.List && t.Declared == recordMark }

func flattened(v value) value {
	for isMatrix(v.Type) {
		v = derive("flatten("+v.SQL+")", v.Type.Elem(), v)
	}
	return v
}

// matrixArguments prepares a call whose first argument is a matrix.
func (w *walker) matrixArguments(name string, args []value) {
	switch name {
	case "unnest", "cardinality", "array_to_string":
		args[0] = flattened(args[0])
	case "array_length", "array_lower", "array_upper", "generate_subscripts", "array_ndims":
		first := len(args) == 2 && args[1].Literal != nil && *args[1].Literal == "1"
		w.refuse(!first, nowhere, name+" beyond the first dimension of an array")
	}
}
