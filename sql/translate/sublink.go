package translate

import (
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgerr"
)

// subLink translates a subquery in an expression.
func (w *walker) subLink(link *pg.SubLink) value {
	single := link.SubLinkType == pg.SubLinkType_EXPR_SUBLINK || link.SubLinkType == pg.SubLinkType_ARRAY_SUBLINK
	switch {
	case w.barred != "":
	case !single:
		w.barred = "EXISTS, IN, ANY or ALL"
	case w.list == nil || !w.list.oneRow:
		w.barred = "a subquery in the select list of a query that has FROM or WHERE"
	}
	if link.SubLinkType == pg.SubLinkType_ANY_SUBLINK || link.SubLinkType == pg.SubLinkType_ALL_SUBLINK {
		return w.quantifiedQuery(link)
	}
	q := w.subquery(link)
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
	}
	fail(pgerr.Unsupported("the construct %s", link.SubLinkType))
	return value{}
}

// subquery translates the query of a subLink.
func (w *walker) subquery(link *pg.SubLink) *query {
	if w.noSubquery != "" {
		w.failf(link.Location, pgerr.FeatureNotSupported, "cannot use subquery in %s", w.noSubquery)
	}
	w.list = nil
	defer w.fenceOff("a subquery")()
	w.addRelations(1)
	q := w.query(link.Subselect.GetSelectStmt())
	w.traits |= hasSubquery
	return q
}

func (w *walker) quantifiedQuery(link *pg.SubLink) value {
	q, quantifier := w.subquery(link), strings.TrimSuffix(link.SubLinkType.String(), "_SUBLINK")
	correlated := w.traits&hasColumn != 0
	operator := "="
	if len(link.OperName) > 0 {
		operator = w.operatorName(link.OperName, link.Location)
	}
	subject := w.operands(link.Testexpr)
	w.checkWidth(len(subject), q, link.Location)
	w.settle(q)
	if !isComparison(operator) {
		w.refuse(len(subject) > 1, link.Location, "operator "+operator+" between rows")
		array := derive("ARRAY("+q.render()+")", listOf(q.outputs[0].Type))
		array.traits = hasSubquery
		return w.quantified(operator, quantifier == "ALL", subject[0], array, link.Location)
	}
	// The engine compares rows only for equality with those of a query that is not correlated, and jsonb only as text.
	membership := operator == "=" && quantifier == "ANY" || operator == "<>" && quantifier == "ALL"
	if len(subject) > 1 && (correlated || !membership) || len(subject) == 1 && isJSONB(subject[0].Type) && !membership {
		decided := map[string]string{"ANY": `bool_or("holds#") THEN true`, "ALL": `NOT bool_and("holds#") THEN false`}[quantifier]
		return truth("(SELECT CASE WHEN " + decided + ` WHEN count("holds#") = count(*) THEN ` + strconv.FormatBool(quantifier == "ALL") +
			" END FROM (" + w.comparedRows(operator, subject, q, link.Location) + "))")
	}
	for i := range subject {
		subject[i], _ = w.comparable(operator, w.likeReg(subject[i], q.outputs[i].Type), q.outputs[i].value, link.Location)
	}
	q = w.project(q, func(i int, v value) value { return w.against(v, subject[i].Type) })
	if isOrder(operator) {
		subject, q = w.allRanked(subject), w.project(q, func(_ int, v value) value { return w.ranked(v) })
	}
	return truth("((" + commas(subject) + ") " + operator + " " + quantifier + " (" + q.render() + "))")
}
