package pgfunc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dredge/dredge/pgerr"
)

var timePatterns = strings.Fields(`A.D. A.M. B.C. P.M. AD AM BC PM CC DAY DDD DD DY D FF1 FF2 FF3 FF4 FF5 FF6 HH24 HH12 HH
	IDDD ID IW IYYY IYY IY I J MI MM MONTH MON MS OF Q RM SSSSS SSSS SS TZH TZM TZ US WW W Y,YYY YYYY YYY YY Y`)

var romanMonths = strings.Fields("I II III IV V VI VII VIII IX X XI XII")

const (
	secondsPerDay = 86400
	julianOf1970  = 2440588
	longestName   = len("September")
)

// moment is what to_char writes: a time, or the fields of an interval.
type moment struct {
	year, month, day, hour, minute, second, micros int

	at       time.Time
	zoned    bool
	interval bool
}

func (c *Caller) formatTime(micros, template, zone string) (string, error) {
	n, err := strconv.ParseInt(micros, 10, 64)
	if name := cmp.Or(zone, "UTC"); err == nil && (c.zone == nil || c.zone.String() != name) {
		c.zone, err = time.LoadLocation(name)
	}
	if err != nil {
		return "", pgerr.Unsupported("to_char in the time zone %q", zone)
	}
	t := time.UnixMicro(n).In(c.zone)
	return moment{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond() / 1000, t, zone != "", false}.format(template)
}

func formatInterval(months, days, micros, template string) (string, error) {
	m, errMonths := strconv.Atoi(months)
	d, errDays := strconv.Atoi(days)
	n, errMicros := strconv.Atoi(micros)
	if err := errors.Join(errMonths, errDays, errMicros); err != nil {
		return "", err
	}
	s := n / 1e6
	return moment{year: m / 12, month: m % 12, day: d, hour: s / 3600, minute: s / 60 % 60, second: s % 60, micros: n % 1e6, interval: true}.format(template)
}

func (m moment) format(template string) (string, error) {
	var out strings.Builder
	for _, t := range tokenize(template, timePatterns) {
		n, width, numeric := m.clockField(t.pattern)
		meridiem := slices.Contains([]string{"AM", "PM", "A.M.", "P.M."}, t.pattern)
		if !numeric && m.interval && t.pattern != "" && !meridiem {
			return "", pgerr.New(pgerr.InvalidDatetimeFormat, "invalid format specification for an interval value")
		}
		if !numeric {
			n, width, numeric = m.calendarField(t.pattern)
		}
		if !numeric {
			out.WriteString(m.word(t))
			continue
		}
		if n < 0 && t.pattern != "DD" {
			width++
		}
		if t.fill && t.pattern != "MS" && t.pattern != "US" && t.pattern[0] != 'F' {
			width = 0
		}
		digits := fmt.Sprintf("%0*d", width, n)
		out.WriteString(digits + t.suffix(digits))
	}
	return out.String(), nil
}

func powerOfTen(n int) int { return [...]int{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6}[n] }

// ofEra counts years as people do, with no year zero.
func (m moment) ofEra(year int) int {
	if year <= 0 && !m.interval {
		return 1 - year
	}
	return year
}

// clockField returns a number that intervals have too, and its least width.
func (m moment) clockField(pattern string) (n, width int, ok bool) {
	switch pattern {
	case "YYYY":
		return m.ofEra(m.year), 4, true
	case "YYY", "YY", "Y":
		return m.ofEra(m.year) % powerOfTen(len(pattern)), len(pattern), true
	case "MM":
		return m.month, 2, true
	case "DD":
		return m.day, 2, true
	case "HH24":
		return m.hour, 2, true
	case "HH", "HH12":
		return cmp.Or(m.hour%12, 12), 2, true
	case "MI":
		return m.minute, 2, true
	case "SS":
		return m.second, 2, true
	case "SSSS", "SSSSS":
		return m.hour*3600 + m.minute*60 + m.second, 0, true
	case "MS":
		return m.micros / 1000, 3, true
	case "US":
		return m.micros, 6, true
	case "FF1", "FF2", "FF3", "FF4", "FF5", "FF6":
		width = int(pattern[2] - '0')
		return m.micros / powerOfTen(6-width), width, true
	}
	return 0, 0, false
}

func (m moment) calendarField(pattern string) (n, width int, ok bool) {
	isoYear, isoWeek := m.at.ISOWeek()
	isoDay := cmp.Or(int(m.at.Weekday()), 7)
	switch pattern {
	case "CC":
		if n = (m.ofEra(m.year) + 99) / 100; m.year <= 0 {
			n = -n
		}
		return n, 2, true
	case "Q":
		return (m.month + 2) / 3, 1, true
	case "DDD":
		return m.at.YearDay(), 3, true
	case "D":
		return int(m.at.Weekday()) + 1, 1, true
	case "W":
		return (m.day + 6) / 7, 1, true
	case "WW":
		return (m.at.YearDay() + 6) / 7, 2, true
	case "IYYY":
		return m.ofEra(isoYear), 4, true
	case "IYY", "IY", "I":
		return m.ofEra(isoYear) % powerOfTen(len(pattern)), len(pattern), true
	case "IW":
		return isoWeek, 2, true
	case "ID":
		return isoDay, 1, true
	case "IDDD":
		return (isoWeek-1)*7 + isoDay, 3, true
	case "J":
		return int(time.Date(m.year, time.Month(m.month), m.day, 0, 0, 0, 0, time.UTC).Unix()/secondsPerDay) + julianOf1970, 1, true
	}
	return 0, 0, false
}

func (m moment) word(t token) string {
	padded := func(word string, width int) string {
		if t.fill {
			width = 0
		}
		return fmt.Sprintf("%-*s", width, t.cased(word))
	}
	either := func(first bool, a, b string) string {
		if !first {
			a = b
		}
		if len(t.pattern) == 2 {
			a = strings.ReplaceAll(a, ".", "")
		}
		return t.cased(a)
	}
	switch t.pattern {
	case "MONTH":
		return padded(m.at.Month().String(), longestName)
	case "MON":
		return t.cased(m.at.Month().String()[:3])
	case "DAY":
		return padded(m.at.Weekday().String(), longestName)
	case "DY":
		return t.cased(m.at.Weekday().String()[:3])
	case "RM":
		return padded(romanMonths[m.month-1], len("VIII"))
	case "AM", "PM", "A.M.", "P.M.":
		return either(m.hour%24 < 12, "A.M.", "P.M.")
	case "AD", "BC", "A.D.", "B.C.":
		return either(m.year > 0, "A.D.", "B.C.")
	case "Y,YYY":
		return fmt.Sprintf("%d,%03d", m.ofEra(m.year)/1000, m.ofEra(m.year)%1000)
	case "TZ":
		if name, _ := m.at.Zone(); m.zoned {
			return t.cased(name)
		}
		return ""
	case "TZH":
		return m.at.Format("-07")
	case "TZM":
		return m.at.Format("-0700")[3:]
	case "OF":
		return strings.TrimSuffix(m.at.Format("-07:00"), ":00")
	}
	return t.text
}
