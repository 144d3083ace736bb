package translate

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// fromItem is a translated part of FROM.
type fromItem struct {
	sources []*source
	// render writes it. It is called once, when all conditions on its scans are known.
	render func() string
	count  func() (string, error) // as Relation.Count
}

// from translates a FROM list into the current scope.
func (w *walker) from(nodes []*pg.Node) []fromItem {
	items := make([]fromItem, len(nodes))
	for i, node := range nodes {
		items[i] = w.fromItem(node, w.scope.sources)
		w.scope.sources = w.beside(w.scope.sources, items[i].sources)
	}
	return items
}

func renderAll(items []fromItem) string {
	return duck.Join(items, func(item fromItem) string { return item.render() })
}

// fromItem translates one item. left has what a lateral reference can see.
func (w *walker) fromItem(node *pg.Node, left []*source) fromItem {
	defer w.ascend(w.descend())
	if join := node.GetJoinExpr(); join != nil {
		return w.join(join, left)
	}
	w.addRelations(1)
	return withPresence(w.singleItem(node, left))
}

func (w *walker) singleItem(node *pg.Node, left []*source) fromItem {
	switch n := node.GetNode().(type) {
	case *pg.Node_RangeVar:
		return w.rangeVar(n.RangeVar)
	case *pg.Node_RangeSubselect:
		if w.scope = w.scope.outer; n.RangeSubselect.Lateral {
			w.scope = &scope{outer: w.scope, frame: w.frame, sources: left}
		}
		return w.derived("", w.query(n.RangeSubselect.Subquery.GetSelectStmt()), n.RangeSubselect.Alias)
	case *pg.Node_RangeFunction:
		return w.rangeFunction(n.RangeFunction, left)
	case *pg.Node_RangeTableSample:
		return w.sample(n.RangeTableSample)
	}
	fail(unsupportedNode(node))
	return fromItem{}
}

func (w *walker) rangeVar(r *pg.RangeVar) fromItem {
	if c := w.findCTE(r); c != nil {
		return w.readCTE(c, r)
	}
	name := Name{Schema: r.Schemaname, Name: r.Relname}
	relation, err := w.env.Relation(name)
	if err != nil {
		fail(w.at(r.Location, err))
	}
	item := w.relation(name.Name, relation)
	item.sources[0].table, item.sources[0].hold = &name, relation.Hold
	for _, c := range item.sources[0].columns {
		if slices.Contains(relation.Key, c.Name) {
			item.sources[0].key = append(item.sources[0].key, c.sql)
		}
	}
	item.sources[0].addTableOID(relation.TableOID)
	w.rename(item.sources[0], r.Alias)
	return item
}

func (w *walker) relation(name string, r Relation) fromItem {
	if r.View == nil {
		item, _ := w.scanned(name, r, nil)
		item.count = r.Count
		return item
	}
	defer w.ascend(w.descend())
	w.inView, w.scope, w.ctes = true, nil, nil
	if r.ViewEnv != nil {
		w.env = r.ViewEnv
	}
	q := w.query(r.View)
	if r.Barrier {
		// The engine moves no condition below a limit, and no test may prune the scans.
		body := q.render
		q.render = func() string { return "SELECT * FROM (" + body() + ") LIMIT " + noLimit }
		q.transparent = false
	}
	item := w.derived(name, q, nil)
	if s := item.sources[0]; r.Columns != nil {
		if len(r.Columns) > len(s.columns) {
			w.failf(nowhere, pgerr.UndefinedColumn, "view %q has more columns than its query now gives", name)
		}
		s.columns = s.columns[:len(r.Columns)]
		for i, c := range r.Columns {
			s.columns[i].Name = c.Name
		}
	}
	return item
}

// noLimit is the largest LIMIT that the engine takes.
const noLimit = "4611686018427387903"

// derived makes a FROM item of a subquery.
func (w *walker) derived(name string, q *query, userAlias *pg.Alias) fromItem {
	w.settle(q)
	alias, columns := w.generate("query"), columnsOf(q.outputs)
	s := newSource(name, alias, columns)
	for i, o := range q.outputs {
		if q.transparent && o.column != nil {
			s.columns[i].origin, s.columns[i].nullable = o.column.origin, o.column.nullable
		}
		if q.transparent {
			s.columns[i].rounded = o.rounding()
		}
	}
	return fromItem{sources: []*source{w.rename(s, userAlias)}, render: func() string {
		return "(" + q.render() + ") AS " + alias + columnList(engineNames(columns))
	}}
}

func columnList(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "(" + strings.Join(names, ", ") + ")"
}

func (w *walker) sample(s *pg.RangeTableSample) fromItem {
	method := nameOf(s.Method)
	if !method.system() || method.Name != "system" && method.Name != "bernoulli" {
		w.failf(s.Location, pgerr.UndefinedObject, "tablesample method %s does not exist", method.dotted())
	}
	if len(s.Args) != 1 {
		w.failf(s.Location, pgerr.InvalidSampleArgument, "tablesample method %s requires 1 argument, not %d", method.Name, len(s.Args))
	}
	number := func(node *pg.Node) float64 {
		given, ok := w.constantText(w.adopt(w.rowwise("TABLESAMPLE", node), float8.typ), "an argument of TABLESAMPLE")
		n, err := strconv.ParseFloat(strings.TrimSpace(given), 64)
		if err != nil && (ok || !w.Describing) {
			w.failf(s.Location, pgerr.InvalidSampleArgument, "an argument of TABLESAMPLE must be a number")
		}
		return n
	}
	percent := number(s.Args[0])
	if inRange := percent >= 0 && percent <= 100; !inRange {
		w.failf(s.Location, pgerr.InvalidSampleArgument, "sample percentage must be between 0 and 100")
	}
	sql := " TABLESAMPLE " + method.Name + "(" + strconv.FormatFloat(percent, 'f', -1, 64) + " PERCENT)"
	if s.Repeatable != nil {
		sql += " REPEATABLE (" + strconv.Itoa(int(uint32(int64(number(s.Repeatable)))>>1)) + ")"
	}
	item := w.rangeVar(s.Relation.GetRangeVar())
	// Reading fewer files would change which rows are drawn.
	for i := range item.sources[0].columns {
		item.sources[0].columns[i].origin, item.sources[0].columns[i].rounded = nil, rounded{}
	}
	return fromItem{sources: item.sources, render: func() string { return item.render() + sql }}
}

func (w *walker) join(j *pg.JoinExpr, left []*source) fromItem {
	w.frame.limits = true
	side := func(node *pg.Node, left []*source, preserved pg.JoinType) fromItem {
		if j.Jointype != pg.JoinType_JOIN_INNER && j.Jointype != preserved {
			defer w.fenceOff("an outer join")()
		}
		return w.fromItem(node, left)
	}
	l := side(j.Larg, left, pg.JoinType_JOIN_LEFT)
	r := side(j.Rarg, slices.Concat(left, l.sources), pg.JoinType_JOIN_RIGHT)
	both := w.beside(l.sources, r.sources)
	w.scope = &scope{outer: w.scope.outer, frame: w.frame, sources: both}

	using := words(j.UsingClause)
	if j.IsNatural {
		using = sharedNames(visible(l.sources), visible(r.sources))
	}
	condition := truth("true")
	var merged []column
	switch {
	case j.Quals != nil:
		condition = w.boolean(w.rowwise("JOIN conditions", j.Quals), "JOIN/ON")
		w.guard(condition, &w.frame.doubts)
	case len(using) > 0:
		condition, merged = w.using(j.Jointype, using, l.sources, r.sources)
	}

	kind, padded := "INNER", []*source(nil)
	switch j.Jointype {
	case pg.JoinType_JOIN_INNER:
		restrict(condition)
	case pg.JoinType_JOIN_LEFT:
		kind, padded = "LEFT", r.sources
		restrictSide(condition, padded)
	case pg.JoinType_JOIN_RIGHT:
		kind, padded = "RIGHT", l.sources
		restrictSide(condition, padded)
	case pg.JoinType_JOIN_FULL:
		kind, padded = "FULL", both
	default:
		fail(pgerr.Unsupported("the construct %s", j.Jointype))
	}
	for _, s := range padded {
		for i := range s.columns {
			s.columns[i].nullable = true
		}
	}

	joined := &source{columns: slices.Concat(merged, slices.DeleteFunc(visible(both), func(c column) bool {
		return slices.Contains(using, c.Name)
	}))}
	sources := []*source{w.rename(joined, j.Alias)}
	if j.Alias == nil {
		for _, s := range both {
			if s.qualified = true; s.name != "" {
				sources = append(sources, s)
			}
		}
		if j.JoinUsingAlias != nil {
			sources = w.beside(sources, []*source{{name: j.JoinUsingAlias.Aliasname, columns: merged, qualified: true}})
		}
	}
	return fromItem{sources: sources, render: func() string {
		first, second := l.render(), r.render()
		if j.Rarg.GetJoinExpr() != nil {
			second = "(" + second + ")"
		}
		return first + " " + kind + " JOIN " + second + " ON " + condition.SQL
	}}
}

func sharedNames(left, right []column) []string {
	var names []string
	for _, l := range left {
		if slices.ContainsFunc(right, func(r column) bool { return r.Name == l.Name }) {
			names = append(names, l.Name)
		}
	}
	return names
}

// using returns the condition of JOIN … USING, and the columns that it merges.
func (w *walker) using(kind pg.JoinType, names []string, left, right []*source) (value, []column) {
	terms, merged := make([]value, len(names)), make([]column, len(names))
	for i, name := range names {
		side := func(sources []*source, which string) value {
			c := w.findColumn(sources, name, nowhere)
			if c == nil {
				w.failf(nowhere, pgerr.UndefinedColumn, "column %q specified in USING clause does not exist in %s table", name, which)
			}
			return w.read(c, w.scope)
		}
		pair := []value{side(left, "left"), side(right, "right")}
		if slices.Contains(names[:i], name) {
			w.failf(nowhere, pgerr.DuplicateColumn, "column name %q appears more than once in USING clause", name)
		}
		terms[i] = w.compare("=", pair[0], pair[1], nowhere)
		t := w.unify("JOIN/USING", pair)
		kept := pair[0]
		switch kind {
		case pg.JoinType_JOIN_RIGHT:
			kept = pair[1]
		case pg.JoinType_JOIN_FULL:
			kept = derive("COALESCE("+commas(pair)+")", t)
		}
		if kept.column != nil {
			merged[i] = *kept.column
		}
		merged[i].Name, merged[i].Type, merged[i].sql = name, kept.Type, kept.SQL
	}
	return and(terms...), merged
}
