package translate

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgerr"
)

// subLink translates a subquery in an expression.
func (w *walker) subLink(link *pg.SubLink) value {
	if w.noSubquery != "" {
		w.failf(link.Location, pgerr.FeatureNotSupported, "cannot use subquery in %s", w.noSubquery)
	}
	single := link.SubLinkType == pg.SubLinkType_EXPR_SUBLINK || link.SubLinkType == pg.SubLinkType_ARRAY_SUBLINK
	switch {
	case w.barred != "":
	case !single:
		w.barred = "EXISTS, IN, ANY or ALL"
	case w.list == nil || !w.list.oneRow:
		w.barred = "a subquery in the select list of a query that has FROM or WHERE"
	}
	w.list = nil
	w.addRelations(1)
	q := w.query(link.Subselect.GetSelectStmt())
	w.traits |= hasSubquery
	if single {
		if len(q.outputs) != 1 {
			w.failf(link.Location, pgerr.SyntaxError, "subquery must return only one column")
		}
		w.settle(q)
	}
	switch link.SubLinkType {
	case pg.SubLinkType_EXISTS_SUBLINK:
		w.settle(q)
		return truth("(EXISTS (" + q.render() + "))")
	case pg.SubLinkType_EXPR_SUBLINK:
		return derive("("+q.render()+")", q.outputs[0].Type)
	case pg.SubLinkType_ARRAY_SUBLINK:
		return derive("ARRAY("+q.render()+")", listOf(q.outputs[0].Type))
	case pg.SubLinkType_ANY_SUBLINK:
		return w.quantifiedQuery(link, "ANY", q)
	case pg.SubLinkType_ALL_SUBLINK:
		return w.quantifiedQuery(link, "ALL", q)
	}
	fail(pgerr.Unsupported("the construct %s", link.SubLinkType))
	return value{}
}

func (w *walker) quantifiedQuery(link *pg.SubLink, quantifier string, q *query) value {
	operator := "="
	if len(link.OperName) > 0 {
		operator = w.operatorName(link.OperName, link.Location)
	}
	subject := w.operands(link.Testexpr)
	switch {
	case len(subject) < len(q.outputs):
		w.failf(link.Location, pgerr.SyntaxError, "subquery has too many columns")
	case len(subject) > len(q.outputs):
		w.failf(link.Location, pgerr.SyntaxError, "subquery has too few columns")
	}
	w.settle(q)
	if !isComparison(operator) {
		w.refuse(len(subject) > 1, link.Location, "operator "+operator+" between rows")
		array := derive("ARRAY("+q.render()+")", listOf(q.outputs[0].Type))
		array.traits = hasSubquery
		return w.quantified(operator, quantifier == "ALL", subject[0], array, link.Location)
	}
	for i := range subject {
		subject[i], _ = w.comparable(operator, w.likeReg(subject[i], q.outputs[i].Type), q.outputs[i].value, link.Location)
	}
	if isOrder(operator) {
		subject, q = w.allRanked(subject), w.project(q, func(_ int, v value) value { return w.ranked(v) })
	}
	return truth("((" + commas(subject) + ") " + operator + " " + quantifier + " (" + q.render() + "))")
}
