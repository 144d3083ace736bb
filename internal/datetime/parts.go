package datetime

import (
	"cmp"
	"strings"
	"time"

	"github.com/dredge/dredge/pgerr"
)

// given is a set of the parts of a date and time. None may be written twice.
type given uint16

const (
	hasYear given = 1 << iota
	hasMonth
	hasDay
	hasClock
	hasZone
	hasWeekday
	hasMeridian
	hasEra
	hasDaylight

	wholeDate = hasYear | hasMonth | hasDay
)

// parts is a date and time while it is being read.
type parts struct {
	reader    *Reader
	order     Order
	clockOnly bool // a time of day is wanted, and a date is optional

	given            given
	year, month, day int64
	yearDay          int64
	clock
	zone      Zone
	meridian  string
	label     string // "t" or "j", which say what the next number is
	namedDate bool   // the month was written as a word
	shortYear bool
	bc        bool

	ordered  bool // the order decided something
	counted  bool // days is known, and not to be worked out from the fields
	days     int64
	infinite int
}

func (p *parts) has(g given) bool { return p.given&g == g }

func (p *parts) give(g given) fault {
	if p.given&g != 0 {
		return malformed
	}
	p.given |= g
	return sound
}

func (p *parts) seconds() int64 { return p.hour*3600 + p.minute*60 + p.second }

func (p *parts) micros() int64 { return p.seconds()*1e6 + nearestMicro(p.nanos) }

func (p *parts) wall() int64 { return p.days*secondsPerDay + p.seconds() }

func (p *parts) moment(text string, east int64) (Moment, error) {
	m := Moment{Seconds: p.wall() - east, Nanos: p.nanos, Infinite: p.infinite}
	if m.Seconds < firstDay*secondsPerDay || m.Seconds >= (lastTimestampDay+1)*secondsPerDay {
		return m, pgerr.New(pgerr.DatetimeOverflow, `timestamp out of range: "%s"`, shorten(text))
	}
	return m, nil
}

// readISO reads the usual form quickly, and reports whether the text has it.
func (p *parts) readISO(text string) bool {
	const form = "0000-00-00 00:00:00"
	if len(text) != len(time.DateOnly) && len(text) < len(form) {
		return false
	}
	var n [6]int64
	for i, field := 0, 0; i < min(len(text), len(form)); i++ {
		switch c := text[i]; {
		case form[i] == '0' && c-'0' <= 9:
			n[field] = n[field]*10 + int64(c-'0')
		case form[i] == c || form[i] == ' ' && c == 'T':
			field++
		default:
			return false
		}
	}
	p.year, p.month, p.day, p.clock = n[0], n[1], n[2], clock{hour: n[3], minute: n[4], second: n[5]}
	p.given = wholeDate | hasClock
	rest := text[min(len(text), len(form)):]
	if among(".", rest, 0) {
		end := over(digits, rest, 1)
		p.nanos, _ = nanosOf(rest[1:end])
		rest = rest[end:]
	}
	if rest == "Z" {
		rest = "+0"
	}
	return rest == "" || p.offset(rest) == sound
}

func (p *parts) readFields(text string) fault {
	tokens, ok := tokenize(text, func(word string) bool { return len(word) == 1 && word != "z" || isKeyword(word) })
	if !ok {
		return malformed
	}
	for i, t := range tokens {
		var f fault
		label := p.label
		p.label = ""
		// Where a time is wanted, only what leads it can be a date.
		mayBeDate := !p.clockOnly || i == 0 && len(tokens) > 1 && (tokens[1].shape == clockToken || tokens[len(tokens)-1].shape == joinedToken)
		switch {
		case label == "j":
			f = p.julian(t.text)
		case t.shape == clockToken:
			p.clock, f = readClock(t.text, false)
			f = cmp.Or(f, p.give(hasClock))
		case label == "t":
			f = p.packedClock(t.text)
		case t.shape == signedToken:
			f = p.offset(t.text)
		case t.shape == wordToken:
			f = p.word(t.text)
		case t.shape == numberToken:
			f = p.number(t.text, mayBeDate)
		case mayBeDate && !p.has(hasMonth|hasDay):
			f = p.date(t.text)
		case among(digits, t.text, 0):
			f = p.packedClock(t.text)
		default:
			f = p.namedZone(t.text, unknownZone)
		}
		if f != sound {
			return f
		}
	}
	return p.finish()
}

// date reads a token that has a whole date.
func (p *parts) date(text string) fault {
	var numbers []string
	for text != "" {
		var f fault
		end := over(letters, text, 0)
		switch {
		case end > 0:
			f = p.namedMonth(text[:end])
		case among(digits, text, 0):
			end = over(digits, text, 0)
			numbers = append(numbers, text[:end])
		default:
			end = 1
		}
		if f != sound {
			return f
		}
		text = text[end:]
	}
	for _, number := range numbers {
		if f := p.datePart(number); f != sound {
			return f
		}
	}
	if !p.has(wholeDate) || p.has(hasClock) {
		return malformed
	}
	return sound
}

func (p *parts) number(text string, mayBeDate bool) fault {
	integer, _, fractional := strings.Cut(text, ".")
	switch {
	case fractional && mayBeDate && p.given&wholeDate == 0:
		return p.date(text)
	case p.clockOnly || fractional || p.has(wholeDate):
		return p.packedClock(text)
	case len(integer) < 6 || p.given&wholeDate != 0 && p.has(hasClock):
		return p.datePart(text)
	}
	n, f := whole(text, 64)
	p.year, p.month, p.day, p.shortYear = n/10000, n/100%100, n%100, len(text) == 6
	return cmp.Or(f, p.give(wholeDate))
}

// datePart reads a number that is a year, a month or a day, as the ones before it decide.
func (p *parts) datePart(text string) fault {
	n, f := whole(text, 32)
	if f != sound {
		return f
	}
	long, next := len(text) > 2, hasDay
	switch so := p.given & wholeDate; {
	case so == hasYear && len(text) == 3 && n >= 1 && n <= 366:
		p.yearDay, p.month, p.day = n, 1, 1
		return p.give(hasMonth | hasDay)
	case so == 0 || so == hasMonth && p.namedDate:
		p.ordered = p.ordered || !long
		if long || p.order == YMD {
			next = hasYear
		} else if so == 0 && p.order == MDY {
			next = hasMonth
		}
	case so == hasYear || so == hasDay:
		next = hasMonth
	case so == hasYear|hasMonth && p.namedDate && long && p.shortYear:
		p.day, p.year, p.shortYear = p.year, n, false
		return p.give(hasDay)
	case so == hasMonth|hasDay:
		next = hasYear
	}
	switch next {
	case hasYear:
		p.year, p.shortYear = n, !long
	case hasMonth:
		p.month = n
	default:
		p.day = n
	}
	return p.give(next)
}

// packedClock reads HHMM or HHMMSS, which a fraction and a western offset may follow.
func (p *parts) packedClock(text string) fault {
	if at := strings.IndexByte(text, '-'); at >= 0 {
		if f := p.offset(text[at:]); f != sound {
			return f
		}
		text = text[:at]
	}
	text, fraction, _ := strings.Cut(text, ".")
	if len(text) == 4 {
		text += "00"
	}
	n, f := whole(text, 32)
	if f != sound || len(text) != 6 {
		return malformed
	}
	p.clock = clock{hour: n / 10000, minute: n / 100 % 100, second: n % 100}
	p.nanos, f = nanosOf(fraction)
	return cmp.Or(f, p.give(hasClock))
}

// julian reads a Julian day, which a fraction or a western offset may follow.
func (p *parts) julian(text string) fault {
	end := over(digits, text, 0)
	n, f := whole(text[:end], 32)
	p.days, p.counted = n+firstDay, true
	switch rest := text[end:]; {
	case f != sound || rest == "":
	case rest[0] == '.':
		var share int64
		share, f = nanosOf(rest[1:])
		since := time.Duration(share * secondsPerDay)
		p.clock = clock{int64(since / time.Hour), int64(since / time.Minute % 60), int64(since / time.Second % 60), int64(since % time.Second)}
		f = cmp.Or(f, p.give(hasClock))
	default:
		f = p.offset(rest)
	}
	return cmp.Or(f, p.give(wholeDate))
}

// finish checks the fields, and counts the days.
func (p *parts) finish() fault {
	if p.label != "" {
		return malformed
	}
	if p.meridian != "" {
		if p.hour > 12 {
			return fieldOverflow
		}
		p.hour %= 12
		if p.meridian == "pm" {
			p.hour += 12
		}
	}
	if p.hour > 24 || p.minute > 59 || p.second > 60 || p.micros() > secondsPerDay*1e6 {
		return fieldOverflow
	}
	if f := p.countDays(); f != sound {
		return f
	}
	if p.has(hasDaylight) {
		if !p.has(hasZone) || p.zone.Location != nil {
			return malformed
		}
		p.zone.East += 3600
	}
	undated := p.given&wholeDate == 0
	if p.clockOnly && (!p.has(hasClock) || undated && p.zone.Location != nil) || !p.has(wholeDate) && (!p.clockOnly || !undated) {
		return malformed
	}
	return sound
}

func (p *parts) countDays() fault {
	const lastYear = 9_999_999
	switch {
	case p.counted:
		return sound
	case p.has(hasYear) && (p.year == 0 && (p.bc || !p.shortYear) || p.year > lastYear):
		return fieldOverflow
	case p.has(hasMonth) && (p.month < 1 || p.month > 12), p.has(hasDay) && (p.day < 1 || p.day > 31):
		return misordered
	case !p.has(wholeDate):
		return sound
	case p.bc:
		p.year = 1 - p.year
	case p.shortYear && p.year < 70:
		p.year += 2000
	case p.shortYear:
		p.year += 1900
	}
	date := time.Date(int(p.year), time.Month(p.month), int(p.day), 0, 0, 0, 0, time.UTC)
	if p.day > 28 && int64(date.Day()) != p.day {
		return fieldOverflow
	}
	p.days = date.Unix()/secondsPerDay + max(p.yearDay-1, 0)
	return sound
}
