package translate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// timeField is a field that extract knows.
type timeField struct {
	// of has a letter for each type with the field: Date, Time, timetZ, timeStamp, timestamptz (W) and Interval.
	of string
	// grows says that it is infinite for an infinite time.
	grows bool
	// sql is a template, if the engine's field of that name is another. calendar replaces it for a date or timestamp.
	sql, calendar string
	scale         uint8
}

func noYearZero(field string) string {
	return "(date_part('" + field + "', $1) - CAST(date_part('" + field + "', $1) <= 0 AS INTEGER))"
}

var timeFields = map[string]timeField{
	"microseconds": {of: "TZSWI"},
	"milliseconds": {of: "TZSWI", sql: "(date_part('microseconds', $1) * 0.001)", scale: 3},
	"second":       {of: "TZSWI", sql: "(date_part('microseconds', $1) * 0.000001)", scale: 6},
	"minute":       {of: "TZSWI"}, "hour": {of: "TZSWI"},
	"day": {of: "DSWI"}, "month": {of: "DSWI"}, "quarter": {of: "DSWI"},
	"week": {of: "DSW"}, "dow": {of: "DSW"}, "isodow": {of: "DSW"}, "doy": {of: "DSW"},
	"year":    {of: "DSWI", grows: true, calendar: noYearZero("year")},
	"isoyear": {of: "DSW", grows: true, calendar: noYearZero("isoyear")},
	"decade":  {of: "DSWI", grows: true, calendar: "floor(date_part('year', $1)::DOUBLE / 10)"},
	"century": {of: "DSWI", grows: true}, "millennium": {of: "DSWI", grows: true},
	"julian":   {of: "DSW", grows: true, scale: 6},
	"epoch":    {of: "DTZSWI", grows: true, scale: 6},
	"timezone": {of: "ZW"}, "timezone_hour": {of: "ZW"}, "timezone_minute": {of: "ZW"},
}

func fieldName(written string) string {
	name := strings.ToLower(written)
	if unit := datetime.UnitNamed(name); unit != datetime.NoUnit {
		return unit.String()
	}
	if full, ok := map[string]string{"timezone_h": "timezone_hour", "timezone_m": "timezone_minute", "j": "julian", "jd": "julian", "mm": "minute"}[name]; ok {
		return full
	}
	return name
}

func unknownUnit(name string, t pgdata.Type) error {
	return pgerr.New(pgerr.InvalidParameterValue, "unit %q not recognized for type %s", name, label(t))
}

// fieldOf returns a field of a date, time or interval as a number of a type. infinite is a template
// for that of an infinite time.
func (w *walker) fieldOf(args []value, typeFor func(scale uint8) pgdata.Type, infinite string) value {
	v := args[1]
	if f := familyOf(v.Type); f != unknowns && f != instants && f != times && f != intervals {
		w.failf(nowhere, pgerr.UndefinedFunction, "function extract(text, %s) does not exist", label(v.Type))
	}
	written, ok := w.constantText(args[0], "a field of a time")
	if !ok {
		return nullOf(typeFor(0))
	}
	name, kind := fieldName(written), v.Type.Builtin().Kind
	letter := map[pgdata.Kind]string{pgdata.Date: "D", pgdata.Time: "T", pgdata.TimeTZ: "Z", pgdata.Timestamp: "S", pgdata.TimestampTZ: "W", pgdata.Interval: "I"}[kind]
	f, ok := timeFields[name]
	if !ok {
		fail(unknownUnit(name, v.Type))
	}
	w.refuse(!strings.Contains(f.of, letter), nowhere, "the unit "+strconv.Quote(name)+" for type "+label(v.Type))
	template, onCalendar := f.sql, familyOf(v.Type) == instants
	switch {
	case onCalendar && f.calendar != "":
		template = f.calendar
	case kind == pgdata.TimeTZ && name == "epoch":
		template = "(date_part('epoch', $1) - date_part('timezone', $1))"
	case template == "":
		template = "date_part(" + duck.Quote(name) + ", $1)"
	}
	if kind == pgdata.Date {
		f.scale = 0
	}
	t := typeFor(f.scale)
	if kind == pgdata.TimestampTZ && f.grows && name != "epoch" {
		v = w.convert(v, timestamp.typ) // the engine counts the years of an instant by era
	}
	if onCalendar && name == "epoch" && t.Kind == pgdata.Decimal && kind != pgdata.Date {
		template = "(CAST(epoch_us($1) AS DECIMAL(20,0)) * 0.000001)" // a float has too few digits
	}
	if template = duck.Cast(template, t); onCalendar && f.grows {
		template = "CASE WHEN isinf($1) THEN " + infinite + " ELSE " + template + " END"
	}
	return derive(expand(template, v), t, args...)
}

func extract(w *walker, args []value) value {
	const wholeDigits = 15 // of the latest epoch
	return w.fieldOf(args, func(scale uint8) pgdata.Type { return pgdata.DecimalOf(wholeDigits+scale, scale) },
		duck.Raise(pgerr.FeatureNotSupported, "'an infinite numeric is not supported: use date_part'"))
}

func datePart(w *walker, args []value) value {
	if args[1].Type.Kind == pgdata.Date && args[0].Literal != nil && !strings.Contains(timeFields[fieldName(*args[0].Literal)].of, "D") {
		args[1] = w.convert(args[1], timestamp.typ)
	}
	return w.fieldOf(args, func(uint8) pgdata.Type { return float8.typ }, "CAST(CAST($1 AS VARCHAR) AS DOUBLE)")
}

// eras has a template for the first year of each unit that the engine begins elsewhere.
var eras = map[string]string{
	"decade":     "floor(date_part('year', $2)::DOUBLE / 10) * 10",
	"century":    "floor((date_part('year', $2) - 1)::DOUBLE / 100) * 100 + 1",
	"millennium": "floor((date_part('year', $2) - 1)::DOUBLE / 1000) * 1000 + 1",
}

// truncate is date_trunc of a timestamp or an instant. Its third argument, if any, is the zone.
func truncate(w *walker, args []value) value {
	unit, moment, name := args[0], args[1], ""
	if unit.Literal != nil {
		name = fieldName(*unit.Literal)
		if datetime.UnitNamed(name) == datetime.NoUnit {
			fail(unknownUnit(name, moment.Type))
		}
		unit = w.constant(name, text.typ)
	}
	shortUnits := []string{"microseconds", "milliseconds", "second", "minute", "hour"}
	short := slices.Contains(shortUnits, name)
	zone := w.dates().Zone
	plain := len(args) == 2 && (!short || zone == nil || zone.String() == "UTC")
	var sql string
	switch {
	case name != "" && eras[name] == "" && (moment.Type.Kind != pgdata.TimestampTZ || plain):
		sql = expand("date_trunc($*)", unit, moment)
	case moment.Type.Kind == pgdata.TimestampTZ:
		sql = share(append([]value{unit}, args[1:]...), func(a []value) string {
			local, instant := func(v value) value { return w.convert(v, timestamp.typ) }, func(v value) value { return w.convert(v, timestamptz.typ) }
			if len(a) > 2 {
				a[2].Literal = args[2].Literal
				local = func(v value) value { return atZone(w, []value{a[2], v}) }
				instant = local
			}
			a[0].Literal = unit.Literal
			wall := local(a[1])
			begin := truncate(w, []value{a[0], wall})
			// Below a day it keeps its offset, so the hour that the clocks repeat is two hours.
			kept := fill("CASE WHEN isinf($1) THEN $1 ELSE make_timestamptz(epoch_us($1) - epoch_us($2) + epoch_us($3)) END", []value{a[1], wall, begin})
			switch {
			case short:
				return kept
			case name != "":
				return instant(begin).SQL
			}
			return "CASE WHEN list_contains(" + duck.Texts(shortUnits) + ", lower(" + a[0].SQL + ")) THEN " + kept + " ELSE " + instant(begin).SQL + " END"
		})
	case name != "":
		sql = expand("CASE WHEN isinf($2) THEN $2 ELSE make_timestamp(CAST("+eras[name]+" AS BIGINT), 1, 1, 0, 0, 0) END", unit, moment)
	default:
		sql = expand("CASE WHEN lower($1) IN ('century', 'centuries', 'millennium', 'millennia') "+
			"THEN date_trunc($1, $2 - INTERVAL 1 YEAR) + INTERVAL 1 YEAR ELSE date_trunc($1, $2) END", unit, moment)
	}
	v := derive(duck.Cast(sql, moment.Type), firstType(args[1:]), args...)
	if len(args) == 2 {
		v.rounded = roundedByUnit(unit, moment)
	}
	return v
}
