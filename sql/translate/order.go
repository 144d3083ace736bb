package translate

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// This file has the rules of GROUP BY, DISTINCT ON and ORDER BY that the engine lacks.

// ordered returns what compares as a value should. That is the value itself, but for jsonb.
func (w *walker) ordered(v value) value {
	if !isJSONB(v.Type) || w.storing {
		return v
	}
	return derive(duck.Call(pgfunc.JSONBOrder, digitsOf(v.SQL)), text.typ, v)
}

// groupBy translates GROUP BY. It also returns the expressions by which every row is grouped.
func (w *walker) groupBy(nodes []*pg.Node, outputs []output) (sql string, always []string) {
	return duck.Join(nodes, func(node *pg.Node) string {
		item := w.groupItems([]*pg.Node{node}, outputs)
		if position, err := strconv.Atoi(item); err == nil {
			always = append(always, outputs[position-1].SQL)
		} else {
			always = append(always, item)
		}
		return item
	}), always
}

// dependents returns more items for GROUP BY: the columns that some SQL reads of each table
// whose primary key is grouped. They split no group.
func (w *walker) dependents(grouped []string, reader string) (sql string) {
	for _, s := range w.scope.sources {
		if len(s.key) == 0 || slices.ContainsFunc(s.key, func(column string) bool { return !slices.Contains(grouped, column) }) {
			continue
		}
		for _, c := range s.columns {
			if strings.Contains(reader, c.sql) && !slices.Contains(grouped, c.sql) {
				sql += ", " + c.sql
			}
		}
		if s.witnessed {
			sql += ", " + s.alias + "." + presence
		}
	}
	return sql
}

// checkDistinctOn fails unless ORDER BY begins with the expressions of DISTINCT ON, or has only some of them.
func (w *walker) checkDistinctOn(distinct []value, keys []sortKey) {
	missing := slices.Clone(distinct)
	for _, k := range keys {
		same := func(v value) bool { return v.SQL == k.SQL }
		if k.traits&hasSubquery != 0 {
			return // two translations of one subquery differ in their generated names
		}
		if len(missing) > 0 && !slices.ContainsFunc(distinct, same) {
			w.failf(nowhere, pgerr.InvalidColumnReference, "SELECT DISTINCT ON expressions must match initial ORDER BY expressions")
		}
		missing = slices.DeleteFunc(missing, same)
	}
}

// drawLast makes a query draw from its sequences after it has sorted and limited its rows.
func (w *walker) drawLast(q *query, keys []sortKey, rows func(outputs string) string) {
	late := make([]bool, len(q.outputs))
	for i, o := range q.outputs {
		isKey := slices.ContainsFunc(keys, func(k sortKey) bool { return k.SQL == strconv.Itoa(i+1) })
		draws := o.traits&hasDraw != 0 && !isKey
		w.refuse(draws && o.traits&perRow != 0 && len(keys) > 0, nowhere, "with ORDER BY, an expression of both a sequence and a column")
		late[i] = draws && o.traits&perRow == 0
	}
	if !slices.Contains(late, true) {
		return
	}
	alias := w.generate("sorted")
	q.render = func() string {
		inner, outer := slices.Clone(q.outputs), slices.Clone(q.outputs)
		for i, name := range engineNames(columnsOf(q.outputs)) {
			if late[i] {
				inner[i].SQL = "NULL"
			} else {
				outer[i].SQL = alias + "." + name
			}
		}
		return "SELECT " + selectItems(outer) + " FROM (" + rows(selectItems(inner)) + ") AS " + alias
	}
}
