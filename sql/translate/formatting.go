package translate

import (
	"strconv"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgfunc"
)

func digitsOf(sql string) string { return duck.Cast(sql, text.typ) }

// textsIn reads the array that a function of pgfunc gives.
func textsIn(sql string) string { return "from_json(" + sql + `, '["VARCHAR"]')` }

// intervalMicros is a template for the part of an interval that is neither months nor days.
const intervalMicros = "((date_part('hour', $1) * 60 + date_part('minute', $1)) * 60000000 + date_part('microseconds', $1))"

func formatTime(micros, zone string) string {
	return duck.Call(pgfunc.FormatTime, digitsOf(micros), "nullif($2, '')", zone)
}

var toChar = []form{
	is(text, formatTime("epoch_us($1)", "''"), strictTimestamp, text),
	is(text, formatTime("epoch_us($1)", "current_setting('TimeZone')"), timestamptz, text),
	is(text, duck.Call(pgfunc.FormatInterval, digitsOf("date_part('year', $1) * 12 + date_part('month', $1)"),
		digitsOf("date_part('day', $1)"), digitsOf(intervalMicros), "$2"), interval, text),
	is(text, duck.Call(pgfunc.FormatInterval, "'0'", "'0'", digitsOf(intervalMicros), "$2"), clock, text),
	is(text, duck.Call(pgfunc.FormatNumber, digitsOf("$1"), "$2", "'false'"), decimal, text),
	is(text, duck.Call(pgfunc.FormatNumber, digitsOf("$1"), "$2", "'false'"), anyInteger, text),
	is(text, duck.Call(pgfunc.FormatNumber, digitsOf("$1"), "$2", "'true'"), anyNumber, text),
}

// quotient divides two decimals exactly, and rounds the result once.
func (w *walker) quotient(l, r value, scale uint8) value {
	a, b, t := decimalFor(l), decimalFor(r), pgdata.DecimalOf(pgdata.MaxPrecision, scale)
	digits := derive(strconv.Itoa(int(scale)), integer.typ)
	template := duck.Call(pgfunc.Divide, digitsOf("$1"), digitsOf("$2"), digitsOf("$3"))
	// The engine is far faster, but must be sure from the types that all digits fit.
	if wholeDigits(a)+int(b.Scale)+int(scale) <= pgdata.MaxPrecision && scale >= a.Scale {
		template = "decimal_division($*)"
	}
	return derive(duck.Cast(expand(template, w.convert(l, a), w.convert(r, b), digits), t), t, l, r)
}
