package datetime

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgdata"
)

// Unit is a unit of time.
type Unit uint8

// The units, from the smallest.
const (
	NoUnit Unit = iota
	Microsecond
	Millisecond
	Second
	Minute
	Hour
	Day
	Week
	Month
	Quarter
	Year
	Decade
	Century
	Millennium
)

// units has each unit's names, and its size in one of an interval's three parts.
var units = [...]struct {
	names                string
	months, days, micros int64
}{
	Microsecond: {names: "microseconds microsecond microsecon us usec usecs usecond useconds", micros: 1},
	Millisecond: {names: "milliseconds millisecond millisecon ms msec msecs msecond mseconds", micros: 1e3},
	Second:      {names: "second seconds s sec secs", micros: 1e6},
	Minute:      {names: "minute minutes m min mins", micros: 60e6},
	Hour:        {names: "hour hours h hr hrs", micros: 3600e6},
	Day:         {names: "day days d", days: 1},
	Week:        {names: "week weeks w", days: 7},
	Month:       {names: "month months mon mons", months: 1},
	Quarter:     {names: "quarter quarters qtr", months: 3},
	Year:        {names: "year years y yr yrs", months: 12},
	Decade:      {names: "decade decades dec decs", months: 120},
	Century:     {names: "century centuries c cent", months: 1200},
	Millennium:  {names: "millennium millennia millenniums mil mils", months: 12000},
}

func (u Unit) String() string {
	name, _, _ := strings.Cut(units[u].names, " ")
	return name
}

// UnitNamed returns the unit with a name in lower case, or NoUnit.
func UnitNamed(name string) Unit {
	for u := range units {
		for known := range strings.SplitSeq(units[u].names, " ") {
			if known == name {
				return Unit(u)
			}
		}
	}
	return NoUnit
}

// Fields is the range in a type such as INTERVAL DAY TO SECOND. Its zero value is no range.
type Fields struct{ From, To Unit }

// Interval reads an interval. The fields say what a bare number counts; nothing is cut off.
func Interval(text string, fields Fields) (pgdata.Span, error) {
	var s sum
	var f fault
	if rest, ok := strings.CutPrefix(text, "P"); ok {
		f = s.readISO(rest)
	} else {
		f = s.read(text, fields)
	}
	if f == fieldOverflow || f == sound && (s.overflow || s.months != int64(int32(s.months)) || s.days != int64(int32(s.days))) {
		f = intervalOverflow
	}
	if f != sound {
		return pgdata.Span{}, f.explain(text, "interval")
	}
	return pgdata.Span{Months: int32(s.months), Days: int32(s.days), Micros: s.micros}, nil
}

// sum is an interval while it is being read.
type sum struct {
	months, days, micros int64
	overflow             bool
	seen                 uint16 // a bit for each unit
}

func (s *sum) grow(part *int64, count, size int64) {
	product := count * size
	total := *part + product
	s.overflow = s.overflow || size != 0 && product/size != count || (total > *part) != (product > 0)
	*part = total
}

// add adds a number of units. A fraction of a year goes to whole months, and any other to days and time.
func (s *sum) add(count int64, fraction float64, unit Unit) {
	size := units[unit]
	s.grow(&s.months, count, size.months)
	s.grow(&s.days, count, size.days)
	s.grow(&s.micros, count, size.micros)
	if unit >= Year {
		s.grow(&s.months, int64(math.RoundToEven(fraction*float64(size.months))), 1)
		return
	}
	days, rest := math.Modf(fraction * float64(size.months*30+size.days))
	s.grow(&s.days, int64(days), 1)
	s.grow(&s.micros, int64(math.RoundToEven(rest*secondsPerDay*1e6+fraction*float64(size.micros))), 1)
}

func (s *sum) once(all ...Unit) fault {
	for _, unit := range all {
		if s.seen&(1<<unit) != 0 {
			return malformed
		}
		s.seen |= 1 << unit
	}
	return sound
}

// read goes backwards, since a unit follows its number.
func (s *sum) read(text string, fields Fields) fault {
	tokens, ok := tokenize(text, func(string) bool { return true })
	if !ok {
		return malformed
	}
	unit, ago := cmp.Or(fields.To, Second), false
	for _, t := range slices.Backward(tokens) {
		var f fault
		switch {
		case t.text == "ago":
			ago = true
		case t.shape == wordToken:
			if unit = UnitNamed(t.text); unit == NoUnit {
				f = malformed
			}
		case strings.Contains(t.text, ":"):
			f, unit = s.clock(t.text, fields == Fields{Minute, Second}), Day
		default:
			f, unit = s.number(t.text, unit)
		}
		if f != sound {
			return f
		}
	}
	if s.seen == 0 {
		return malformed
	}
	if ago {
		s.overflow = s.overflow || s.micros == math.MinInt64
		s.months, s.days, s.micros = -s.months, -s.days, -s.micros
	}
	return sound
}

func cutSign(text string) (sign int64, rest string) {
	if rest, negative := strings.CutPrefix(text, "-"); negative {
		return -1, rest
	}
	return 1, strings.TrimPrefix(text, "+")
}

func (s *sum) clock(text string, short bool) fault {
	sign, text := cutSign(text)
	c, f := readClock(text, short)
	s.add(sign*c.hour, 0, Hour)
	s.add(sign*((c.minute*60+c.second)*1e6+nearestMicro(c.nanos)), 0, Microsecond)
	return cmp.Or(f, s.once(Hour, Minute, Second, Millisecond, Microsecond))
}

// number adds a number of units, or years and months as in 1-2. It returns the unit of a bare number before it.
func (s *sum) number(text string, unit Unit) (fault, Unit) {
	sign, unsigned := cutSign(text)
	if before, after, ok := strings.Cut(unsigned, "-"); ok {
		years, f := whole(before, 32)
		months, g := whole(after, 32)
		if g == sound && months > 11 {
			g = fieldOverflow
		}
		s.add(sign*(years*12+months), 0, Month)
		return cmp.Or(f, g, s.once(Month)), Month
	}
	f := cmp.Or(s.decimal(text, unit), s.once(unit))
	switch {
	case unit == Second && strings.Contains(strings.TrimRight(text, "0."), "."):
		f = cmp.Or(f, s.once(Millisecond, Microsecond))
	case unit == Hour:
		unit = Day
	}
	return f, unit
}

func (s *sum) decimal(text string, unit Unit) fault {
	sign, text := cutSign(text)
	before, after, _ := strings.Cut(text, ".")
	if before+after == "" || over(digits, before+after, 0) < len(before+after) {
		return malformed
	}
	if sign < 0 {
		before = "-0" + before
	}
	count, err := strconv.ParseInt(cmp.Or(before, "0"), 10, 64)
	if err != nil {
		return fieldOverflow
	}
	fraction, _ := strconv.ParseFloat("0."+after, 64)
	s.add(count, float64(sign)*fraction, unit)
	return sound
}

// float adds a number of ISO 8601, which PostgreSQL reads with the precision of a float.
func (s *sum) float(text string, unit Unit) fault {
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case !among("-."+digits, text, 0) || errors.Is(err, strconv.ErrSyntax):
		return malformed
	case math.Abs(n) > 1e15:
		return fieldOverflow
	}
	count, fraction := math.Modf(n)
	s.add(int64(count), fraction, unit)
	return sound
}

const isoNumber = `(-?[\d.]+)`

// isoForms are ISO 8601's ways to write the date and the time of a duration without designators.
var isoForms = [2][2]*regexp.Regexp{
	{regexp.MustCompile(`^(\d{4})(\d\d)(\d\d(?:\.\d*)?)$`), regexp.MustCompile(`^` + isoNumber + `(?:-` + isoNumber + `(?:-` + isoNumber + `)?)?$`)},
	{regexp.MustCompile(`^(\d\d)(\d\d)(\d\d)$`), regexp.MustCompile(`^` + isoNumber + `(?::` + isoNumber + `(?::` + isoNumber + `)?)?$`)},
}

// readISO reads what follows the P of a duration such as P1DT2H or P0001-02-03T04:05:06.
func (s *sum) readISO(text string) fault {
	if text == "" || len(text) > maxText {
		return malformed
	}
	date, clock, _ := strings.Cut(text, "T")
	return cmp.Or(s.isoPart(date, isoForms[0], "YMDW", Year, Month, Day, Week), s.isoPart(clock, isoForms[1], "HMS", Hour, Minute, Second))
}

func (s *sum) isoPart(text string, forms [2]*regexp.Regexp, designators string, all ...Unit) (f fault) {
	for _, form := range forms {
		if m := form.FindStringSubmatch(text); m != nil {
			for i, number := range m[1:] {
				f = cmp.Or(f, s.float(cmp.Or(number, "0"), all[i]))
			}
			return f
		}
	}
	for text != "" && f == sound {
		end := strings.IndexAny(text, designators)
		if end < 0 {
			return malformed
		}
		f, text = s.float(text[:end], all[strings.IndexByte(designators, text[end])]), text[end+1:]
	}
	return f
}
