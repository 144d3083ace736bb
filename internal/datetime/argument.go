package datetime

import (
	"regexp"
	"strings"
	"time"

	"github.com/dredge/dredge/pgerr"
)

var argumentForm = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)` +
	`(?:[ Tt](\d\d:\d\d)(:\d\d(?:\.\d{1,6})?)?` +
	` ?(?:([Zz]|UTC)|([-+]\d\d)(?::?([0-5]\d))?(?::([0-5]\d))?)?)?$`)

// Argument reads a time that decides what is deleted, and so takes only the few forms
// that cannot be misread. One without a zone is in the given zone.
func Argument(text string, zone *time.Location) (time.Time, error) {
	invalid := pgerr.New(pgerr.InvalidDatetimeFormat, "invalid time: %q", text).
		WithHint("Write 2025-11-28, 2025-11-28 12:22:46, 2025-11-28 12:22:46.123456+03, " +
			"2025-11-28 12:22:46 +03:00 or 2025-11-28T12:22:46Z, with at most six fractional digits.")
	m := argumentForm.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return time.Time{}, invalid
	}
	offset := m[4] + m[5]
	for _, part := range m[6:] {
		if part != "" {
			offset += ":" + part
		}
	}
	r := Reader{Zone: zone}
	p, f := r.read(m[1]+" "+m[2]+m[3]+" "+offset, false)
	if f != sound || p.year <= 1 || p.hour > 23 || p.second > 59 {
		return time.Time{}, invalid.WithDetail("One of its fields is out of range.")
	}
	return time.Unix(p.wall()-r.zoneOf(&p).EastOfWall(p.wall()), p.nanos).UTC(), nil
}
