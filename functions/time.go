package functions

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dredge/dredge/pgerr"
)

var timeForm = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)` +
	`(?:[ Tt](\d\d:\d\d)(:\d\d(?:\.\d{1,6})?)?` +
	` ?(?:([Zz]|UTC)|([-+])(\d\d)(?::?([0-5]\d))?(?::([0-5]\d))?)?)?$`)

// maxOffsetHours is the largest zone offset that PostgreSQL takes.
const maxOffsetHours = 15

// ParseTime reads a time in one of the few forms that cannot be misread. One
// without a zone is in the given zone.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	invalid := pgerr.New(pgerr.InvalidDatetimeFormat, "invalid time: %q", text).
		WithHint("Write 2025-11-28, 2025-11-28 12:22:46, 2025-11-28 12:22:46.123456+03, " +
			"2025-11-28 12:22:46 +03:00 or 2025-11-28T12:22:46Z, with at most six fractional digits.")
	m := timeForm.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return time.Time{}, invalid
	}
	date, clock, utc, sign := m[1], m[2]+m[3], m[4], m[5]
	clock += "00:00:00"[min(len(clock), len(time.TimeOnly)):]
	wall, err := time.Parse(time.DateTime, date+" "+clock)
	hours, _ := strconv.Atoi(m[6])
	minutes, _ := strconv.Atoi(m[7])
	seconds, _ := strconv.Atoi(m[8])
	offset := time.Duration(hours*3600+minutes*60+seconds) * time.Second
	switch {
	case err != nil || wall.Year() <= 1 || hours > maxOffsetHours:
		return time.Time{}, invalid.WithDetail("One of its fields is out of range.")
	case sign == "-":
		return wall.Add(offset), nil
	case sign == "+" || utc != "":
		return wall.Add(-offset), nil
	}
	return inZone(wall, zone), nil
}

// inZone returns the instant at which a zone's clocks show a time. Like
// PostgreSQL, it takes a time that occurs twice by the offset after the clocks
// change, and one that is skipped by the offset before.
func inZone(wall time.Time, zone *time.Location) time.Time {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	const day = 24 * time.Hour
	if after := offsetAt(wall.Add(day)); offsetAt(wall.Add(-after)) == after {
		return wall.Add(-after)
	}
	return wall.Add(-offsetAt(wall.Add(-day)))
}
