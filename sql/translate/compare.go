package translate

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

const (
	distinct    = "IS DISTINCT FROM"
	notDistinct = "IS NOT DISTINCT FROM"
)

func isComparison(operator string) bool {
	switch operator {
	case "=", "<>", "<", "<=", ">", ">=":
		return true
	}
	return false
}

func (w *walker) operatorName(nodes []*pg.Node, location int32) string {
	name := nameOf(nodes)
	if !name.system() {
		w.failf(location, pgerr.UndefinedFunction, "operator does not exist: %s", name.dotted())
	}
	return name.Name
}

func (w *walker) operation(e *pg.A_Expr) value {
	name := w.operatorName(e.Name, e.Location)
	switch e.Kind {
	case pg.A_Expr_Kind_AEXPR_OP:
		if e.Lexpr == nil {
			return w.prefix(name, w.expr(e.Rexpr), e.Location)
		}
		if isComparison(name) && e.Lexpr.GetRowExpr() != nil && e.Rexpr.GetSubLink().GetSubLinkType() == pg.SubLinkType_EXPR_SUBLINK {
			return w.rowAgainstQuery(name, e)
		}
		if isComparison(name) {
			return w.compareRows(name, w.operands(e.Lexpr), w.operands(e.Rexpr), e.Location)
		}
		return w.operator(name, w.expr(e.Lexpr), w.expr(e.Rexpr), e.Location)
	case pg.A_Expr_Kind_AEXPR_DISTINCT:
		return w.compareRows(distinct, w.operands(e.Lexpr), w.operands(e.Rexpr), e.Location)
	case pg.A_Expr_Kind_AEXPR_NOT_DISTINCT:
		return w.compareRows(notDistinct, w.operands(e.Lexpr), w.operands(e.Rexpr), e.Location)
	case pg.A_Expr_Kind_AEXPR_OP_ANY, pg.A_Expr_Kind_AEXPR_OP_ALL:
		return w.quantified(name, e.Kind == pg.A_Expr_Kind_AEXPR_OP_ALL, w.expr(e.Lexpr), w.expr(e.Rexpr), e.Location)
	case pg.A_Expr_Kind_AEXPR_NULLIF:
		l, r := w.comparable("=", w.expr(e.Lexpr), w.expr(e.Rexpr), e.Location)
		return derive(expand("CASE WHEN $1 = $2 THEN NULL ELSE $1 END", l, r), l.Type)
	case pg.A_Expr_Kind_AEXPR_IN:
		v := w.inList(e)
		if name == "<>" {
			return not(v)
		}
		return v
	case pg.A_Expr_Kind_AEXPR_LIKE, pg.A_Expr_Kind_AEXPR_ILIKE:
		return w.likeExpr(name, e)
	case pg.A_Expr_Kind_AEXPR_SIMILAR:
		return w.operator(name, w.expr(e.Lexpr), w.expr(e.Rexpr), e.Location)
	case pg.A_Expr_Kind_AEXPR_BETWEEN, pg.A_Expr_Kind_AEXPR_BETWEEN_SYM:
		return w.between(e)
	case pg.A_Expr_Kind_AEXPR_NOT_BETWEEN, pg.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM:
		return not(w.between(e))
	}
	fail(pgerr.Unsupported("the construct %s", e.Kind))
	return value{}
}

// operands returns the members of a row constructor, or else the one expression.
func (w *walker) operands(node *pg.Node) []value {
	if row := node.GetRowExpr(); len(row.GetArgs()) > 0 {
		defer w.ascend(w.descend())
		w.barred = "a row comparison"
		var members []value
		for _, field := range w.members(row) {
			members = append(members, field.value)
		}
		return members
	}
	return []value{w.expr(node)}
}

// comparable types two operands from each other, and checks that they can be compared.
func (w *walker) comparable(operator string, l, r value, location int32) (value, value) {
	if l.untyped && r.untyped {
		l = w.resolve(l)
	}
	l, r = w.regsAsOIDs(w.adopt(l, r.Type), w.adopt(r, l.Type))
	if l.known() && r.known() {
		if _, ok := common(l.Type, r.Type); !ok {
			w.noOperator(operator, l, r, location)
		}
	}
	return w.against(l, r.Type), w.against(r, l.Type)
}

// against converts a value that the engine would not compare with those of a type as PostgreSQL does.
func (w *walker) against(v value, t pgdata.Type) value {
	switch {
	case t.Kind == pgdata.Float32 && familyOf(v.Type) == numbers && !v.Type.Kind.Float():
		return w.convert(v, float8.typ)
	case isJSONB(t) && v.Type.Kind == pgdata.JSON && !w.storing:
		return w.convert(v, t)
	case t.Kind == pgdata.TimestampTZ && v.Type.Kind >= pgdata.TimestampS && v.Type.Kind <= pgdata.TimestampNS:
		return w.convert(v, timestamp.typ)
	}
	return v
}

func (w *walker) compare(operator string, l, r value, location int32) value {
	l, r = w.comparable(operator, l, r, location)
	l, r = w.ordered(l), w.ordered(r)
	v := truth(infix(operator, l, r), l, r)
	if isOrder(operator) && hasEnum(l.Type) { // whose bounds are those of its labels, and so prune nothing
		return truth(infix(operator, w.ranked(l), w.ranked(r)), l, r)
	}
	var op, mirrored filter.Op
	switch operator {
	case "=":
		op, mirrored = filter.Equal, filter.Equal
		v.equated = []value{l, r}
		if l.column != nil && r.column != nil && l.Type.Equal(r.Type) {
			v.equates = [2]*origin{l.column.origin, r.column.origin}
		}
	case "<":
		op, mirrored = filter.Less, filter.Greater
	case "<=":
		op, mirrored = filter.LessOrEqual, filter.GreaterOrEqual
	case ">":
		op, mirrored = filter.Greater, filter.Less
	case ">=":
		op, mirrored = filter.GreaterOrEqual, filter.LessOrEqual
	default:
		return v
	}
	if v.test = testOf(l, op, r); v.test == nil {
		v.test = testOf(r, mirrored, l)
	}
	return v
}

func (w *walker) compareRows(operator string, l, r []value, location int32) value {
	if len(l) != len(r) {
		w.failf(location, pgerr.SyntaxError, "unequal number of entries in row expressions")
	}
	if len(l) == 1 {
		return w.compare(operator, l[0], r[0], location)
	}
	if len(l) > maxDepth {
		fail(tooDeep())
	}
	terms := make([]value, len(l))
	for i := range l {
		l[i], r[i] = w.comparable(operator, l[i], r[i], location)
		terms[i] = w.compare(operator, l[i], r[i], location)
	}
	switch operator {
	case "=", notDistinct:
		return and(terms...)
	case "<>", distinct:
		return or(terms...)
	}
	// The first pair that is not equal decides, and a NULL in it makes the result NULL.
	all := w.allRanked(slices.Concat(l, r))
	return truth(share(all, func(all []value) string {
		var sql strings.Builder
		l, r := all[:len(l)], all[len(l):]
		last := len(l) - 1
		for i := range last {
			sql.WriteString(" WHEN " + infix("=", l[i], r[i]) + " IS NOT TRUE THEN " + infix(operator, l[i], r[i]))
		}
		return "CASE" + sql.String() + " ELSE " + infix(operator, l[last], r[last]) + " END"
	}), all...)
}

func (w *walker) inList(e *pg.A_Expr) value {
	subject, items := w.operands(e.Lexpr), e.Rexpr.GetList().GetItems()
	if len(subject) == 1 {
		values := w.exprs(items)
		for i, v := range values {
			// A list of constants first takes the type that it has in common with the subject.
			if len(values) > 1 && subject[0].Type.Kind == pgdata.Float32 && (v.Type.Kind == pgdata.Decimal || v.Type.Kind.Integer()) && v.traits&hasColumn == 0 {
				values[i] = w.convert(v, float4.typ)
			}
		}
		return w.in(subject[0], values, e.Location)
	}
	for _, v := range subject {
		w.refuse(v.traits&^hasColumn != 0 || len(v.SQL) > maxRepeated, e.Location, "IN with a row of such complex expressions")
	}
	terms := make([]value, len(items))
	for i, item := range items {
		terms[i] = w.compareRows("=", slices.Clone(subject), w.operands(item), e.Location)
	}
	return or(terms...)
}

func (w *walker) in(subject value, items []value, location int32) value {
	// The engine looks a longer list of constants up in a table.
	const mostCompared = 5
	if slices.ContainsFunc(items, func(item value) bool { return item.traits != 0 }) {
		w.copies(subject, len(items))
	} else {
		w.copies(subject, min(len(items), mostCompared))
	}
	if subject.untyped {
		t, _ := w.commonOf("IN", items)
		subject = w.adopt(subject, t)
	}
	for i := range items {
		subject, items[i] = w.comparable("=", subject, items[i], location)
	}
	subject = w.ordered(subject)
	for i := range items {
		items[i] = w.ordered(items[i])
	}
	v := truth("("+subject.SQL+" IN ("+commas(items)+"))", items...)
	v.traits |= subject.traits
	v.test = testOf(subject, filter.Equal, items...)
	return v
}

func (w *walker) between(e *pg.A_Expr) value {
	if len(e.Lexpr.GetRowExpr().GetArgs()) > 1 && !slices.ContainsFunc(e.Rexpr.GetList().GetItems(), func(n *pg.Node) bool { return n.GetRowExpr() == nil }) {
		return w.rowBetween(e)
	}
	subject, bounds := w.expr(e.Lexpr), w.exprs(e.Rexpr.GetList().GetItems())
	subject = w.adopt(w.adopt(subject, bounds[0].Type), bounds[1].Type)
	subject, low := w.comparable(">=", subject, bounds[0], e.Location)
	subject, high := w.comparable("<=", subject, bounds[1], e.Location)
	subject, low, high = w.ranked(subject), w.ranked(low), w.ranked(high)
	subject, low, high = w.ordered(subject), w.ordered(low), w.ordered(high)
	if e.Kind == pg.A_Expr_Kind_AEXPR_BETWEEN_SYM || e.Kind == pg.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM {
		return truth(expand("($1 BETWEEN $2 AND $3 OR $1 BETWEEN $3 AND $2)", subject, low, high))
	}
	v := truth(expand("($1 BETWEEN $2 AND $3)", subject, low, high))
	v.test = allOf([]value{
		{test: testOf(subject, filter.GreaterOrEqual, low)},
		{test: testOf(subject, filter.LessOrEqual, high)},
	})
	return v
}

// quantified translates "subject operator ANY (array)", or ALL.
func (w *walker) quantified(operator string, all bool, subject, array value, location int32) value {
	array = flattened(vectorAsArray(array))
	subject = w.likeReg(subject, elementType(array.Type))
	if array.untyped {
		subject = w.resolve(subject)
		elem := subject.Type
		if !subject.known() {
			elem = pgdata.Text.Type()
		}
		array = w.adopt(array, pgdata.ListOf(elem))
	}
	if array.known() && array.Type.Kind != pgdata.List {
		w.failf(location, pgerr.WrongObjectType, "op ANY/ALL (array) requires array on right side")
	}
	subject = w.adopt(subject, elementType(array.Type))
	if len(array.items) > 0 && subject.known() {
		switch {
		case operator == "=" && !all:
			return w.in(subject, array.items, location)
		case operator == "<>" && all:
			return not(w.in(subject, array.items, location))
		}
	}
	outcomes := derive(share([]value{subject, array}, func(args []value) string {
		return mapList(args[1], func(element value) value {
			return w.boolean(w.operator(operator, args[0], element, location), "ANY or ALL")
		}).SQL
	}), pgdata.ListOf(pgdata.Bool.Type()), subject, array)
	if all {
		return truth(expand("CASE WHEN list_contains($1, false) THEN false WHEN list_count($1) = len($1) THEN true END", outcomes))
	}
	return truth(expand("CASE WHEN list_contains($1, true) THEN true WHEN list_count($1) = len($1) THEN false END", outcomes))
}

func isNull(v value, null bool) value {
	op, sql := filter.IsNotNull, " IS NOT NULL)"
	if null {
		op, sql = filter.IsNull, " IS NULL)"
	}
	result := truth("("+v.SQL+sql, v)
	result.test = testOf(v, op)
	return result
}
