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
	micros := "date_part('microseconds', $1)"
	rounded := expand("($1 + to_microseconds(("+micros+" + "+unit+" / 2) / "+unit+" * "+unit+" - "+micros+"))", v)
	return derive(duck.Cast(rounded, v.Type), v.Type, v)
}

// intervalWithUnit translates INTERVAL '3' DAY.
func (w *walker) intervalWithUnit(c *pg.TypeCast) (value, bool) {
	count := c.Arg.GetAConst().GetSval().GetSval()
	if _, err := strconv.Atoi(count); err != nil || len(c.TypeName.Typmods) != 1 ||
		len(c.TypeName.ArrayBounds) > 0 || nameOf(c.TypeName.Names) != (Name{systemSchema, "interval"}) {
		return value{}, false
	}
	// The grammar gives the unit as a bit of PostgreSQL's field mask.
	units := map[int32]string{1 << 1: "months", 1 << 2: "years", 1 << 3: "days", 1 << 10: "hours", 1 << 11: "minutes", 1 << 12: "seconds"}
	unit, ok := units[c.TypeName.Typmods[0].GetAConst().GetIval().GetIval()]
	if !ok {
		return value{}, false
	}
	return w.constant(count+" "+unit, interval.typ), true
}

// timeField returns a field of a date, time or interval, and how many fractional digits it has.
func (w *walker) timeField(args []value) (sql string, scale uint8) {
	if f := familyOf(args[1].Type); f != unknowns && f != instants && f != times && f != intervals {
		w.failf(nowhere, pgerr.UndefinedFunction, "function extract(text, %s) does not exist", label(args[1].Type))
	}
	field, ok := w.constantText(args[0], "a field of a time")
	if !ok {
		return "NULL", 0
	}
	switch field = strings.ToLower(field); field {
	case "second", "seconds", "sec", "secs", "s":
		return expand("(date_part('microseconds', $1) * 0.000001)", args[1]), 6
	case "millisecond", "milliseconds", "msec", "msecs", "ms":
		return expand("(date_part('microseconds', $1) * 0.001)", args[1]), 3
	case "epoch", "julian":
		if args[1].Type.Kind != pgdata.Date {
			scale = 6
		}
	}
	return "date_part(" + duck.Quote(field) + ", " + args[1].SQL + ")", scale
}

func extract(w *walker, args []value) value {
	const wholeDigits = 14 // of the latest epoch
	sql, scale := w.timeField(args)
	t := pgdata.DecimalOf(wholeDigits+scale, scale)
	return derive(duck.Cast(sql, t), t, args...)
}

// truncating is a template for date_trunc. The engine begins centuries and millennia a year early.
func truncating(moment string) string {
	return "CASE WHEN lower($1) IN ('century', 'centuries', 'millennium', 'millennia') THEN date_trunc($1, " + moment +
		" - INTERVAL 1 YEAR) + INTERVAL 1 YEAR ELSE date_trunc($1, " + moment + ") END"
}

// truncate writes date_trunc, plainly for a constant unit that needs no correction.
func truncate(_ *walker, args []value) value {
	template, t := truncating("$2"), args[1].Type
	if unit := args[0].Literal; unit != nil && !strings.HasPrefix(strings.ToLower(*unit), "cent") && !strings.HasPrefix(strings.ToLower(*unit), "millen") {
		template = "date_trunc($*)"
	}
	v := derive(duck.Cast(expand(template, args...), t), t, args...)
	v.rounded = roundedByUnit(args[0], args[1])
	return v
}

func datePart(w *walker, args []value) value {
	sql, _ := w.timeField(args)
	return derive(duck.Cast(sql, float8.typ), float8.typ, args...)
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
