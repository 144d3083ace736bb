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

// maxColumns is PostgreSQL's limit on a select list.
const maxColumns = 1664

func (w *walker) simpleSelect(stmt *pg.SelectStmt, limit string) *query {
	w.scope = &scope{outer: w.scope, frame: w.frame}
	items := w.from(stmt.FromClause)
	w.frame.limits = w.frame.limits || len(items) > 1
	where := w.where(stmt.WhereClause)
	windows := w.windowClause(stmt.WindowClause)

	list := w.newSelectList(stmt)
	q := &query{}
	w.traits &= unsure
	q.outputs = w.targets(stmt.TargetList, list)
	group, grouped := w.groupBy(stmt.GroupClause, q.outputs)
	var having value
	if stmt.HavingClause != nil {
		having = w.boolean(w.within("HAVING", stmt.HavingClause), "HAVING")
		w.guard(having, &w.frame.guards)
	}
	keys := w.sortKeys(stmt.SortClause, func(node *pg.Node) value { return w.key("ORDER BY", node, q.outputs) })
	distinct := w.distinct(stmt.DistinctClause, keys, q.outputs)
	if group != "" {
		group += w.dependents(grouped, selectItems(q.outputs)+having.SQL+windows+distinct+orderBy(keys))
	}
	group = clause(" GROUP BY ", group) + clause(" HAVING ", having.SQL)
	if w.frame.recurses && w.traits&hasAggregate != 0 {
		w.failf(nowhere, pgerr.InvalidRecursion, "aggregate functions are not allowed in a recursive query's recursive term")
	}
	reshapes := w.traits&(hasAggregate|hasWindow|hasSet) != 0
	w.locking(stmt.LockingClause, reshapes || group+distinct != "")
	q.transparent = !reshapes && group == "" && distinct == "" && limit == "" && len(list.sites) == 0

	rows := func(outputs string) string {
		return "SELECT " + distinct + outputs + clause(" FROM ", renderAll(items)+list.from) + where + group + windows + orderBy(keys) + limit
	}
	q.render = func() string { return rows(selectItems(q.outputs)) }
	if distinct == "" && (len(keys) > 0 || limit != "") && w.traits&hasSet == 0 {
		w.drawLast(q, keys, rows)
	}
	plain := where+group+distinct == "" && len(keys) == 0
	oneTable := len(items) == 1 && items[0].count != nil
	counted := plain && oneTable && isCountAll(stmt.TargetList)
	if counted {
		count := items[0].count
		q.outputs[0].SQL = w.counting(func() string { return must(count()) }).SQL
		items = nil
	}
	computed := func(target *pg.Node) bool { return target.GetResTarget().GetVal().GetAConst() == nil }
	switch {
	case plain && limit == "" && len(items) == 0 && (counted || !slices.ContainsFunc(stmt.TargetList, computed)):
		q.size = Constant
	case group != "" || w.traits&hasSet != 0:
	case w.traits&(hasAggregate|hasWindow) == hasAggregate:
		q.size = OneRow
	case oneTable:
		q.size = AsScanned
	}
	w.finishList(list, q, reshapes, rows)
	return q
}

// counting returns the bigint that a step will give.
func (w *walker) counting(run func() string) value {
	slot := w.plan.add(step{run: run, standIn: func() string { return "NULL" }})
	return derive(duck.Cast(slot, bigint.typ), bigint.typ)
}

func isCountAll(targets []*pg.Node) bool {
	if len(targets) != 1 {
		return false
	}
	call := targets[0].GetResTarget().GetVal().GetFuncCall()
	return call.GetAggStar() && call.AggFilter == nil && call.Over == nil && nameOf(call.Funcname).Name == "count"
}

func (w *walker) where(node *pg.Node) string {
	if node == nil {
		return ""
	}
	condition := w.boolean(w.rowwise("WHERE", node), "WHERE")
	restrict(condition)
	w.guard(condition, &w.frame.guards)
	return " WHERE " + condition.SQL
}

// targets translates a select list, or RETURNING if list is nil.
func (w *walker) targets(nodes []*pg.Node, list *selectList) []output {
	defer w.ascend(w.descend())
	w.list = list
	var outputs []output
	for _, node := range nodes {
		target := node.GetResTarget()
		expanded, ok := w.expansion(target.Val)
		if !ok {
			name := target.Name
			if name == "" {
				name = columnName(target.Val)
			}
			// A target without a call is staged whole, at its own position.
			if w.list = list; list != nil && list.stage != nil && !w.survey.counted[target.Val] {
				w.list = nil
			}
			expanded = []output{{name: name, value: w.expr(target.Val)}}
		}
		if outputs = append(outputs, expanded...); len(outputs) > maxColumns {
			w.failf(nowhere, pgerr.TooManyColumns, "target lists can have at most %d entries", maxColumns)
		}
	}
	return outputs
}

// expansion returns the columns of *, table.* or (struct).*.
func (w *walker) expansion(node *pg.Node) ([]output, bool) {
	if ref := node.GetColumnRef(); isStar(ref.GetFields()) {
		return w.star(ref), true
	}
	steps := node.GetAIndirection().GetIndirection()
	if !isStar(steps) {
		return nil, false
	}
	defer w.ascend(w.descend())
	w.list, w.barred = nil, "row expansion"
	v := w.indirection(w.expr(node.GetAIndirection().Arg), steps[:len(steps)-1])
	w.refuse(v.Type.Kind != pgdata.Struct || v.traits&(hasVolatile|hasSubquery) != 0, nowhere, "row expansion of this expression")
	outputs := make([]output, len(v.Type.Fields))
	for i, f := range v.Type.Fields {
		outputs[i] = output{name: f.Name, value: w.field(v, f.Name)}
	}
	return outputs, true
}

// key translates an item of ORDER BY, GROUP BY or DISTINCT ON, which may name
// or number an output. An output is written as its position, so that it is evaluated once.
func (w *walker) key(clause string, node *pg.Node, outputs []output) value {
	position := w.outputNamed(clause, node, outputs)
	if c := node.GetAConst(); c != nil {
		if c.GetIval() == nil {
			w.failf(c.Location, pgerr.SyntaxError, "non-integer constant in %s", clause)
		}
		if position = int(c.GetIval().Ival) - 1; position < 0 || position >= len(outputs) {
			w.failf(c.Location, pgerr.InvalidColumnReference, "%s position %d is not in select list", clause, position+1)
		}
	}
	var v value
	if position < 0 {
		v = w.resolve(w.within(clause, node))
		if position = slices.IndexFunc(outputs, func(o output) bool { return o.SQL == v.SQL }); position < 0 {
			if v.traits == 0 {
				v.SQL = "COALESCE(" + v.SQL + ")" // or the engine takes a constant for a position
			}
			return v
		}
	} else {
		v = outputs[position].value
	}
	if clause == "GROUP BY" && outputs[position].traits&hasWindow != 0 {
		w.failf(nowhere, pgerr.WindowingError, "window functions are not allowed in GROUP BY")
	}
	if outputs[position].traits&hasCount != 0 {
		fail(misplaced(clause))
	}
	return value{Expr: Expr{SQL: strconv.Itoa(position + 1)}, output: &v}
}

// outputNamed returns the position of the output that a bare name stands for, or -1.
func (w *walker) outputNamed(clause string, node *pg.Node, outputs []output) int {
	ref, position := node.GetColumnRef(), -1
	if len(ref.GetFields()) != 1 {
		return position
	}
	name := ref.Fields[0].GetString_().GetSval()
	if clause == "GROUP BY" && w.findColumn(w.scope.sources, name, ref.Location) != nil {
		return position
	}
	for i, o := range outputs {
		switch {
		case o.name != name:
		case position < 0:
			position = i
		case o.SQL != outputs[position].SQL:
			w.failf(ref.Location, pgerr.AmbiguousColumn, "%s %q is ambiguous", clause, name)
		}
	}
	return position
}

func (w *walker) groupItems(nodes []*pg.Node, outputs []output) string {
	defer w.ascend(w.descend())
	return duck.Join(nodes, func(node *pg.Node) string {
		if row := node.GetRowExpr(); row.GetRowFormat() == pg.CoercionForm_COERCE_IMPLICIT_CAST {
			return "(" + w.groupItems(row.Args, outputs) + ")"
		}
		set := node.GetGroupingSet()
		if set == nil {
			return w.key("GROUP BY", node, outputs).SQL
		}
		keyword := ""
		switch set.Kind {
		case pg.GroupingSetKind_GROUPING_SET_ROLLUP:
			keyword = "ROLLUP "
		case pg.GroupingSetKind_GROUPING_SET_CUBE:
			keyword = "CUBE "
		case pg.GroupingSetKind_GROUPING_SET_SETS:
			keyword = "GROUPING SETS "
		}
		return keyword + "(" + w.groupItems(set.Content, outputs) + ")"
	})
}

func (w *walker) distinct(nodes []*pg.Node, keys []sortKey, outputs []output) string {
	if len(nodes) == 0 {
		return ""
	}
	if nodes[0].GetNode() != nil {
		on := make([]value, len(nodes))
		for i, node := range nodes {
			on[i] = w.key("DISTINCT ON", node, outputs)
		}
		w.checkDistinctOn(on, keys)
		return "DISTINCT ON (" + commas(on) + ") "
	}
	for _, k := range keys {
		// Two translations of one subquery differ in their generated names.
		if k.traits != 0 && k.traits&hasSubquery == 0 {
			w.failf(nowhere, pgerr.InvalidColumnReference, "for SELECT DISTINCT, ORDER BY expressions must appear in select list")
		}
	}
	return "DISTINCT "
}

const unnamed = "?column?"

// columnName returns the name that PostgreSQL gives an expression's column.
func columnName(node *pg.Node) string {
	name, _ := nameAndStrength(node)
	return name
}

// nameAndStrength also says whether the name wins over that of a cast or CASE around it.
func nameAndStrength(node *pg.Node) (name string, strong bool) {
	last := func(nodes []*pg.Node) string {
		for _, word := range slices.Backward(words(nodes)) {
			if word != "" {
				return word
			}
		}
		return ""
	}
	unless := func(inner *pg.Node, weak string) (string, bool) {
		if name, strong := nameAndStrength(inner); strong {
			return name, true
		}
		return weak, false
	}
	switch n := node.GetNode().(type) {
	case *pg.Node_ColumnRef:
		name = last(n.ColumnRef.Fields)
	case *pg.Node_AIndirection:
		if name = last(n.AIndirection.Indirection); name == "" {
			return nameAndStrength(n.AIndirection.Arg)
		}
	case *pg.Node_FuncCall:
		name = last(n.FuncCall.Funcname)
	case *pg.Node_TypeCast:
		return unless(n.TypeCast.Arg, last(n.TypeCast.TypeName.Names))
	case *pg.Node_CaseExpr:
		return unless(n.CaseExpr.Defresult, "case")
	case *pg.Node_CollateClause:
		return nameAndStrength(n.CollateClause.Arg)
	case *pg.Node_AExpr:
		if n.AExpr.Kind == pg.A_Expr_Kind_AEXPR_NULLIF {
			name = "nullif"
		}
	case *pg.Node_SubLink:
		name = subqueryName(n.SubLink)
	case *pg.Node_AArrayExpr:
		name = "array"
	case *pg.Node_RowExpr:
		name = "row"
	case *pg.Node_CoalesceExpr:
		name = "coalesce"
	case *pg.Node_GroupingFunc:
		name = "grouping"
	case *pg.Node_MinMaxExpr:
		name = strings.ToLower(strings.TrimPrefix(n.MinMaxExpr.Op.String(), "IS_"))
	case *pg.Node_SqlvalueFunction:
		name = valueFunctionName(n.SqlvalueFunction)
	}
	if name == "" {
		return unnamed, false
	}
	return name, true
}

func subqueryName(link *pg.SubLink) string {
	switch link.SubLinkType {
	case pg.SubLinkType_EXISTS_SUBLINK:
		return "exists"
	case pg.SubLinkType_ARRAY_SUBLINK:
		return "array"
	case pg.SubLinkType_EXPR_SUBLINK:
		stmt := link.Subselect.GetSelectStmt()
		for stmt.GetLarg() != nil {
			stmt = stmt.Larg
		}
		if len(stmt.GetTargetList()) == 0 {
			return "column1"
		}
		target := stmt.TargetList[0].GetResTarget()
		if target.Name != "" {
			return target.Name
		}
		return columnName(target.Val)
	}
	return ""
}
