package translate

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// routine finds a routine, unless a function of pg_catalog comes first.
func (w *walker) routine(name Name) (Routine, bool) {
	if allowed(name) {
		return Routine{}, false
	}
	return w.env.Routine(name)
}

// meet notes a call in the first pass, and finds its verdict in the second.
func (w *walker) meet(call *pg.FuncCall, r Routine) *site {
	switch {
	case r.Changes && w.inView:
		w.failf(nowhere, pgerr.InvalidObjectDefinition, "%s changes data, and cannot be called in a view", nameOf(call.Funcname).dotted())
	case r.Changes && w.barred != "":
		fail(w.at(call.Location, unsafeCall(call, w.barred)))
	}
	w.traits |= hasRoutine
	if !w.running {
		s := &site{call: call, changes: r.Changes, frame: w.frame}
		w.survey.sites = append(w.survey.sites, s)
		return s
	}
	if w.nextSite < len(w.survey.sites) {
		s := w.survey.sites[w.nextSite]
		if w.nextSite++; s.call == call || w.inView && !s.changes {
			return s
		}
	}
	fail(pgerr.New(pgerr.SerializationFailure, "a view changed while the statement was running"))
	return nil
}

func (w *walker) routineArguments(call *pg.FuncCall, r Routine) (names []string, args []value) {
	w.plain(call)
	for i, node := range w.arguments(call) {
		name := ""
		if named := node.GetNamedArgExpr(); named != nil {
			if name, node = named.Name, named.Arg; slices.Contains(names, name) {
				w.failf(named.Location, pgerr.SyntaxError, "argument name %q used more than once", name)
			}
		} else if i > 0 && names[i-1] != "" {
			w.failf(call.Location, pgerr.SyntaxError, "positional argument cannot follow named argument")
		}
		v := w.expr(node)
		if v.param > 0 && r.ArgType != nil {
			v = w.adopt(v, r.ArgType(i, name))
		}
		if v.param > 0 {
			v = w.resolve(v)
		}
		names, args = append(names, name), append(args, v)
	}
	return names, args
}

// argumentsSelect returns the start of a query for Call.Args.
func (w *walker) argumentsSelect(args []value) string {
	outputs := make([]output, len(args))
	for i, a := range args {
		outputs[i] = output{name: "argument#" + strconv.Itoa(i+1), value: a}
	}
	if derive("", pgdata.Type{}, args...).traits&hasSubquery == 0 {
		return "SELECT " + selectItems(outputs)
	}
	return w.ctesInScope() + "SELECT " + selectItems(outputs)
}

// rows translates a call in FROM.
func (w *walker) rows(call *pg.FuncCall, r Routine, alias *pg.Alias) fromItem {
	s, name := w.meet(call, r), nameOf(call.Funcname)
	w.list, w.barred = nil, "the arguments of a function in FROM"
	// An argument is evaluated once, as a select list without FROM is.
	list := &selectList{oneRow: true}
	if !w.inView {
		w.list, w.barred = list, ""
	}
	names, args := w.routineArguments(call, r)
	if derive("", pgdata.Type{}, args...).traits&perRow != 0 {
		fail(w.at(call.Location, pgerr.Unsupported("an argument of %s in FROM that depends on rows", name.dotted()).
			WithHint("To run it for each row, call it in the select list: SELECT %s(column) FROM ….", name.dotted())))
	}
	if r.Rows == nil {
		w.failf(call.Location, pgerr.FeatureNotSupported, "%s cannot be called in FROM", name.dotted())
	}
	relation := w.called(r, Call{Site: call, Names: names, Args: w.argumentsSelect(args), Skip: !s.runs})
	item := w.relation(name.Name, relation)
	item.sources[0].scalar = r.Counts != nil && len(relation.Columns) == 1 // a table has records, however narrow it is
	w.rename(item.sources[0], alias)
	return item
}

// called returns the rows of a call. It is a step, unless only the call can tell its columns.
func (w *walker) called(r Routine, c Call) Relation {
	if r.Counts != nil {
		shape := must(r.Rows(Call{Site: c.Site, Names: c.Names, Args: w.plan.sketch(c.Args), Skip: true}))
		if c.Skip {
			return shape
		}
		if shape.View == nil {
			var result Relation
			w.plan.add(step{run: func() string {
				c.Args = w.plan.fill(c.Args)
				result = must(r.Rows(c))
				return ""
			}})
			return Relation{Columns: shape.Columns, Scan: func(needed filter.Condition) (string, error) { return result.Scan(needed) }}
		}
	}
	c.Args = w.early(c.Args)
	return must(r.Rows(c))
}

// selectList is a select list, as a place for calls.
type selectList struct {
	stmt   *pg.SelectStmt
	oneRow bool // nothing but the list itself can make the query have other than one row
	sites  []*site
	stage  *stage // in the second pass, if the calls run over staged rows
	// series is the call that alone gives the query its rows, and from, if set, streams them.
	series *pg.FuncCall
	from   string
}

// stage holds a query's rows while the calls in its select list run over them.
type stage struct {
	alias   string
	columns []output
	calls   []stagedCall
}

type stagedCall struct {
	Call
	routine Routine
	alias   string // of its counts
}

func (w *walker) newSelectList(stmt *pg.SelectStmt) *selectList {
	list := &selectList{stmt: stmt, oneRow: stmt.FromClause == nil && stmt.WhereClause == nil &&
		stmt.GroupClause == nil && stmt.HavingClause == nil && stmt.LimitOffset == nil}
	list.series = w.loneSeries(stmt)
	if w.running && w.survey.staged[stmt] {
		list.stage = &stage{alias: w.generate("stage")}
	}
	return list
}

// keep makes a staged column of an expression, and returns the way to read it.
func (s *stage) keep(v value) value {
	if v.traits == 0 {
		return v
	}
	name := "kept#" + strconv.Itoa(len(s.columns))
	s.columns = append(s.columns, output{name: name, value: v})
	kept := derive(s.alias+"."+duck.Ident(name), v.Type)
	kept.traits = hasColumn
	return kept
}

// count translates a call in a select list.
func (w *walker) count(call *pg.FuncCall, name Name, r Routine) value {
	s, list := w.meet(call, r), w.list
	switch {
	case r.Counts == nil:
		fail(w.at(call.Location, pgerr.New(pgerr.FeatureNotSupported, "%s returns rows", name.dotted()).
			WithHint("Call it in FROM: SELECT * FROM %s(…).", name.dotted())))
	case w.inView:
		fail(misplaced("the select list of a view"))
	case list == nil:
		fail(w.at(call.Location, misplaced(w.barred)))
	case len(list.stmt.GetDistinctClause()) > 0:
		fail(w.at(call.Location, misplaced("SELECT DISTINCT")))
	}
	s.inList, list.sites = true, append(list.sites, s)
	names, args := w.routineArguments(call, r)
	w.traits |= hasCount
	return r.result(w.countOf(Call{Site: call, Names: names, Skip: !s.runs}, r, list, slices.Clone(args)), args)
}

func (r Routine) result(count value, args []value) value {
	if r.Result == nil {
		return count
	}
	exprs := make([]Expr, len(args))
	for i, a := range args {
		exprs[i] = a.Expr
	}
	result := r.Result(count.SQL, exprs)
	return derive(result.SQL, result.Type)
}

// countOf plans a call, by itself or over the staged rows.
func (w *walker) countOf(c Call, r Routine, list *selectList, args []value) value {
	if !c.Skip && list.stage != nil {
		c.Args = w.argumentsSelect(args)
		alias := w.generate("counts")
		list.stage.calls = append(list.stage.calls, stagedCall{c, r, alias})
		return derive(alias+".n", bigint.typ)
	}
	if c.Skip {
		for i, a := range args {
			if a.traits&perRow != 0 {
				args[i] = nullOf(a.Type)
			}
		}
		c.Args = w.plan.sketch(w.argumentsSelect(args))
		must(r.Counts(c))
		return nullOf(bigint.typ)
	}
	c.Args = w.argumentsSelect(args)
	return w.counting(func() string {
		counts := w.counts(r, c)
		if len(counts) != 1 {
			fail(pgerr.New(pgerr.InternalError, "%s gave %d counts for one row", nameOf(c.Site.Funcname).dotted(), len(counts)))
		}
		return strconv.FormatInt(counts[0], 10)
	})
}

// counts runs a call in a select list, for its step.
func (w *walker) counts(r Routine, c Call) []int64 {
	c.Args = w.plan.fill(c.Args)
	return must(r.Counts(c))
}

// finishList settles how the calls in a select list run, once the whole query
// is translated, and in the second pass plans them. rows writes the query with another list.
func (w *walker) finishList(list *selectList, q *query, reshapes bool, rows func(outputs string) string) {
	if len(list.sites) == 0 {
		return
	}
	if !w.running {
		w.refuse(w.frame.correlated, list.sites[0].call.Location, "calling a metastore function in a correlated subquery")
		for _, s := range list.sites {
			s.perRow = !list.oneRow || reshapes
			w.survey.staged[list.stmt] = s.perRow
		}
		return
	}
	st := list.stage
	if st == nil {
		return
	}
	// Outputs keep their positions, by which the query's other clauses refer to them.
	var staged []output
	for i, o := range q.outputs {
		name := "output#" + strconv.Itoa(i)
		if o.traits&hasCount != 0 || o.untyped {
			staged = append(staged, output{name: name, value: nullOf(integer.typ)})
			continue
		}
		staged = append(staged, output{name: name, value: o.value})
		q.outputs[i].value = derive(st.alias+"."+duck.Ident(name), o.Type)
	}
	sql := w.ctesInScope() + rows(selectItems(append(staged, st.columns...)))
	from, order := " FROM ("+sql+") AS "+st.alias, ""
	if len(st.calls) > 0 {
		numbered := w.plan.add(step{
			run: func() string {
				return "(SELECT *, row_number() OVER (ORDER BY rowid) AS position FROM " + must(w.Env.Stage(w.plan.fill(sql))) + ")"
			},
			standIn: func() string { return "(SELECT *, 0 AS position FROM (" + w.plan.sketch(sql) + "))" },
		})
		from, order = " FROM "+numbered+" AS "+st.alias, " ORDER BY "+st.alias+".position"
	}
	for _, c := range st.calls {
		c.Args += from + order
		counts := w.plan.add(step{
			run:     func() string { return duck.Ints(w.counts(c.routine, c.Call)) },
			standIn: func() string { return duck.Ints[int64](nil) },
		})
		from += " JOIN unnest(" + counts + ") WITH ORDINALITY AS " + c.alias + "(n, i) ON " + c.alias + ".i = " + st.alias + ".position"
	}
	q.render = func() string { return "SELECT " + selectItems(q.outputs) + from + order }
}
