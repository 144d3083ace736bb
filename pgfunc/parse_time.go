package pgfunc

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dredge/dredge/pgerr"
)

// reading is the state of to_timestamp or to_date.
type reading struct {
	moment
	rest               string
	yearDay            int
	isoWeek, isoDay    int
	twelve, pm, before bool
	west               bool
	zoneHour, zoneMin  int
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// parseTime reads text by a template, and writes it in the ISO form that the engine reads.
func parseTime(text, template string) (string, error) {
	r := reading{rest: text, moment: moment{month: 1, day: 1}, isoDay: 1}
	tokens := tokenize(template, timePatterns)
	for i, t := range tokens {
		if t.pattern == "" {
			r.skip(t.text, i+1 < len(tokens) && tokens[i+1].pattern == "TZH")
			continue
		}
		if r.rest = strings.TrimLeft(r.rest, " "); r.rest == "" {
			break
		}
		// A number takes all the digits there are, unless another follows at once.
		var packed bool
		if i+1 < len(tokens) && !t.fill && t.ordinal == "" {
			_, _, clock := r.clockField(tokens[i+1].pattern)
			_, _, calendar := r.calendarField(tokens[i+1].pattern)
			packed = clock || calendar
		}
		if err := r.field(t, packed); err != nil {
			return "", err
		}
		r.rest = r.rest[min(len(t.ordinal), len(r.rest)):]
		if i+1 < len(tokens) && tokens[i+1].text != " " {
			r.rest = strings.TrimLeft(r.rest, " ")
		}
	}
	return r.iso(text)
}

// skip passes over the input for literal text. A separator stands for any one separator, or none.
func (r *reading) skip(literal string, signFollows bool) {
	for _, c := range []byte(literal) {
		if r.rest == "" || signFollows && r.rest[0] == '-' {
			return
		}
		if len(literal) > 1 || isAlphanumeric(rune(c)) || !isAlphanumeric(rune(r.rest[0])) {
			r.rest = r.rest[1:]
		}
	}
}

func (r *reading) invalid(t token) error {
	return pgerr.New(pgerr.InvalidDatetimeFormat, "invalid value %q for %q", r.rest, t.text)
}

// name reads one of count words, and returns its number from 1.
func (r *reading) name(t token, count int, word func(int) string) (int, error) {
	for i := count; i > 0; i-- {
		w := word(i)
		if t.pattern == "MON" || t.pattern == "DY" {
			w = w[:3]
		} else if len(t.pattern) == 2 {
			w = strings.ReplaceAll(w, ".", "")
		}
		if len(r.rest) >= len(w) && strings.EqualFold(r.rest[:len(w)], w) {
			r.rest = r.rest[len(w):]
			return i, nil
		}
	}
	return 0, r.invalid(t)
}

func (r *reading) field(t token, packed bool) (err error) {
	var n int
	switch t.pattern {
	case "MONTH", "MON":
		r.month, err = r.name(t, 12, func(i int) string { return time.Month(i).String() })
	case "DAY", "DY":
		r.isoDay, err = r.name(t, 7, func(i int) string { return time.Weekday(i % 7).String() })
	case "AM", "PM", "A.M.", "P.M.":
		n, err = r.name(t, 2, func(i int) string { return [...]string{"A.M.", "P.M."}[i-1] })
		r.twelve, r.pm = true, n == 2
	case "AD", "BC", "A.D.", "B.C.":
		n, err = r.name(t, 2, func(i int) string { return [...]string{"A.D.", "B.C."}[i-1] })
		r.before = n == 2
	case "TZH":
		r.west, r.rest = r.rest[0] == '-', strings.TrimLeft(r.rest, "+-")
		fallthrough
	default:
		err = r.number(t, packed)
	}
	return err
}

func (r *reading) number(t token, packed bool) error {
	var ignored int
	field, width := &ignored, len(t.pattern)
	switch t.pattern {
	case "YYYY", "YY", "IYYY":
		field = &r.year
	case "MM":
		field = &r.month
	case "DD":
		field = &r.day
	case "DDD":
		field = &r.yearDay
	case "IW":
		field = &r.isoWeek
	case "ID":
		field, width = &r.isoDay, 1
	case "HH", "HH12", "HH24":
		field, width, r.twelve = &r.hour, 2, r.twelve || t.pattern != "HH24"
	case "MI":
		field = &r.minute
	case "SS":
		field = &r.second
	case "MS", "FF3":
		field, width = &r.micros, 3
	case "US", "FF6":
		field, width = &r.micros, 6
	case "TZH":
		field, width, r.zoned = &r.zoneHour, 2, true
	case "TZM":
		field, width, r.zoned = &r.zoneMin, 2, true
	case "Q", "D":
	default:
		return pgerr.Unsupported("reading a time with the pattern %q", t.text)
	}
	digits := len(r.rest) - len(strings.TrimLeft(r.rest, "0123456789"))
	if packed {
		digits = min(digits, width)
	}
	n, err := strconv.ParseInt(r.rest[:digits], 10, 32)
	if err != nil || packed && digits < width || field == &r.micros && digits > width {
		return r.invalid(t)
	}
	switch *field, r.rest = int(n), r.rest[digits:]; {
	case field == &r.micros:
		r.micros *= powerOfTen(6 - digits)
	case t.pattern == "YY" && n < 70:
		r.year += 2000
	case t.pattern == "YY" && n < 100:
		r.year += 1900
	}
	return nil
}

func (r *reading) iso(text string) (string, error) {
	if r.twelve {
		if r.hour > 12 {
			return "", pgerr.New(pgerr.InvalidDatetimeFormat, `hour "%d" is invalid for the 12-hour clock`, r.hour)
		}
		if r.hour %= 12; r.pm {
			r.hour += 12
		}
	}
	if r.before {
		r.year = 1 - r.year
	}
	day := time.Date(r.year, time.Month(r.month), r.day, 0, 0, 0, 0, time.UTC)
	valid := day.Day() == r.day && int(day.Month()) == r.month
	switch {
	case r.isoWeek > 0:
		fourth := time.Date(r.year, time.January, 4, 0, 0, 0, 0, time.UTC) // always in the first week
		day = fourth.AddDate(0, 0, (r.isoWeek-1)*7+r.isoDay-1-int(fourth.Weekday()+6)%7)
	case r.yearDay > 0:
		day = time.Date(r.year, time.January, r.yearDay, 0, 0, 0, 0, time.UTC)
		valid = day.Year() == r.year
	}
	if !valid || r.hour > 23 || r.minute > 59 || r.second > 59 || r.zoneHour > 15 || r.zoneMin > 59 {
		return "", pgerr.New(pgerr.DatetimeOverflow, "date/time field value out of range: %q", text)
	}
	era, zone, sign := "", "", "+"
	if day.Year() <= 0 {
		era = " (BC)"
	}
	if r.west {
		sign = "-"
	}
	if r.zoned {
		zone = fmt.Sprintf("%s%02d:%02d", sign, r.zoneHour, r.zoneMin)
	}
	return fmt.Sprintf("%04d-%02d-%02d%s %02d:%02d:%02d.%06d%s",
		r.ofEra(day.Year()), day.Month(), day.Day(), era, r.hour, r.minute, r.second, r.micros, zone), nil
}
