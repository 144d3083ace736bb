package translate

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/dredge/dredge/pgdata"
)

// posixZone is a zone such as UTC+3 or -05:30, whose offset counts westwards.
var posixZone = regexp.MustCompile(`^(?:[A-Za-z]{3,})?([+-]?)(\d{1,2})(?::(\d\d))?$`)

// atZone is AT TIME ZONE, by a zone's name or by an interval east of UTC.
func atZone(w *walker, args []value) value {
	zone, moment := args[0], args[1]
	if zone.Literal != nil && zone.Type.Kind == pgdata.Text {
		if m := posixZone.FindStringSubmatch(*zone.Literal); m != nil {
			east := "-"
			if m[1] == "-" {
				east = ""
			}
			zone = w.constant(east+m[2]+":"+cmp.Or(m[3], "00")+":00", interval.typ)
		}
	}
	f, shifted := is(timestamptz, "timezone($*)"), "timezone('UTC', $2 - $1)"
	if moment.Type.Kind == pgdata.TimestampTZ {
		f, shifted = is(timestamp, f.sql), "(timezone('UTC', $2) + $1)"
	}
	if zone.Type.Kind == pgdata.Interval {
		f.sql = shifted
	}
	return f.finish(expand(f.sql, zone, moment), args)
}

var (
	// looseOffset is an offset that follows a space, or a date without a time, as JDBC sends them.
	looseOffset = regexp.MustCompile(`^(\d{4,}-\d\d?-\d\d?)(?:[ T](\d\d?:\d\d(?::[\d.]+)?))? ([+-]\d[\d:]*)$`)
	// otherDate is a date that is not written in the ISO way.
	otherDate = regexp.MustCompile(`^(\d{8}|\d\d?/\d\d?/\d{4}|[A-Za-z]+ \d\d?,? \d{4}|\d\d?[ -][A-Za-z]+[ -]\d{4})( .*)?$`)
)

// isoInstant rewrites a date or timestamp in the one form that the engine
// reads. It leaves text that it does not know as it is.
func isoInstant(text string) string {
	if m := otherDate.FindStringSubmatch(text); m != nil {
		day := strings.NewReplacer(",", "", "-", " ").Replace(m[1])
		for _, layout := range []string{"20060102", "1/2/2006", "Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006"} {
			if t, err := time.Parse(layout, day); err == nil {
				text = t.Format(time.DateOnly) + m[2]
			}
		}
	}
	if m := looseOffset.FindStringSubmatch(text); m != nil {
		clock := cmp.Or(m[2], "00:00")
		if strings.Count(clock, ":") == 1 {
			clock += ":00"
		}
		text = m[1] + " " + clock + m[3]
	}
	if date, ok := strings.CutSuffix(text, " BC"); ok {
		day, clock, _ := strings.Cut(date, " ")
		text = strings.TrimSpace(day + " (BC) " + clock)
	}
	return text
}
