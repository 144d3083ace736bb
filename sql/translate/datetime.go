package translate

import (
	"math"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// valueFunction translates the functions that are written without parentheses.
func (w *walker) valueFunction(f *pg.SQLValueFunction) value {
	var t pgdata.Type
	name := valueFunctionName(f)
	switch name {
	case "current_date":
		t = date.typ
	case "current_time":
		t = pgdata.TimeTZ.Type()
	case "current_timestamp":
		t = timestamptz.typ
	case "localtime":
		return w.roundTime(w.convert(w.convert(w.now(), timestamp.typ), clock.typ), f.Typmod)
	case "localtimestamp":
		t = timestamp.typ
	default:
		v, ok := w.builtin(f, name, nil)
		if !ok {
			w.failf(f.Location, pgerr.UndefinedFunction, "function %s does not exist", name)
		}
		return v
	}
	return w.roundTime(w.convert(w.now(), t), f.Typmod)
}

func valueFunctionName(f *pg.SQLValueFunction) string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(f.Op.String(), "SVFOP_"), "_N"))
}

// roundTime keeps a number of fractional digits of a second, or all if it is negative.
func (w *walker) roundTime(v value, digits int32) value {
	if digits < 0 || digits >= maxTimePrecision {
		return v
	}
	unit := strconv.Itoa(int(math.Pow10(maxTimePrecision - int(digits))))
	micros := "coalesce(date_part('microseconds', $1)::BIGINT, 0)" // an infinite time has none
	template := "($1 + to_microseconds((" + micros + " + " + unit + " / 2) / " + unit + " * " + unit + " - " + micros + "))"
	if v.Type.Kind == pgdata.Time { // the engine's sum goes round the clock
		template = "CASE WHEN hour($1) >= 23 AND hour(" + template + ") = 0 THEN TIME '24:00' ELSE " + template + " END"
	}
	rounded := expand(template, v)
	return derive(duck.Cast(rounded, v.Type), v.Type, v)
}

func ageToday(w *walker, args []value) value {
	midnight := w.convert(w.convert(w.now(), date.typ), timestamptz.typ)
	return derive(expand("age($*)", midnight, args[0]), interval.typ, args...)
}

// intervalArguments puts the arguments of make_interval, which are optional and may be named, in order.
func (w *walker) intervalArguments(call *pg.FuncCall) []value {
	names := []string{"years", "months", "weeks", "days", "hours", "mins", "secs"}
	args := make([]value, len(names))
	for i, arg := range call.Args {
		if named := arg.GetNamedArgExpr(); named != nil {
			arg, i = named.Arg, slices.Index(names, named.Name)
		}
		if i < 0 || i >= len(args) || args[i].SQL != "" {
			w.failf(call.Location, pgerr.UndefinedFunction, "function make_interval does not take these arguments")
		}
		args[i] = w.expr(arg)
	}
	for i := range args {
		if args[i].SQL == "" {
			args[i] = w.constant("0", integer.typ)
		}
	}
	return args
}
