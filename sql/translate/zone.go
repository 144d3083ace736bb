package translate

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// localEnv is an Env that has a time zone and a DateStyle. Any other is in UTC, and puts the month first.
type localEnv interface{ Dates() datetime.Reader }

func (w *walker) dates() *datetime.Reader {
	var r datetime.Reader
	if local, ok := w.env.(localEnv); ok {
		r = local.Dates()
	}
	if r.Order == datetime.NoOrder {
		r.Order = datetime.MDY
	}
	if w.env != nil {
		r.Now = w.env.Now
	}
	return &r
}

func isTemporal(t pgdata.Type) bool { return t.Kind >= pgdata.Date && t.Kind <= pgdata.Interval }

// storedTime is all that a check constraint can read, since it cannot call out of the engine.
const storedTime = `'(?i)\s*(\d{4}[-/]\d\d?[-/]\d\d?)?[ T]?(\d+:\d\d(:\d\d(\.\d+)?)?(Z| UTC| ?[+-]\d\d(:?\d\d)?)?)?\s*` +
	`|-?infinity|(\s*-?\d+(\.\d+)? ?[a-z]+)+( \d+:\d\d:\d\d)?'`

// textAsTime casts text to a date, a time or an interval.
func (w *walker) textAsTime(v value, t pgdata.Type) value {
	switch {
	case v.Literal != nil && v.traits == 0:
		if constant, err := catch(func() string { return w.literalOf(*v.Literal, t) }); err == nil {
			return derive(constant, t)
		}
	case w.storing:
		return derive(duck.Cast(expand(unless("NOT regexp_full_match($1, "+storedTime+")", pgerr.InvalidDatetimeFormat,
			"a check constraint reads dates and times only in the form of ISO 8601", "$1"), v), t), t, v)
	}
	dates, now := w.dates(), "'0'"
	if dates.Now != nil {
		now = duck.Quote(strconv.FormatInt(dates.Now().UnixMicro(), 10))
	}
	kind := duck.Quote(strconv.Itoa(int(t.Kind)))
	template := duck.Cast(duck.Call(pgfunc.ReadTime, "$1", kind, duck.Quote(dates.Order.String()), "current_setting('TimeZone')", now), t)
	// The engine is quicker at the usual forms.
	if usual, ok := map[pgdata.Kind]string{pgdata.Date: "'2___-__-__'", pgdata.Timestamp: "'2___-__-__ __:__:__'"}[t.Kind]; ok {
		template = "coalesce(CASE WHEN $1 LIKE " + usual + " THEN TRY_" + duck.Cast("$1", t) + " END, " + template + ")"
	}
	return derive(expand(template, v), t, v)
}

// atZone is AT TIME ZONE, by a zone's name or by an interval east of UTC.
func atZone(w *walker, args []value) value {
	zone, moment := args[0], args[1]
	f, shifted, wall := is(timestamptz, ""), "timezone('UTC', $2 - EAST)", "'true'"
	if moment.Type.Kind == pgdata.TimestampTZ {
		f, shifted, wall = is(timestamp, ""), "(timezone('UTC', $2) + EAST)", "'false'"
	}
	east := "to_seconds(" + duck.Cast(duck.Call(pgfunc.ZoneOffset, "$1", "CAST(CASE WHEN isfinite($2) THEN epoch_us($2) ELSE 0 END AS VARCHAR)", wall), bigint.typ) + ")"
	switch {
	case zone.Type.Kind == pgdata.Interval:
		east = unless("date_part('year', $1) <> 0 OR date_part('month', $1) <> 0 OR date_part('day', $1) <> 0",
			pgerr.InvalidParameterValue, "an interval time zone must not include months or days", "$1")
	case zone.Literal != nil:
		switch found := must(w.dates().ZoneNamed(*zone.Literal)); {
		case found.Location == nil:
			east = "to_seconds(" + strconv.FormatInt(found.East, 10) + ")"
		case !found.Standard || w.storing:
			return f.finish("timezone("+duck.Quote(found.Location.String())+", "+moment.SQL+")", args)
		}
	case w.storing:
		return f.finish(expand("timezone($*)", zone, moment), args)
	}
	return f.finish(expand(strings.Replace(shifted, "EAST", east, 1), zone, moment), args)
}

// recalled returns a literal of a stored expression as it was meant. One that was not fixed
// when it was stored is from a version that always put the month first.
func (w *walker) recalled(literal string, t pgdata.Type) string {
	dates := w.dates()
	if dates.Order == datetime.MDY {
		return literal
	}
	dates.Order = datetime.MDY
	return fixed(dates, literal, t)
}

// fixed returns a literal of a type in a form that means the same in every session, and at any time.
func fixed(dates *datetime.Reader, literal string, t pgdata.Type) string {
	if t.IsArray() && isTemporal(t.Elem()) {
		items, err := pgdata.ParseArray(literal)
		if err != nil || slices.ContainsFunc(items, func(item pgdata.Item) bool { return item.Array != nil }) {
			return literal
		}
		return "{" + duck.Join(items, func(item pgdata.Item) string {
			if item.Null {
				return "NULL"
			}
			return strconv.Quote(strings.Join(strings.Fields(fixed(dates, item.Text, t.Elem())), " "))
		}) + "}"
	}
	if !isTemporal(t) {
		return literal
	}
	here, err := pgfunc.EngineTime(dates, literal, t.Kind)
	for _, order := range []datetime.Order{datetime.DMY, datetime.YMD} {
		elsewhere := datetime.Reader{Order: order, Zone: time.FixedZone("", 1)}
		if there, failure := pgfunc.EngineTime(&elsewhere, literal, t.Kind); err == nil && (failure != nil || there != here) {
			return here
		}
	}
	return literal
}
