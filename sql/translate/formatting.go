package translate

import (
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgfunc"
)

func digitsOf(sql string) string { return duck.Cast(sql, text.typ) }

// textsIn reads the array that a function of pgfunc gives.
func textsIn(sql string) string { return "from_json(" + sql + `, '["VARCHAR"]')` }

// intervalMicros is a template for the part of an interval that is neither months nor days.
const intervalMicros = "((date_part('hour', $1) * 60 + date_part('minute', $1)) * 60000000 + date_part('microseconds', $1))"

func formatTime(micros, zone string) string {
	return duck.Call(pgfunc.FormatTime, digitsOf("CASE WHEN isfinite($1) THEN "+micros+" END"), "nullif($2, '')", zone)
}

var toChar = []form{
	is(text, formatTime("epoch_us($1)", "''"), strictTimestamp, text),
	is(text, formatTime("epoch_us($1)", "current_setting('TimeZone')"), timestamptz, text),
	is(text, duck.Call(pgfunc.FormatInterval, digitsOf("date_part('year', $1) * 12 + date_part('month', $1)"),
		digitsOf("date_part('day', $1)"), digitsOf(intervalMicros), "$2"), interval, text),
	is(text, duck.Call(pgfunc.FormatInterval, "'0'", "'0'", digitsOf(intervalMicros), "$2"), clock, text),
	is(text, duck.Call(pgfunc.FormatNumber, digitsOf("$1"), "$2", "''"), decimal, text),
	is(text, duck.Call(pgfunc.FormatNumber, digitsOf("$1"), "$2", "''"), anyInteger, text),
	is(text, duck.Call(pgfunc.FormatNumber, digitsOf("$1::DOUBLE"), "$2", "'real'"), float4, text),
	is(text, duck.Call(pgfunc.FormatNumber, digitsOf("$1"), "$2", "'double'"), anyNumber, text),
}
