package translate

import (
	"strconv"
	"strings"
	"unicode"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// limitedInterval translates a cast to a type such as INTERVAL DAY TO SECOND(2).
func (w *walker) limitedInterval(c *pg.TypeCast) (value, bool) {
	modifiers := c.TypeName.Typmods
	if len(modifiers) == 0 || len(c.TypeName.ArrayBounds) > 0 || nameOf(c.TypeName.Names) != (Name{systemSchema, "interval"}) {
		return value{}, false
	}
	// The grammar gives the fields as bits of PostgreSQL's mask, and all bits for none.
	const all = 1<<15 - 1
	var fields datetime.Fields
	mask, digits := modifiers[0].GetAConst().GetIval().GetIval(), int32(maxTimePrecision)
	for bit, unit := range map[int]datetime.Unit{2: datetime.Year, 1: datetime.Month, 3: datetime.Day, 10: datetime.Hour, 11: datetime.Minute, 12: datetime.Second} {
		if mask == all || mask&(1<<bit) == 0 {
			continue
		}
		fields.From = max(fields.From, unit)
		if fields.To == datetime.NoUnit || unit < fields.To {
			fields.To = unit
		}
	}
	if len(modifiers) > 1 {
		digits = min(max(modifiers[1].GetAConst().GetIval().GetIval(), 0), digits)
	}
	v, from, to, kept := w.expr(c.Arg), fields.From.String(), fields.To.String(), strconv.Itoa(int(digits))
	if v.untyped && v.Literal != nil {
		limited, err := new(pgfunc.Caller).Call(pgfunc.LimitInterval, []pgfunc.Text{{Value: *v.Literal}, {Value: from}, {Value: to}, {Value: kept}})
		if err != nil {
			fail(w.at(v.location, err))
		}
		return w.constant(limited.Value, interval.typ), true
	}
	if v.Type.Kind != pgdata.Text {
		v = w.cast(v, interval.typ, c.Location)
	}
	return derive(duck.Cast(duck.Call(pgfunc.LimitInterval, digitsOf(v.SQL), duck.Quote(from), duck.Quote(to), duck.Quote(kept)), interval.typ), interval.typ, v), true
}

func justifying(what string) []form {
	return one(is(interval, duck.Call(pgfunc.Justify, digitsOf("$1"), duck.Quote(what)), interval))
}

// moving returns the form of an instant plus or minus an interval. PostgreSQL moves it by
// months, days and time in that order; the engine does so only forwards.
func moving(operator string, params ...parameter) form {
	return written(func(w *walker, args []value) value {
		span, moment := args[1], args[0]
		if moment.Type.Kind == pgdata.Interval {
			span, moment = moment, span
		}
		template := "((($2 " + operator + " to_months((date_part('year', $1) * 12 + date_part('month', $1))::INTEGER)) " + operator +
			" to_days(date_part('day', $1)::INTEGER)) " + operator + " to_microseconds(" + intervalMicros + "::BIGINT))"
		if span.Literal != nil {
			s, err := datetime.Interval(*span.Literal, datetime.Fields{})
			if err == nil && (s.Months == 0 && s.Days == 0 || s.Micros == 0 && (s.Months == 0 || s.Days == 0)) {
				template = "($2 " + operator + " $1)"
			}
		}
		if w.storing && len(span.SQL) <= maxRepeated { // the moment is written once, however long it is
			return derive(fill(template, []value{span, moment}), timestamptz.typ, args...)
		}
		return derive(expand(template, span, moment), timestamptz.typ, args...)
	}, params...)
}

const clockAsInterval = "to_microseconds(epoch_us(DATE '1970-01-01' + $1))"

// binned is a template for date_bin.
var binned = "time_bucket(" + unless("date_part('year', $1) <> 0 OR date_part('month', $1) <> 0", pgerr.FeatureNotSupported,
	"timestamps cannot be binned into intervals containing months or years",
	unless("$1 <= INTERVAL 0 DAY", pgerr.DatetimeOverflow, "stride must be greater than zero", "$1")) + ", $2, $3)"

// yearOfEra is a template for a year that is negative before Christ, with no year zero.
var yearOfEra = unless("$1 = 0", pgerr.DatetimeOverflow, "date field value out of range: there is no year 0", "$1 + CAST($1 < 0 AS INTEGER)")

// makeInstant is make_timestamptz. Its zone is read as that of a literal is.
func makeInstant(w *walker, args []value) value {
	wall := derive(expand("make_timestamp("+yearOfEra+", $2, $3, $4, $5, $6)", args[:6]...), timestamp.typ, args...)
	if len(args) == 6 {
		return w.convert(wall, timestamptz.typ)
	}
	if name := args[6].Literal; w.storing && name != nil && strings.IndexFunc(*name, unicode.IsLetter) == 0 {
		return atZone(w, []value{args[6], wall})
	}
	zone := expand(unless(`regexp_matches($1, '^\d')`, pgerr.InvalidParameterValue, `a numeric time zone must begin with "-" or "+"`, "$1"), args[6])
	return w.convert(derive("("+digitsOf(wall.SQL)+" || ' ' || "+zone+")", text.typ, args...), timestamptz.typ)
}

const overlapping = "CASE WHEN ($1 <= $2) IS NOT NULL AND ($3 <= $4) IS NOT NULL THEN least($1, $2) = least($3, $4) OR " +
	"least($1, $2) < greatest($3, $4) AND least($3, $4) < greatest($1, $2) END"

// overlaps returns the forms of OVERLAPS, in which a period is two times, or a time and a length.
func overlaps() (forms []form) {
	write := func(w *walker, args []value) value {
		return truth(share(args, func(a []value) string {
			for _, i := range []int{1, 3} {
				if a[i].Type.Kind == pgdata.Interval {
					a[i] = w.operator("+", a[i-1], a[i], nowhere)
				}
			}
			return fill(overlapping, a)
		}), args...)
	}
	for _, p := range []parameter{timestamptz, clock} {
		forms = append(forms, written(write, p, p, p, p), written(write, p, interval, p, interval), written(write, p, p, p, interval), written(write, p, interval, p, p))
	}
	return forms
}
