package translate

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// cte is a WITH query, linked to those that came into scope before it.
type cte struct {
	outer   *cte
	name    string
	engine  string
	columns []pgdata.Column
	frame   *frame
	traits  traits
	// readable is set once its columns are known, and definition once it is translated.
	readable   bool
	recursive  bool
	definition string
	// inlined is the relations that each reader gets a copy of.
	inlined int
	// table, if set, is what its readers read, and it is then in no WITH clause.
	table string
	// silent says that it changes data, and has no RETURNING.
	silent bool
	depth  int // of the walk, at its definition
}

type fence struct {
	construct string
	depth     int
}

func (w *walker) fenceOff(construct string) (restore func()) {
	outer := w.fence
	w.fence = fence{construct, w.depth}
	return func() { w.fence = outer }
}

// with puts WITH queries in scope, and returns the clause.
func (w *walker) with(with *pg.WithClause) string {
	ctes, taken := make([]*cte, len(with.GetCtes())), map[string]bool{}
	for i, node := range with.GetCtes() {
		def := node.GetCommonTableExpr()
		if taken[def.Ctename] {
			w.failf(def.Location, pgerr.DuplicateAlias, "WITH query name %q specified more than once", def.Ctename)
		}
		taken[def.Ctename] = true
		ctes[i] = &cte{name: def.Ctename, engine: w.generate("with")}
		if with.Recursive {
			ctes[i].outer, w.ctes = w.ctes, ctes[i]
		}
	}
	var definitions []string
	for i, c := range ctes {
		w.define(c, with.Ctes[i].GetCommonTableExpr(), with)
		if c.table == "" {
			definitions = append(definitions, c.definition)
		}
		if !with.Recursive {
			c.outer, w.ctes = w.ctes, c
		}
	}
	return withClause(definitions)
}

func withClause(definitions []string) string {
	if len(definitions) == 0 {
		return ""
	}
	return "WITH " + strings.Join(definitions, ", ") + " "
}

// ctesInScope returns a WITH clause for running a part of the statement by itself.
func (w *walker) ctesInScope() string {
	var definitions []string
	for c := w.ctes; c != nil; c = c.outer {
		if c.definition != "" && c.table == "" && !c.frame.correlated {
			definitions = append(definitions, c.definition)
		}
	}
	slices.Reverse(definitions)
	return withClause(definitions)
}

func (w *walker) define(c *cte, def *pg.CommonTableExpr, with *pg.WithClause) {
	defer w.ascend(w.descend())
	stmt := def.Ctequery.GetSelectStmt()
	w.refuse(def.SearchClause != nil || def.CycleClause != nil, def.Location, "SEARCH or CYCLE")
	c.frame = &frame{outer: w.frame, isCTE: true}
	w.frame, c.depth = c.frame, w.depth
	name := func(q *query) {
		w.settle(q)
		c.columns, c.readable = columnsOf(q.outputs), true
		if len(def.Aliascolnames) > len(c.columns) {
			w.failf(def.Location, pgerr.InvalidColumnReference, "WITH query %q has %d columns available but %d columns specified",
				c.name, len(c.columns), len(def.Aliascolnames))
		}
		for i, alias := range words(def.Aliascolnames) {
			c.columns[i].Name = alias
		}
	}
	before := w.traits
	w.traits = 0
	var r *recursion
	if with.Recursive && stmt.GetOp() == pg.SetOperation_SETOP_UNION {
		r = &recursion{cte: c, begin: name}
	}
	relations := w.size.relations
	w.addRelations(1)
	var q *query
	if stmt == nil {
		q = w.definePart(c, def)
	} else {
		q = w.framed(stmt, r)
	}
	name(q)
	c.traits, w.traits = w.traits, before

	head, body := c.engine+columnList(engineNames(c.columns))+" AS ", "("+q.render()+")"
	if c.recursive {
		// Only this query is declared recursive, so that the engine treats the others as usual.
		c.frame.barred, w.generates = "a recursive query", true
		for outer := w.ctes; outer != nil; outer = outer.outer {
			if outer != c && outer.recursive && outer.definition == "" {
				outer.frame.outer.nestsRecursion = true
			}
		}
		body = "(WITH RECURSIVE " + c.working() + columnList(engineNames(c.columns)) + " AS " + body + " SELECT * FROM " + c.working() + ")"
	}
	switch {
	case def.Ctematerialized == pg.CTEMaterialize_CTEMaterializeAlways || c.traits&hasVolatile != 0:
		head += "MATERIALIZED "
	case def.Ctematerialized == pg.CTEMaterialize_CTEMaterializeNever:
		head, c.inlined = head+"NOT MATERIALIZED ", w.size.relations-relations
	}
	c.definition = head + body
	if !w.edits.staging || with != w.edits.with {
		return
	}
	rows := "SELECT * FROM " + body + " AS " + c.engine + columnList(engineNames(c.columns))
	if stmt == nil && c.traits&(hasVolatile|hasSubquery) == 0 {
		c.table = "(" + rows + ")" // it reads what is staged already
	} else {
		c.table = w.staged(rows)
	}
	c.traits |= hasVolatile // so that no condition on it is worked out early
}

// working is the name by which a recursive query reads itself.
func (c *cte) working() string { return strings.TrimSuffix(c.engine, `"`) + ` so far"` }

func (w *walker) findCTE(r *pg.RangeVar) *cte {
	for c := w.ctes; c != nil && r.Schemaname == ""; c = c.outer {
		if c.name == r.Relname {
			return c
		}
	}
	return nil
}

func (w *walker) readCTE(c *cte, r *pg.RangeVar) fromItem {
	w.refuse(c.frame == nil, r.Location, "a reference to a later WITH query")
	if !c.readable {
		w.failf(r.Location, pgerr.InvalidRecursion,
			"recursive query %q does not have the form non-recursive-term UNION [ALL] recursive-term", c.name)
	}
	if c.silent {
		w.failf(r.Location, pgerr.FeatureNotSupported, "WITH query %q does not have a RETURNING clause", c.name)
	}
	w.addRelations(c.inlined)
	name := cmp.Or(c.table, c.engine)
	if c.definition == "" {
		switch {
		case w.fence.depth > c.depth:
			w.failf(r.Location, pgerr.InvalidRecursion, "recursive reference to query %q must not appear within %s", c.name, w.fence.construct)
		case c.recursive:
			w.failf(r.Location, pgerr.InvalidRecursion, "recursive reference to query %q must not appear more than once", c.name)
		}
		name, c.recursive, w.frame.recurses = c.working(), true, true
	} else {
		c.frame.readers = append(c.frame.readers, w.frame)
	}
	if w.traits |= c.traits; c.frame.correlated {
		w.correlate(c.frame.outer)
	}
	alias := w.generate("table")
	return fromItem{
		sources: []*source{w.rename(newSource(c.name, alias, c.columns), r.Alias)},
		render:  func() string { return name + " AS " + alias },
	}
}
