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

const series = "generate_series($1, $2)"

var timed = "generate_series($1, $2, " + unless("$3 = INTERVAL 0 DAY", pgerr.InvalidParameterValue, "step size cannot equal zero", "$3") + ")"

var stepped = "generate_series($1, $2, " + unless("$3 = 0", pgerr.InvalidParameterValue, "step size cannot equal zero", "$3") + ")"

func rowsOf(p parameter) parameter { return parameter{typ: pgdata.ListOf(p.typ)} }

var jsonKeys = one(is(textArray, "json_keys("+checked("OBJECT")+")", jsonType))

// setReturning is the allow-list of functions that return rows. Each form gives them as a list.
var setReturning = map[string][]form{
	"generate_series": {
		seriesOf(integer, series, seriesLength, integer, integer), seriesOf(integer, stepped, steppedLength, integer, integer, integer),
		seriesOf(bigint, series, seriesLength, bigint, bigint), seriesOf(bigint, stepped, steppedLength, bigint, bigint, bigint),
		written(numericSeries, exact, exact), written(numericSeries, exact, exact, exact),
		seriesOf(timestamp, timed, timesLength, strictTimestamp, timestamp, interval),
		seriesOf(timestamptz, timed, timesLength, timestamptz, timestamptz, interval),
	},
	"unnest":                one(gives(firstType, "$1", anyArray)),
	"generate_subscripts":   one(is(rowsOf(integer), "generate_series(1, CASE WHEN $2 = 1 THEN len($1) END)", anyArray, integer)),
	"string_to_table":       splits,
	"regexp_split_to_table": splitsByPattern,
	"regexp_matches": {
		is(rowsOf(textArray), allMatches("$2", "''"), text, pattern), is(rowsOf(textArray), allMatches("$2", "$3"), text, pattern, text),
	},

	"_pg_expandarray": expandArray, "pg_partition_ancestors": partitionAncestors, "pg_options_to_table": optionsToTable,

	"json_array_elements": elementsOf(jsonType, jsonType), "jsonb_array_elements": elementsOf(looseJSONB, jsonbType),
	"json_array_elements_text": elementsOf(jsonType, text), "jsonb_array_elements_text": elementsOf(looseJSONB, text),
	"json_each": membersOf(jsonType, jsonType), "jsonb_each": membersOf(looseJSONB, jsonbType),
	"json_each_text": membersOf(jsonType, text), "jsonb_each_text": membersOf(looseJSONB, text),
	"json_object_keys": jsonKeys, "jsonb_object_keys": jsonKeys,
}

// rangeFunction translates functions in FROM, which may refer to the items on their left.
func (w *walker) rangeFunction(r *pg.RangeFunction, left []*source) fromItem {
	defer w.ascend(w.descend())
	if item, ok := w.catalogRows(r); ok && len(r.Coldeflist) == 0 {
		return item
	}
	w.scope = &scope{outer: w.scope.outer, frame: w.frame, sources: left}
	var (
		lists   []value
		columns []pgdata.Column
		records bool   // the statement defines its columns
		streams string // a table function that gives the rows without making a list
	)
	for _, item := range r.Functions {
		parts := item.GetList().GetItems()
		call, definitions := parts[0].GetFuncCall(), r.Coldeflist
		if len(parts) > 1 && parts[1].GetNode() != nil {
			definitions = parts[1].GetList().GetItems()
		}
		if len(definitions) > 0 {
			w.refuse(call == nil, nowhere, "a column definition list")
			more, defined := w.records(call, definitions)
			lists, columns, records = append(lists, more...), append(columns, defined...), true
			continue
		}
		if call != nil {
			if routine, ok := w.routine(nameOf(call.Funcname)); ok {
				w.refuse(r.Ordinality || len(r.Functions) > 1, call.Location, "WITH ORDINALITY or ROWS FROM for this function")
				return w.rows(call, routine, r.Alias)
			}
		}
		var more []value
		more, streams = w.functionRows(parts[0])
		w.addRelations(len(more))
		for _, list := range more {
			// A function that gives rows of several fields has a column for each.
			if row := elementType(list.Type); row.Kind == pgdata.Struct && givesColumns(columnName(parts[0])) {
				for _, f := range row.Fields {
					lists = append(lists, mapList(list, func(e value) value { return w.field(e, f.Name) }))
					columns = append(columns, pgdata.Column(f))
				}
				continue
			}
			lists = append(lists, list)
			columns = append(columns, pgdata.Column{Name: resultName(columnName(parts[0])), Type: elementType(list.Type)})
		}
	}
	name := columnName(r.Functions[0].GetList().GetItems()[0])
	switch {
	case len(columns) > 1 || records:
		streams = ""
	case r.Alias != nil && resultName(name) == name:
		columns[0].Name = r.Alias.Aliasname
	}
	if r.Ordinality {
		columns = append(columns, pgdata.Column{Name: "ordinality", Type: bigint.typ})
	}
	alias := w.generate("rows")
	sql := "(" + zip(lists, streams, r.Ordinality) + ") AS " + alias + "(" + strings.Join(engineNames(columns), ", ") + ")"
	s := newSource(name, alias, columns)
	s.scalar = len(columns) == 1 && !records
	return fromItem{sources: []*source{w.rename(s, r.Alias)}, render: func() string { return sql }}
}

// givesColumns reports whether a function's rows have fields that FROM shows as columns.
func givesColumns(function string) bool { return function != "unnest" && setReturning[function] != nil }

// resultName names the one column of a function in FROM. A name that is not the
// function's own is declared by it, and stays under an alias.
func resultName(function string) string {
	if strings.HasSuffix(strings.TrimSuffix(function, "_text"), "_array_elements") {
		return "value"
	}
	return function
}

// functionRows returns the rows of a function in FROM, as a list for each column.
func (w *walker) functionRows(node *pg.Node) (lists []value, streams string) {
	defer w.ascend(w.descend())
	w.list, w.barred = nil, "the arguments of a function in FROM"
	call := node.GetFuncCall()
	if call == nil || !nameOf(call.Funcname).system() || setReturning[nameOf(call.Funcname).Name] == nil {
		return []value{w.array([]value{w.rowwise("functions in FROM", node)}, nowhere)}, ""
	}
	args := w.positional(call)
	all := derive("", pgdata.Type{}, args...).traits
	if all&(hasAggregate|hasWindow|hasSet) != 0 {
		w.failf(call.Location, pgerr.FeatureNotSupported, "aggregate, window and set-returning functions are not allowed in functions in FROM")
	}
	groups, name := [][]value{args}, nameOf(call.Funcname).Name
	if name == "unnest" && len(args) > 1 {
		groups = slices.Collect(slices.Chunk(args, 1))
	}
	for _, group := range groups {
		list, _ := w.function(call, group)
		lists = append(lists, list)
	}
	if name == "generate_series" {
		streams = seriesRows(args, lists[0])
	}
	return lists, streams
}

// zip returns a query that reads lists side by side.
func zip(lists []value, streams string, ordinality bool) string {
	if streams != "" {
		element := duck.Cast("s.v", lists[0].Type.Elem())
		if ordinality {
			return "SELECT " + element + ", s.n FROM " + streams + " WITH ORDINALITY AS s(v, n)"
		}
		return "SELECT " + element + " FROM " + streams + " AS s(v)"
	}
	var named, unnested, lengths []string
	for i, list := range lists {
		name := `"list#` + strconv.Itoa(i) + `"`
		named, unnested, lengths = append(named, list.SQL+" AS "+name), append(unnested, "unnest("+name+")"), append(lengths, "len("+name+")")
	}
	if ordinality {
		unnested = append(unnested, "unnest(generate_series(1, greatest("+strings.Join(lengths, ", ")+")))")
	}
	return "SELECT " + strings.Join(unnested, ", ") + " FROM (SELECT " + strings.Join(named, ", ") + ")"
}
