package datetime

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

var (
	months   = strings.Fields("january february march april may june july august september october november december")
	weekdays = strings.Fields("sunday monday tuesday wednesday wednes weds thursday friday saturday")
	keywords = strings.Fields("am pm ad bc at on dst now today tomorrow yesterday epoch infinity allballs jd julian")
)

// abbreviated returns the position of the name that a word of three letters or more begins, or -1.
func abbreviated(names []string, word string) int {
	return slices.IndexFunc(names, func(name string) bool { return len(word) >= 3 && strings.HasPrefix(name, word) })
}

func isKeyword(word string) bool {
	return slices.Contains(keywords, word) || abbreviated(months, word) >= 0 || abbreviated(weekdays, word) >= 0
}

func (p *parts) word(word string) fault {
	switch word {
	case "at", "on":
		return sound
	case "am", "pm":
		p.meridian = word
		return p.give(hasMeridian)
	case "ad", "bc":
		p.bc = word == "bc"
		return p.give(hasEra)
	case "dst":
		return p.give(hasDaylight)
	case "t", "j", "jd", "julian":
		p.label = word[:1]
		return sound
	case "allballs":
		return p.give(hasClock | hasZone)
	case "now":
		return p.now()
	}
	if _, isZone := abbreviations()[word]; isZone || p.clockOnly {
		return p.namedZone(word, malformed)
	}
	switch word {
	case "epoch", "infinity", "-infinity":
		p.counted, p.infinite = true, map[string]int{"infinity": 1, "-infinity": -1}[word]
		return p.give(wholeDate | hasClock | hasZone)
	case "yesterday", "today", "tomorrow":
		if p.reader.Now == nil {
			return malformed
		}
		p.setToday(map[string]int64{"yesterday": -1, "tomorrow": 1}[word])
		return p.give(wholeDate)
	}
	switch {
	case abbreviated(weekdays, word) >= 0:
		return p.give(hasWeekday)
	case abbreviated(months, word) < 0:
		return p.namedZone(word, malformed)
	case p.has(hasMonth) && !p.has(hasDay) && !p.namedDate: // the number before it was the day
		p.day, p.given = p.month, p.given&^hasMonth|hasDay
	}
	return p.namedMonth(word)
}

func (p *parts) namedMonth(word string) fault {
	p.month, p.namedDate = int64(abbreviated(months, word)+1), true
	if p.month == 0 {
		return malformed
	}
	return p.give(hasMonth)
}

// setToday sets the date to some days after today, and returns the time.
func (p *parts) setToday(after int64) time.Time {
	now := p.reader.Now().In(cmp.Or(p.reader.Zone, time.UTC))
	year, month, day := now.Date()
	p.days, p.counted = time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()/secondsPerDay+after, true
	return now
}

func (p *parts) now() fault {
	if p.reader.Now == nil {
		return malformed
	}
	now := p.setToday(0)
	_, east := now.Zone()
	p.clock, p.zone = clock{int64(now.Hour()), int64(now.Minute()), int64(now.Second()), int64(now.Nanosecond())}, Zone{East: int64(east)}
	return p.give(wholeDate | hasClock | hasZone)
}

// maxOffsetHours is the largest offset that a time may be written with.
const maxOffsetHours = 15

// offset reads +H, +HMM, +H:M or +H:M:S, which count eastwards.
func (p *parts) offset(text string) fault {
	if !among("+-", text, 0) {
		return malformed
	}
	var n [3]int64
	rest, more := text[1:], true
	for i := 0; more; i++ {
		var number string
		var f fault
		if i == len(n) {
			return malformed
		}
		number, rest, more = strings.Cut(rest, ":")
		if number == "" && i > 0 {
			continue
		}
		if n[i], f = whole(number, 32); f != sound || len(number) == 3 && p.reader.Loading {
			return malformed
		}
		if i == 0 && !more && len(number) > 2 {
			n[0], n[1] = n[0]/100, n[0]%100
		}
	}
	if n[0] > maxOffsetHours || n[1] > 59 || n[2] > 59 {
		return zoneOverflow
	}
	p.zone = Zone{East: n[0]*3600 + n[1]*60 + n[2]}
	if text[0] == '-' {
		p.zone.East = -p.zone.East
	}
	return p.give(hasZone)
}

func (p *parts) namedZone(name string, otherwise fault) fault {
	if p.reader.Loading && !strings.Contains(name, "/") && name != "z" && name != "utc" && name != "gmt" {
		return malformed
	}
	zone, err := p.reader.ZoneNamed(name)
	if err != nil {
		return otherwise
	}
	p.zone = zone
	return p.give(hasZone)
}
