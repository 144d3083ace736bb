package translate

import (
	"cmp"
	"math/big"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// expr translates an expression.
func (w *walker) expr(node *pg.Node) value {
	defer w.ascend(w.descend())
	list, before := w.list, w.traits
	early := list != nil && list.stage != nil && !w.survey.counted[node]
	if early {
		w.list = nil
	}
	if construct := conditional(node); construct != "" {
		w.barred = construct
	}
	w.traits = 0
	terms := w.size.terms
	v := w.dispatch(node)
	w.size.terms++
	v.terms = w.size.terms - terms
	checkType(v.Type)
	if node.GetColumnRef() == nil && node.GetSubLink() == nil && len(node.GetTypeCast().GetTypeName().GetTypmods()) == 0 {
		v.Type = computed(v.Type)
	}
	v.traits |= w.traits
	w.traits = before | v.traits
	if v.traits&hasCount != 0 {
		w.survey.counted[node] = true
	}
	if early {
		return list.stage.keep(v)
	}
	return v
}

// conditional names a node unless it is sure to evaluate each of its operands once.
func conditional(node *pg.Node) string {
	switch n := node.GetNode().(type) {
	case *pg.Node_FuncCall, *pg.Node_TypeCast, *pg.Node_AArrayExpr, *pg.Node_SubLink, *pg.Node_NullTest:
		return ""
	case *pg.Node_AExpr:
		if n.AExpr.Kind == pg.A_Expr_Kind_AEXPR_OP {
			return ""
		}
	case *pg.Node_CaseExpr:
		return "CASE"
	case *pg.Node_CoalesceExpr:
		return "COALESCE"
	case *pg.Node_BoolExpr:
		return "AND, OR or NOT"
	}
	return "this expression"
}

// within translates an expression of a clause in which no routine may be called directly.
func (w *walker) within(clause string, node *pg.Node) value {
	defer w.ascend(w.descend())
	w.list, w.barred = nil, clause
	return w.expr(node)
}

// rowwise is within, for a clause that sees one row at a time.
func (w *walker) rowwise(clause string, node *pg.Node) value {
	v := w.within(clause, node)
	switch {
	case v.traits&hasAggregate != 0:
		w.failf(nowhere, pgerr.GroupingError, "aggregate functions are not allowed in %s", clause)
	case v.traits&hasWindow != 0:
		w.failf(nowhere, pgerr.WindowingError, "window functions are not allowed in %s", clause)
	case v.traits&hasSet != 0:
		w.failf(nowhere, pgerr.FeatureNotSupported, "set-returning functions are not allowed in %s", clause)
	}
	return v
}

func (w *walker) exprs(nodes []*pg.Node) []value {
	values := make([]value, len(nodes))
	for i, node := range nodes {
		values[i] = w.expr(node)
	}
	return values
}

func (w *walker) dispatch(node *pg.Node) value {
	switch n := node.GetNode().(type) {
	case *pg.Node_AConst:
		return w.literal(n.AConst)
	case *pg.Node_ParamRef:
		return w.param(n.ParamRef)
	case *pg.Node_ColumnRef:
		return w.columnRef(n.ColumnRef)
	case *pg.Node_TypeCast:
		return w.typeCast(n.TypeCast)
	case *pg.Node_AExpr:
		return w.operation(n.AExpr)
	case *pg.Node_BoolExpr:
		return w.logic(n.BoolExpr)
	case *pg.Node_NullTest:
		return w.nullTest(n.NullTest)
	case *pg.Node_BooleanTest:
		return w.booleanTest(n.BooleanTest)
	case *pg.Node_FuncCall:
		return w.call(n.FuncCall)
	case *pg.Node_SqlvalueFunction:
		return w.valueFunction(n.SqlvalueFunction)
	case *pg.Node_SubLink:
		return w.subLink(n.SubLink)
	case *pg.Node_CaseExpr:
		return w.caseExpr(n.CaseExpr)
	case *pg.Node_CoalesceExpr:
		return w.oneOf("COALESCE", n.CoalesceExpr.Args)
	case *pg.Node_MinMaxExpr:
		if n.MinMaxExpr.Op == pg.MinMaxOp_IS_GREATEST {
			return w.oneOf("GREATEST", n.MinMaxExpr.Args)
		}
		return w.oneOf("LEAST", n.MinMaxExpr.Args)
	case *pg.Node_AArrayExpr:
		return w.array(w.exprs(n.AArrayExpr.Elements), n.AArrayExpr.Location)
	case *pg.Node_RowExpr:
		return w.row(n.RowExpr)
	case *pg.Node_AIndirection:
		return w.indirection(w.expr(n.AIndirection.Arg), n.AIndirection.Indirection)
	case *pg.Node_CollateClause:
		return w.collate(n.CollateClause)
	case *pg.Node_GroupingFunc:
		w.traits |= hasAggregate
		w.list = nil
		return derive(expand("CAST(GROUPING($*) AS INTEGER)", w.exprs(n.GroupingFunc.Args)...), pgdata.Int32.Type())
	case *pg.Node_MultiAssignRef:
		return w.columnOfQuery(n.MultiAssignRef)
	case *pg.Node_SetToDefault:
		w.failf(n.SetToDefault.Location, pgerr.SyntaxError, "DEFAULT is not allowed in this context")
	}
	fail(unsupportedNode(node))
	return value{}
}

func unsupportedNode(node *pg.Node) error {
	message := node.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().Get(0)); field != nil {
		return pgerr.Unsupported("%s", constructName(string(field.Message().Name())))
	}
	return pgerr.New(pgerr.SyntaxError, "an expression is missing")
}

// constructName gives SQL's words for a node of the parser's.
func constructName(node string) string {
	switch {
	case strings.HasPrefix(node, "Xml") || node == "RangeTableFunc":
		return "XML"
	case strings.HasPrefix(node, "Json"):
		return "the SQL/JSON syntax of PostgreSQL 16 and later"
	}
	return cmp.Or(map[string]string{"CurrentOfExpr": "WHERE CURRENT OF", "NamedArgExpr": "a named argument here", "MergeSupportFunc": "merge_action()"}[node], "this kind of expression")
}

func (w *walker) literal(c *pg.A_Const) value {
	switch v := c.Val.(type) {
	case *pg.A_Const_Ival:
		text := strconv.Itoa(int(v.Ival.Ival))
		if v.Ival.Ival >= 0 {
			return value{Expr: Expr{SQL: text, Type: pgdata.Int32.Type(), Literal: &text}}
		}
		return w.constant(text, pgdata.Int32.Type())
	case *pg.A_Const_Fval:
		return w.number(strings.ReplaceAll(v.Fval.Fval, "_", ""))
	case *pg.A_Const_Boolval:
		return w.constant(strconv.FormatBool(v.Boolval.Boolval), pgdata.Bool.Type())
	case *pg.A_Const_Sval:
		return value{Expr: Expr{SQL: duck.Quote(v.Sval.Sval), Literal: &v.Sval.Sval}, untyped: true, location: c.Location}
	}
	w.refuse(!c.Isnull, c.Location, "a bit string")
	return value{Expr: Expr{SQL: "NULL"}, untyped: true, location: c.Location}
}

// number reads a numeric constant that the grammar did not take for an integer.
func (w *walker) number(text string) value {
	if strings.ContainsAny(text, "xXoObB") && len(text) <= maxNumberText {
		if n, ok := new(big.Int).SetString(text, 0); ok {
			text = n.String()
		}
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		if n == int64(int32(n)) {
			return w.constant(text, pgdata.Int32.Type())
		}
		return w.constant(text, pgdata.Int64.Type())
	}
	whole, fraction := countDigits(text)
	if whole > pgdata.MaxPrecision || fraction >= pgdata.MaxPrecision && (strings.ContainsAny(text, "eE") || strings.Contains(text, "."+strings.Repeat("0", pgdata.NumericScale)) && whole == 0) {
		return w.constant(text, pgdata.Float64.Type())
	}
	return w.constant(text, pgdata.Numeric())
}

func (w *walker) typeCast(c *pg.TypeCast) value {
	if v, ok := w.limitedInterval(c); ok {
		return v
	}
	t, err := typeIn(w.env, c.TypeName)
	if err != nil {
		fail(w.at(c.TypeName.Location, err))
	}
	if array := c.Arg.GetAArrayExpr(); array != nil && t.Kind == pgdata.List {
		return w.typedArray(array, t)
	}
	return w.cast(w.expr(c.Arg), t, c.Location)
}

// typedArray translates ARRAY[…]::t, in which the cast types each element.
func (w *walker) typedArray(array *pg.A_ArrayExpr, t pgdata.Type) value {
	if len(array.Elements) == 0 {
		return derive(duck.Cast("[]", t), t)
	}
	elements := w.exprs(array.Elements)
	for i, e := range elements {
		to := t.Elem()
		if e.Type.Kind == pgdata.List {
			to = t
		}
		elements[i] = w.cast(e, to, array.Location)
	}
	return w.array(elements, array.Location)
}

func (w *walker) array(elements []value, location int32) value {
	if len(elements) == 0 {
		fail(w.at(location, pgerr.New(pgerr.IndeterminateDatatype, "cannot determine type of empty array").
			WithHint("Explicitly cast to the desired type, for example ARRAY[]::integer[].")))
	}
	t := w.unify("ARRAY", elements)
	v := derive("list_value("+commas(elements)+")", listOf(t), elements...)
	v.items = elements
	return v
}

func (w *walker) logic(e *pg.BoolExpr) value {
	operator := strings.TrimSuffix(e.Boolop.String(), "_EXPR")
	args := w.exprs(e.Args)
	for i, a := range args {
		args[i] = w.boolean(a, operator)
	}
	switch e.Boolop {
	case pg.BoolExprType_AND_EXPR:
		return and(args...)
	case pg.BoolExprType_OR_EXPR:
		return or(args...)
	}
	return not(args[0])
}

func truth(sql string, from ...value) value { return derive(sql, pgdata.Bool.Type(), from...) }

func not(v value) value { return truth("(NOT "+v.SQL+")", v) }

// maxOpenTerms is the most terms of an AND or OR that the engine's planner is shown.
// Its time and memory grow with their square: 3,000 took 18 s and 4.7 GB.
const maxOpenTerms = 256

// opaque returns a condition in a form that the planner does not look into.
func opaque(condition string) string { return "([" + condition + "][1])" }

func and(terms ...value) value {
	open := terms
	if len(terms) > maxOpenTerms {
		var hidden []value
		open = slices.Clone(terms[:maxOpenTerms])
		for _, term := range terms[maxOpenTerms:] {
			if term.equates[0] != nil && term.equates[1] != nil { // it may be what joins two tables
				open = append(open, term)
			} else {
				hidden = append(hidden, term)
			}
		}
		if hidden != nil {
			open = append(open, truth(opaque(infix("AND", hidden...))))
		}
	}
	v := truth(infix("AND", open...), terms...)
	v.conjuncts, v.test = terms, allOf(terms)
	return v
}

func or(terms ...value) value {
	sql := infix("OR", terms...)
	if len(terms) > maxOpenTerms {
		sql = opaque(sql)
	}
	v := truth(sql, terms...)
	v.test = anyOf(terms)
	return v
}

func (w *walker) nullTest(t *pg.NullTest) value {
	operands := []*pg.Node{t.Arg}
	if row := t.Arg.GetRowExpr(); len(row.GetArgs()) > 0 {
		operands = row.Args
	}
	terms := w.exprs(operands)
	for i, v := range terms {
		null := t.Nulltesttype == pg.NullTestType_IS_NULL
		terms[i] = isNull(v, null)
		if v.Type.Kind == pgdata.Struct && isRecord(v.Type) && len(v.Type.Fields) > 0 && t.Arg.GetRowExpr() == nil {
			terms[i] = w.rowIsNull(v, null)
		}
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return and(terms...)
}

func (w *walker) booleanTest(t *pg.BooleanTest) value {
	test := strings.ReplaceAll(t.Booltesttype.String(), "_", " ")
	v := w.boolean(w.expr(t.Arg), test)
	return truth("("+v.SQL+" "+strings.Replace(test, "UNKNOWN", "NULL", 1)+")", v)
}

func (w *walker) caseExpr(c *pg.CaseExpr) value {
	var subject value
	sql := []string{"CASE"}
	if c.Arg != nil {
		subject = w.resolve(w.expr(c.Arg))
		w.copies(subject, len(c.Args))
		sql = append(sql, subject.SQL)
	}
	var tests, results []value
	for _, arg := range c.Args {
		when := arg.GetCaseWhen()
		test := w.expr(when.Expr)
		if c.Arg != nil {
			_, test = w.comparable("=", subject, test, when.Location)
		} else {
			test = w.boolean(test, "CASE/WHEN")
		}
		tests, results = append(tests, test), append(results, w.expr(when.Result))
	}
	if c.Defresult != nil {
		results = append(results, w.expr(c.Defresult))
	}
	t := w.unify("CASE", results)
	for i, test := range tests {
		sql = append(sql, "WHEN", test.SQL, "THEN", results[i].SQL)
	}
	if c.Defresult != nil {
		sql = append(sql, "ELSE", results[len(tests)].SQL)
	}
	return derive(strings.Join(sql, " ")+" END", t)
}

// oneOf translates a construct whose result is one of its arguments.
func (w *walker) oneOf(construct string, nodes []*pg.Node) value {
	args := w.exprs(nodes)
	t := w.unify(construct, args)
	if construct != "COALESCE" && (t.Kind == pgdata.Interval || isJSONB(t)) {
		return w.extreme(map[string]string{"GREATEST": ">", "LEAST": "<"}[construct], args, t)
	}
	if construct != "COALESCE" {
		args = w.allRanked(args)
	}
	return unranked(derive(construct+"("+commas(args)+")", t))
}

// collate accepts the collations that compare bytes, as the engine does.
func (w *walker) collate(c *pg.CollateClause) value {
	name := nameOf(c.Collname)
	bytewise := name.Name == "default" || name.Name == "C" || name.Name == "POSIX" || name.Name == "ucs_basic"
	w.refuse(!name.system() || !bytewise, c.Location, "collation "+strconv.Quote(name.dotted()))
	return w.expr(c.Arg)
}
