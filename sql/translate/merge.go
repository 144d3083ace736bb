package translate

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// relay carries the columns of some sources through a subquery: those that are read after it.
type relay struct {
	alias string
	// sources are as names see them outside it, and outputs is its select list.
	sources []*source
	outputs []output
}

func (w *walker) newRelay(inner []*source) *relay {
	r := &relay{alias: w.generate("relay")}
	for i, s := range inner {
		outer := *s
		outer.columns = make([]column, len(s.columns))
		for j, c := range s.columns {
			name, carried := "column#"+strconv.Itoa(i)+"#"+strconv.Itoa(j), false
			outer.columns[j] = column{Column: c.Column, sql: r.alias + "." + duck.Ident(name), onRead: func() {
				if !carried {
					carried = true
					c.noteRead()
					r.outputs = append(r.outputs, output{name: name, value: derive(c.sql, c.Type)})
				}
			}}
		}
		r.sources = append(r.sources, &outer)
	}
	return r
}

// merge returns the rows of a MERGE as Part.Stage takes them. An inner query joins the
// source to the target and picks each row's clause, so that a condition is evaluated
// once, and an outer one works out that clause's values.
func (w *walker) merge(stmt *pg.MergeStmt, p Part) string {
	clauses := w.mergeClauses(stmt)
	w.scope = &scope{frame: w.frame}
	item := w.fromItem(stmt.SourceRelation, nil)
	given := w.newRelay(item.sources)
	table, alias := w.target(stmt.Relation, p.Target)
	w.scope.sources = w.beside(table.sources, given.sources)
	on := w.boolean(w.rowwise("JOIN conditions", stmt.JoinCondition), "JOIN/ON")
	restrictSide(on, table.sources)

	joined, chosen := w.newRelay(w.scope.sources), w.generate("clause")
	choice := w.mergeChoice(clauses, w.scope.sources, alias+"."+duck.Ident(p.RowKey[0]))
	outputs := w.mergeValues(clauses, stmt.Relation, p.Target, joined.sources, chosen)

	// The source is read once, before the target, whose files its keys then prune.
	rows := "SELECT " + selectItems(given.outputs) + " FROM " + item.render()
	from, order := "("+rows+") AS "+given.alias, ""
	var target string
	if w.edits.staging {
		from, order = w.staged(rows)+" AS "+given.alias, " ORDER BY "+given.alias+".rowid"
		target = w.plan.later(func() string { return must(p.Scan(w.sought(p, table, alias, on, from))) }) + " AS " + alias
	} else {
		target = table.render()
	}
	join := " JOIN "
	if slices.ContainsFunc(clauses, func(c *pg.MergeWhenClause) bool { return c.CommandType == pg.CmdType_CMD_INSERT }) {
		join = " LEFT JOIN "
	}
	inner := "SELECT " + p.key(alias) + ", " + choice + " AS " + chosen + ", " + selectItems(joined.outputs) +
		" FROM " + from + join + target + " ON " + on.SQL + order
	return "SELECT " + p.key(joined.alias) + ", " + selectItems(outputs) + " FROM (" + inner + ") AS " + joined.alias + " WHERE " + chosen + " IS NOT NULL"
}

func (w *walker) mergeClauses(stmt *pg.MergeStmt) (clauses []*pg.MergeWhenClause) {
	w.refuse(stmt.ReturningList != nil, nowhere, "RETURNING in MERGE")
	if stmt.WithClause.GetRecursive() {
		w.failf(nowhere, pgerr.SyntaxError, "WITH RECURSIVE is not supported for MERGE statement")
	}
	for _, node := range stmt.MergeWhenClauses {
		c := node.GetMergeWhenClause()
		w.refuse(c.MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE, nowhere, "WHEN NOT MATCHED BY SOURCE")
		if slices.ContainsFunc(clauses, func(e *pg.MergeWhenClause) bool { return e.MatchKind == c.MatchKind && e.Condition == nil }) {
			w.failf(nowhere, pgerr.SyntaxError, "unreachable WHEN clause specified after unconditional WHEN clause")
		}
		clauses = append(clauses, c)
	}
	return clauses
}

// enterClause puts in scope what a clause sees of some sources, of which the first is the target.
func (w *walker) enterClause(c *pg.MergeWhenClause, sources []*source) (matched bool) {
	matched = c.MatchKind == pg.MergeMatchKind_MERGE_WHEN_MATCHED
	if !matched {
		sources = sources[1:]
	}
	w.scope = &scope{frame: w.frame, sources: sources}
	return matched
}

// mergeChoice returns an expression for the position of a row's clause, which is NULL if
// nothing is to be done. The key is NULL where the target has no match.
func (w *walker) mergeChoice(clauses []*pg.MergeWhenClause, sources []*source, key string) string {
	var ifMatched, ifNot []string
	for i, c := range clauses {
		matched, condition, position := w.enterClause(c, sources), "true", strconv.Itoa(i)
		if c.Condition != nil {
			condition = w.boolean(w.rowwise("MERGE WHEN conditions", c.Condition), "WHEN").SQL
		}
		if c.CommandType == pg.CmdType_CMD_NOTHING {
			position = "NULL"
		}
		if branch := "WHEN " + condition + " THEN " + position; matched {
			ifMatched = append(ifMatched, branch)
		} else {
			ifNot = append(ifNot, branch)
		}
	}
	return duck.Cast("CASE WHEN "+key+" IS NULL THEN "+caseOf("", ifNot)+" ELSE "+caseOf("", ifMatched)+" END", integer.typ)
}

func caseOf(subject string, branches []string) string {
	if branches == nil {
		return "NULL"
	}
	return "CASE " + subject + " " + strings.Join(branches, " ") + " END"
}

// mergeValues returns a row's action and its new columns, by the position of its clause.
func (w *walker) mergeValues(clauses []*pg.MergeWhenClause, rel *pg.RangeVar, target Target, sources []*source, chosen string) []output {
	var actions []string
	branches := make([][]string, len(target.Columns))
	for i, c := range clauses {
		w.enterClause(c, sources)
		var action Action
		var row []output
		switch c.CommandType {
		case pg.CmdType_CMD_INSERT:
			action, row = Inserts, w.mergeInsert(c, rel, target)
		case pg.CmdType_CMD_UPDATE:
			action, row = Updates, overwritten(w.readAll(sources[0].columns, w.scope), w.assignments(c.TargetList, rel, target))
		case pg.CmdType_CMD_DELETE:
			action = Deletes
		default:
			continue
		}
		when := "WHEN " + strconv.Itoa(i) + " THEN "
		actions = append(actions, when+action.String())
		for j, o := range row {
			branches[j] = append(branches[j], when+o.SQL)
		}
	}
	outputs := []output{actionOutput(duck.Cast(caseOf(chosen, actions), integer.typ))}
	for i, c := range target.Columns {
		outputs = append(outputs, output{name: c.Name, value: derive(duck.Cast(caseOf(chosen, branches[i]), c.Type), c.Type)})
	}
	return outputs
}

// mergeInsert returns the row that a clause inserts.
func (w *walker) mergeInsert(c *pg.MergeWhenClause, rel *pg.RangeVar, target Target) []output {
	positions := w.insertColumns(&pg.InsertStmt{Relation: rel, Cols: c.TargetList}, target)
	values, given := make([]value, len(target.Columns)), 0
	give := func(isDefault bool, translate func(TargetColumn) value) {
		if given == len(positions) {
			w.failf(nowhere, pgerr.SyntaxError, "INSERT has more expressions than target columns")
		}
		column := target.Columns[positions[given]]
		if c.Override <= pg.OverridingKind_OVERRIDING_NOT_SET {
			refuseIdentity(column, isDefault)
		}
		values[positions[given]] = translate(column)
		given++
	}
	for _, node := range c.Values {
		expanded, isStar := w.expansion(node)
		if !isStar {
			give(node.GetSetToDefault() != nil, func(to TargetColumn) value { return w.stored("VALUES", node, to) })
		}
		for _, o := range expanded {
			give(false, func(to TargetColumn) value { return w.assign(o.value, to.Column) })
		}
	}
	if given < len(c.TargetList) {
		w.failf(nowhere, pgerr.SyntaxError, "INSERT has more target columns than expressions")
	}
	return newRow(values, target, c.Override)
}

// sought returns what is known of the target's rows that a MERGE can match: what ON says
// of them alone, and that a column which it equates with the source has one of its values.
func (w *walker) sought(p Part, table fromItem, alias string, on value, source string) filter.Condition {
	scan := table.sources[0].columns[0].origin.scan
	terms := []filter.Condition{scan.condition()}
	for _, term := range conjuncts(on) {
		for i, own := range term.equated {
			other := term.equated[1-i]
			isKey := own.column != nil && own.column.origin != nil && own.column.origin.scan == scan
			if isKey && p.Among != nil && other.traits == hasColumn && !strings.Contains(other.SQL, alias) && sortAlike(own.Type, other.Type) {
				terms = append(terms, must(p.Among(own.column.origin.name, w.plan.fill("SELECT "+other.SQL+" FROM "+source), other.Type)))
			}
		}
	}
	return conjunction(terms)
}

// sortAlike reports whether the values of two types keep their order when they are compared.
func sortAlike(a, b pgdata.Type) bool {
	exact := func(t pgdata.Type) bool { return t.Kind.Integer() || t.Kind == pgdata.Decimal }
	return a.Kind == b.Kind || exact(a) && exact(b)
}
