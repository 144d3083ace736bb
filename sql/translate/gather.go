package translate

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// This file has the aggregates that are worked out from a list of their arguments, as the engine lacks them.

const present = `nullif(list_filter($1, lambda "item#": "item#" IS NOT NULL), [])`

// joining is string_agg for bytea, or with a separator that differs from row to row.
func joining(t pgdata.Type) form {
	part, whole := `CASE WHEN "n#" = 1 THEN "item#".f1 ELSE coalesce("item#".f2, '') || "item#".f1 END`, "$1"
	if t.Kind == pgdata.Blob {
		part, whole = "hex("+part+")", "unhex($1)"
	}
	return form{sql: "array_agg", write: func(_ *walker, all []value) value {
		joined := expand(`array_to_string(list_transform(nullif(list_filter($1, lambda "item#": "item#".f1 IS NOT NULL), []), lambda "item#", "n#": `+part+`), '')`, all...)
		return derive(fill(whole, []value{derive(joined, t)}), t, all...)
	}}
}

// joiningWith is string_agg with one separator, which is NULL or computed.
func joiningWith(separator value) form {
	separator.SQL = "coalesce(" + separator.SQL + ", '')"
	return form{sql: "array_agg", write: func(w *walker, all []value) value {
		return joinArray(w, []value{derive(expand(present, all...), textArray.typ, all...), separator})
	}}
}

// interpolated is percentile_cont of a sorted list of intervals.
func (w *walker) interpolated(sorted, fraction value) value {
	fraction.SQL = expand(unless("$1 < 0 OR $1 > 1", pgerr.NumericOutOfRange, "percentile value is not between 0 and 1", "$1"), fraction)
	const at = "($2 * (len($1) - 1))"
	const below, above = "$1[CAST(floor(" + at + ") AS BIGINT) + 1]", "$1[CAST(ceil(" + at + ") AS BIGINT) + 1]"
	values := derive(expand(present, sorted), sorted.Type, sorted)
	return derive(expand("("+below+" + ("+above+" - "+below+") * ("+at+" - floor("+at+")))", values, fraction), interval.typ, sorted)
}

// extreme is GREATEST or LEAST for values that the engine's would compare wrongly, or give back in another form.
func (w *walker) extreme(operator string, args []value, t pgdata.Type) value {
	if w.storing { // where there can be no lambda
		best := args[0]
		for _, next := range args[1:] {
			best = derive(expand("CASE WHEN $1 IS NULL OR $2 "+operator+" $1 THEN $2 ELSE $1 END", best, next), t, best, next)
		}
		return best
	}
	next, best := w.ordered(derive(`"item#"`, t)), w.ordered(derive(`"best#"`, t))
	list := derive("list_value("+commas(args)+")", listOf(t), args...)
	return derive(expand("list_reduce("+present+`, lambda "best#", "item#": CASE WHEN `+infix(operator, next, best)+` THEN "item#" ELSE "best#" END)`, list), t)
}

// filtered translates FILTER, and makes the arguments wait for it: the engine would evaluate them for every row.
func (w *walker) filtered(call *pg.FuncCall, args []value, keys []sortKey) string {
	if call.AggFilter == nil {
		return ""
	}
	condition := w.boolean(w.expr(call.AggFilter), "FILTER")
	mayFail := func(v value) bool { return v.column == nil && v.traits != 0 }
	if condition.traits&hasVolatile == 0 && (slices.ContainsFunc(args, mayFail) || slices.ContainsFunc(keys, func(k sortKey) bool { return mayFail(k.value) })) {
		guarded := func(sql string, of value) string {
			if sql == "" || of.traits == 0 {
				return sql
			}
			return "CASE WHEN " + condition.SQL + " THEN " + sql + " END"
		}
		for i, a := range args {
			args[i].SQL = guarded(a.SQL, a)
		}
		for i, k := range keys {
			keys[i].SQL, keys[i].rank = guarded(k.SQL, k.value), guarded(k.rank, k.value)
		}
	}
	return " FILTER (WHERE " + condition.SQL + ")"
}
