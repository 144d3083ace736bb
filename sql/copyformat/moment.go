package copyformat

import (
	"strings"
	"time"

	"github.com/dredge/dredge/pgdata"
)

// moment is a date, a time of day and a zone, as far as each was written.
type moment struct {
	days, seconds, nanos int64 // since 1970, since midnight, and beyond the second
	hasOffset            bool
	east                 int64
	zone                 *time.Location
}

// momentParser reads the dates and times that can mean only one thing.
type momentParser struct {
	t     pgdata.Type
	zones map[string]*time.Location

	rest             string
	invalid, outside bool // the text is malformed, or has a field out of range
	ambiguous        bool
}

func (p *momentParser) parse(text string) (m moment, err error) {
	p.rest, p.invalid, p.outside, p.ambiguous = strings.TrimSpace(text), false, false, false
	var beforeChrist bool
	p.rest, beforeChrist = strings.CutSuffix(p.rest, " BC")
	onlyTime := p.t.Kind == pgdata.Time && strings.IndexByte(p.rest[:min(3, len(p.rest))], ':') > 0
	if !onlyTime {
		m.days = p.date(beforeChrist)
		p.skip(" ,Tt")
	}
	if p.rest != "" || p.t.Kind == pgdata.Time {
		p.clock(&m)
		p.zone(&m)
	}
	switch {
	case p.ambiguous:
		return m, Invalid(text, p.t).WithDetail("The order of day, month and year is ambiguous.").
			WithHint("Write dates as YYYY-MM-DD, or load them as text and rearrange them with split_part.")
	case p.invalid || p.rest != "":
		failure := Invalid(text, p.t)
		if strings.ContainsAny(text, "0123456789") {
			return m, failure.WithHint("Write dates as 2024-01-31, times as 13:45:00, and zones as +01:00 or Europe/Paris.")
		}
		return m, failure
	case p.outside:
		return m, timeOutOfRange(text)
	}
	return m, nil
}

func (p *momentParser) skip(set string) {
	for p.rest != "" && strings.IndexByte(set, p.rest[0]) >= 0 {
		p.rest = p.rest[1:]
	}
}

func (p *momentParser) accept(c byte) bool {
	if p.rest == "" || p.rest[0] != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

// number reads up to limit digits, of which there must be one.
func (p *momentParser) number(limit int) (n int64, digits int) {
	for ; digits < min(limit, len(p.rest)) && p.rest[digits]-'0' <= 9; digits++ {
		n = n*10 + int64(p.rest[digits]-'0')
	}
	p.rest, p.invalid = p.rest[digits:], p.invalid || digits == 0
	return n, digits
}

// datePart reads a number, or the English name of a month, which has no digits.
func (p *momentParser) datePart() (n int64, digits int) {
	letters := 0
	for letters < len(p.rest) && p.rest[letters]|0x20-'a' < 26 {
		letters++
	}
	for month := time.January; letters >= 3 && month <= time.December; month++ {
		if name := month.String(); letters <= len(name) && strings.EqualFold(p.rest[:letters], name[:letters]) {
			p.rest = p.rest[letters:]
			return int64(month), 0
		}
	}
	return p.number(8)
}

func (p *momentParser) date(beforeChrist bool) (days int64) {
	const separators = "-/., "
	year, digits := p.datePart()
	var month, day int64
	if digits == 8 {
		year, month, day = year/10000, year/100%100, year%100
	} else {
		p.skip(separators)
		middle, middleDigits := p.datePart()
		p.skip(separators)
		last, lastDigits := p.number(7)
		switch first := year; {
		case digits >= 4:
			month, day = middle, last
		case lastDigits < 4:
			p.ambiguous = !p.invalid
		case digits == 0 || middleDigits > 0 && middle > 12:
			year, month, day = last, first, middle
		default:
			year, month, day = last, middle, first
			p.ambiguous = middleDigits > 0 && day <= 12 && day != month
		}
	}
	if p.outside = year == 0 || month < 1 || month > 12 || beforeChrist && year > 4714; beforeChrist {
		year = 1 - year
	}
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	p.outside = p.outside || day < 1 || day > 28 && int64(date.Day()) != day
	return date.Unix() / secondsPerDay
}

func (p *momentParser) clock(m *moment) {
	hour, _ := p.number(2)
	p.invalid = p.invalid || !p.accept(':')
	minute, _ := p.number(2)
	var second int64
	if p.accept(':') {
		if second, _ = p.number(2); p.accept('.') {
			var digits int
			for m.nanos, digits = p.number(9); digits < 9; digits++ {
				m.nanos *= 10
			}
			p.skip("0123456789")
		}
	}
	if p.skip(" "); len(p.rest) == 2 || len(p.rest) > 2 && p.rest[2] == ' ' {
		if half := strings.ToUpper(p.rest[:2]); half == "AM" || half == "PM" {
			p.rest, p.outside = p.rest[2:], p.outside || hour > 12
			if hour %= 12; half == "PM" {
				hour += 12
			}
		}
	}
	m.seconds = hour*3600 + minute*60 + second
	p.outside = p.outside || minute > 59 || second > 60 || m.seconds*1e9+m.nanos > secondsPerDay*1e9
}

func (p *momentParser) zone(m *moment) {
	switch p.skip(" "); {
	case p.rest == "":
	case p.rest == "Z" || p.rest == "z" || p.rest == "UTC" || p.rest == "GMT":
		p.rest, m.hasOffset = "", true
	case p.rest[0] == '+' || p.rest[0] == '-':
		west := p.rest[0] == '-'
		p.rest, m.hasOffset = p.rest[1:], true
		for unit := int64(3600); unit > 0 && (p.rest != "" || unit == 3600); unit /= 60 {
			p.accept(':')
			n, digits := p.number(2)
			p.invalid = p.invalid || unit < 3600 && digits < 2
			m.east, p.outside = m.east+n*unit, p.outside || n > 59
		}
		if p.outside = p.outside || m.east >= 16*3600; west {
			m.east = -m.east
		}
	// An abbreviation such as IST can mean several zones, so a name needs its region.
	case strings.Contains(p.rest, "/"):
		if m.zone = p.zones[p.rest]; m.zone == nil {
			zone, err := time.LoadLocation(p.rest)
			if err != nil {
				return
			}
			if p.zones == nil {
				p.zones = map[string]*time.Location{}
			}
			m.zone, p.zones[strings.Clone(p.rest)] = zone, zone
		}
		p.rest = ""
	}
}
