package pgfunc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgerr"
)

// reading is the state of to_timestamp or to_date.
type reading struct {
	text, rest string
	fields     map[string]int // by the first pattern that sets each
	skipped    int            // the spaces that were passed over, less those of the template
	yearDigits int
	// The template has fields of ISO's weeks, or of the Gregorian calendar.
	weekly, monthly bool
}

// timeNumber says which field a pattern sets, and how many digits it has.
type timeNumber struct {
	field string
	width int
}

var timeNumbers = map[string]timeNumber{
	"YYYY": {"YYYY", 4}, "YYY": {"YYYY", 3}, "YY": {"YYYY", 2}, "Y": {"YYYY", 1}, "Y,YYY": {"YYYY", 5}, "CC": {"CC", 2},
	"IYYY": {"YYYY", 4}, "IYY": {"YYYY", 3}, "IY": {"YYYY", 2}, "I": {"YYYY", 1},
	"Q": {"Q", 1}, "MM": {"MM", 2}, "WW": {"WW", 2}, "IW": {"WW", 2}, "W": {"W", 1},
	"DD": {"DD", 2}, "DDD": {"DDD", 3}, "IDDD": {"DDD", 3}, "D": {"D", 1}, "ID": {"D", 1}, "J": {"J", 1},
	"HH": {"HH", 2}, "HH12": {"HH", 2}, "HH24": {"HH", 2}, "MI": {"MI", 2}, "SS": {"SS", 2}, "SSSS": {"SSSS", 4}, "SSSSS": {"SSSS", 5},
	"MS": {"MS", 3}, "US": {"US", 6}, "FF1": {"US", 1}, "FF2": {"US", 2}, "FF3": {"US", 3}, "FF4": {"US", 4}, "FF5": {"US", 5}, "FF6": {"US", 6},
	"TZH": {"TZH", 2}, "TZM": {"TZM", 2},
}

var (
	weeklyPatterns  = strings.Fields("IYYY IYY IY I IW ID IDDD")
	monthlyPatterns = strings.Fields("YYYY YYY YY Y Y,YYY MM MONTH MON RM WW W DD DDD D")
)

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func badTime(format string, args ...any) error {
	return pgerr.New(pgerr.InvalidDatetimeFormat, format, args...)
}

// parseTime reads text by a template, and writes it in the ISO form that the engine reads.
func parseTime(text, template string) (string, error) {
	r := reading{text: text, rest: text, fields: map[string]int{}}
	tokens, fixed := tokenize(template, timePatterns), hasWord(template, "FX")
	for i, t := range tokens {
		if !fixed && (t.pattern != "" || i == 0) {
			r.skipSpaces()
		}
		if r.rest == "" {
			break
		}
		if t.pattern == "" {
			r.skip(t.text, fixed)
			continue
		}
		// A number takes all the digits there are, unless another follows at once.
		var packed bool
		if i+1 < len(tokens) && !t.fill && t.ordinal == "" {
			next := tokens[i+1]
			packed = timeNumbers[next.pattern].width > 0 && next.pattern != "TZH" || next.text != "" && unicode.IsDigit(rune(next.text[0]))
		}
		if err := r.field(t, packed); err != nil {
			return "", err
		}
		r.rest, r.skipped = r.rest[min(len(t.ordinal), len(r.rest)):], 0
		if !fixed {
			r.skipSpaces()
		}
	}
	return r.iso()
}

func (r *reading) skipSpaces() {
	rest := strings.TrimLeft(r.rest, jsonSpace)
	r.rest, r.skipped = rest, r.skipped+len(r.rest)-len(rest)
}

// skip passes over the input for literal text. A separator stands for any one separator, or none.
func (r *reading) skip(literal string, fixed bool) {
	for _, c := range []byte(literal) {
		switch separator := len(literal) == 1 && c < unicode.MaxASCII && !isAlphanumeric(rune(c)); {
		case r.rest == "":
		case !fixed && separator && isAlphanumeric(rune(r.rest[0])), !fixed && !separator && r.skipped > 0:
			r.skipped--
		default:
			r.rest = r.rest[1:]
		}
	}
}

func (r *reading) invalid(t token) error { return badTime("invalid value %q for %q", r.rest, t.text) }

func (r *reading) set(field string, n int, t token) error {
	if old := r.fields[field]; old != 0 && old != n {
		return badTime("conflicting values for %q field in formatting string", t.text)
	}
	r.fields[field] = n
	return nil
}

// name reads the longest of count words, and sets a field to its number from 1.
func (r *reading) name(t token, field string, count int, word func(int) string) error {
	var found, length int
	for i := 1; i <= count; i++ {
		w := word(i)
		if t.pattern == "MON" || t.pattern == "DY" {
			w = w[:3]
		} else if len(t.pattern) == 2 {
			w = strings.ReplaceAll(w, ".", "")
		}
		if len(w) > length && len(r.rest) >= len(w) && strings.EqualFold(r.rest[:len(w)], w) {
			found, length = i, len(w)
		}
	}
	if found == 0 {
		return r.invalid(t)
	}
	r.rest = r.rest[length:]
	return r.set(field, found, t)
}

func (r *reading) field(t token, packed bool) error {
	r.weekly = r.weekly || slices.Contains(weeklyPatterns, t.pattern)
	r.monthly = r.monthly || slices.Contains(monthlyPatterns, t.pattern)
	if r.weekly && r.monthly {
		return badTime("invalid combination of date conventions")
	}
	switch t.pattern {
	case "MONTH", "MON":
		return r.name(t, "MM", 12, func(i int) string { return time.Month(i).String() })
	case "RM":
		return r.name(t, "MM", 12, func(i int) string { return romanMonths[i-1] })
	case "DAY", "DY":
		return r.name(t, "D", 7, func(i int) string { return time.Weekday(i % 7).String() })
	case "AM", "PM", "A.M.", "P.M.":
		return r.name(t, "PM", 2, func(i int) string { return [...]string{"A.M.", "P.M."}[i-1] })
	case "AD", "BC", "A.D.", "B.C.":
		return r.name(t, "BC", 2, func(i int) string { return [...]string{"A.D.", "B.C."}[i-1] })
	case "TZ", "OF":
		return pgerr.Unsupported("reading a time with the pattern %q", t.text)
	case "HH", "HH12":
		r.fields["HH12"] = 1
	case "Y,YYY":
		if thousands, rest, ok := strings.Cut(r.rest, ","); ok {
			r.rest, packed = thousands+rest, false
		}
	case "TZH":
		r.fields["sign"] = 1
		if r.rest[0] == '-' || r.rest[0] != '+' && r.skipped > 0 && strings.HasSuffix(r.text[:max(len(r.text)-len(r.rest), 0)], "-") {
			r.fields["sign"] = -1
		}
		r.rest = strings.TrimLeft(r.rest, "+-")
	case "TZM":
		r.fields["sign"] = cmp.Or(r.fields["sign"], 1)
	}
	return r.number(t, packed)
}

func (r *reading) number(t token, packed bool) error {
	p := timeNumbers[t.pattern]
	r.skipSpaces()
	end := len(r.rest) - len(strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(r.rest, "-"), "+"), "0123456789"))
	if packed {
		end = min(end, p.width)
	}
	n64, err := strconv.ParseInt(r.rest[:end], 10, 32)
	n := int(n64)
	switch {
	case err != nil && end > 1:
		return pgerr.New(pgerr.DatetimeOverflow, "value for %q in source string is out of range", t.text)
	case err != nil || packed && end < p.width:
		return r.invalid(t)
	case p.field == "MS" || p.field == "US":
		full := map[string]int{"MS": 3, "US": 6}[p.field]
		n *= powerOfTen(max(full-end, 0))
		if t.pattern[0] == 'F' {
			r.fields["FF"] = p.width
		}
	case p.field == "YYYY":
		r.yearDigits = p.width
		if p.width < 4 && end < 4 { // the nearest such year to 2020
			n += [...]int{2000, 1900, 2000, 1000}[len(slices.DeleteFunc([]int{70, 100, 520}, func(limit int) bool { return n < limit }))]
		}
	}
	r.rest = r.rest[end:]
	return r.set(p.field, n, t)
}

// year returns the year, counting 1 BC as zero.
func (r *reading) year() int {
	year, century := r.fields["YYYY"], r.fields["CC"]
	if r.fields["BC"] == 2 {
		year, century = -year, -century
	}
	within := max(year, -year) % 100
	switch {
	case century == 0 || r.yearDigits > 2:
		return year + min(max(-year, 0), 1)
	case r.yearDigits == 0 && century > 0:
		return century*100 - 99
	case r.yearDigits == 0:
		return century*100 + 1
	case within == 0:
		return century*100 + min(max(-century, 0), 1)
	case century > 0:
		return (century-1)*100 + within
	}
	return (century+1)*100 - within + 1
}

func (r *reading) date() (day time.Time, valid bool) {
	f, year := r.fields, r.year()
	on := func(month, day int) time.Time { return time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC) }
	monday := on(1, 4-int(on(1, 4).Weekday()+6)%7) // of ISO's first week
	switch {
	case f["J"] != 0:
		return time.Unix(int64(f["J"]-julianOf1970)*secondsPerDay, 0).UTC(), true
	case r.weekly && f["WW"] != 0:
		return monday.AddDate(0, 0, (f["WW"]-1)*7+max(f["D"], 1)-1), true
	case r.weekly && f["DDD"] != 0:
		return monday.AddDate(0, 0, f["DDD"]-1), true
	case (f["WW"] != 0 || f["DDD"] != 0) && f["MM"] <= 1 && f["DD"] <= 1:
		day = on(1, cmp.Or(f["DDD"], f["WW"]*7-6))
		return day, day.Year() == year
	}
	month, date := cmp.Or(f["MM"], 1), cmp.Or(f["DD"], max(f["W"], 1)*7-6)
	day = on(month, date)
	return day, day.Day() == date && int(day.Month()) == month
}

func (r *reading) iso() (string, error) {
	f := r.fields
	hour, minute, second := cmp.Or(f["HH"], f["SSSS"]/3600), cmp.Or(f["MI"], f["SSSS"]/60%60), cmp.Or(f["SS"], f["SSSS"]%60)
	if f["HH12"] != 0 || f["PM"] != 0 {
		if hour > 12 {
			return "", badTime(`hour "%d" is invalid for the 12-hour clock`, hour)
		}
		hour = hour%12 + 12*max(f["PM"]-1, 0)
	}
	day, valid := r.date()
	micros := f["MS"]*1000 + f["US"]
	if !valid || min(hour, minute, second, micros, f["TZM"]) < 0 || hour > 23 || minute > 59 || second > 59 || micros >= 1e6 || f["TZH"] > 15 || f["TZM"] > 59 {
		return "", pgerr.New(pgerr.DatetimeOverflow, "date/time field value out of range: %q", r.text)
	}
	at := day.Add(time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(micros)*time.Microsecond)
	at = at.Round(time.Duration(powerOfTen(6-cmp.Or(f["FF"], 6))) * time.Microsecond)
	text := engineMoment(datetime.Moment{Seconds: at.Unix(), Nanos: int64(at.Nanosecond())}, " 15:04:05.999999")
	if f["sign"] != 0 {
		text += fmt.Sprintf("%c%02d:%02d", "- +"[f["sign"]+1], f["TZH"], f["TZM"])
	}
	return text, nil
}
