package translate

import (
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// This file has the functions that make much of little: series and long strings.

// few is as many rows or characters as are made without asking.
const few = 2048

// Generates reports whether what has been translated makes rows of its own, by a
// series or by recursion, that are not known to be few.
func (w *Walk) Generates() bool { return w.generates }

func integerOf(v value) (float64, bool) {
	if v.Literal == nil || v.known() && !v.Type.Kind.Integer() {
		return 0, false
	}
	n, err := strconv.ParseInt(*v.Literal, 10, 64)
	return float64(n), err == nil
}

func fewRows(bounds []value) bool {
	from, fromKnown := integerOf(bounds[0])
	to, toKnown := integerOf(bounds[1])
	return fromKnown && toKnown && max(to-from, from-to) <= few
}

// asking returns a template whose call waits for a condition. That goes in an argument,
// since the planner works out a call of constants even in a branch that is not taken.
func asking(template, condition string) string {
	return strings.Replace(template, "($1, $2", "($1, CASE WHEN "+condition+" THEN $2 END", 1)
}

// seriesOf is a form of generate_series. length is a template for its number of rows.
func seriesOf(element parameter, template, length string, params ...parameter) form {
	f := is(rowsOf(element), template, params...)
	f.write = func(w *walker, args []value) value {
		if fewRows(args) {
			return f.finish(expand(template, args...), args)
		}
		w.generates = true
		return f.finish(expand(asking(template, duck.FitsList("("+length+")")), args...), args)
	}
	return f
}

const (
	seriesLength  = "$2::DOUBLE - $1::DOUBLE"
	steppedLength = "coalesce(($2::DOUBLE - $1::DOUBLE) / nullif($3, 0), 0)"
	timesLength   = "coalesce((epoch($2) - epoch($1)) / nullif(epoch($3), 0), 0)"
)

// seriesRows returns a table function for a series, which makes no list, or "" if
// its arguments do not allow one.
func seriesRows(args []value, list value) string {
	switch {
	case derive("", pgdata.Type{}, args...).traits != 0 || !elementType(list.Type).Kind.Integer():
		return ""
	case len(args) > 2:
		return fill(stepped, args)
	}
	return fill(series, args)
}

// loneSeries returns the call of generate_series that alone gives a query its rows, if
// there is one. The query is then the same as one with that call in FROM.
func (w *walker) loneSeries(stmt *pg.SelectStmt) (lone *pg.FuncCall) {
	if stmt.FromClause != nil || stmt.WhereClause != nil || stmt.GroupClause != nil || stmt.HavingClause != nil {
		return nil
	}
	alone := true
	visit := func(m proto.Message) bool {
		call, ok := m.(*pg.FuncCall)
		if !ok {
			_, isSubquery := m.(*pg.SelectStmt)
			return !isSubquery
		}
		name := nameOf(call.Funcname)
		if _, isRoutine := w.routine(name); name.Name == "generate_series" && name.system() && lone == nil {
			lone = call
		} else if isRoutine || call.Over != nil || setReturning[name.Name] != nil || aggregates[name.Name] != nil || orderedSets[name.Name] != nil {
			alone = false
		}
		return true
	}
	for _, nodes := range [][]*pg.Node{stmt.TargetList, stmt.SortClause, stmt.DistinctClause} {
		for _, node := range nodes {
			if node.GetResTarget().GetVal().GetAConst() == nil {
				Visit(node, visit)
			}
		}
	}
	if !alone {
		return nil
	}
	return lone
}

// streamed returns the rows of a select list's lone series, as a column of its FROM.
func (w *walker) streamed(call *pg.FuncCall, args []value, list value) (value, bool) {
	if w.list == nil || w.list.series != call || fewRows(args) {
		return value{}, false
	}
	rows := seriesRows(args, list)
	if rows == "" {
		return value{}, false
	}
	alias, element := w.generate("series"), elementType(list.Type)
	w.list.from = rows + " AS " + alias + "(v)"
	v := derive(duck.Cast(alias+".v", element), element)
	v.traits = hasColumn
	return v, true
}

// longestStored bounds the strings of a default or a constraint, which cannot ask for the limit.
const longestStored = "268435456"

const repeatedBytes = "strlen($1) * $2::DOUBLE"

// lengthening is a form whose second argument decides how long its string is. bytes is
// a template for that length.
func lengthening(template, bytes string, params ...parameter) form {
	repeats := bytes == repeatedBytes
	f := is(text, template, params...)
	f.write = func(w *walker, args []value) value {
		checked := asking(template, duck.FitsText(bytes))
		n, known := integerOf(args[1])
		switch {
		case known && n <= few && (!repeats || args[0].Literal != nil && n*float64(len(*args[0].Literal)) <= few):
			checked = template
		case w.noSubquery != "":
			checked = asking(template, unless(bytes+" > "+longestStored, pgerr.ProgramLimitExceeded, "requested length too large", "true"))
		}
		return f.finish(expand(checked, args...), args)
	}
	return f
}
