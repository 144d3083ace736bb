// Package cron reads the lines of the option checkpoint_cron.
package cron

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/dredge/dredge/pgerr"
)

// Next returns the first time after another that a line names. Without a zone, the line is in UTC.
func Next(line string, after time.Time) (time.Time, error) {
	invalid := func(why string) error {
		return pgerr.New(pgerr.InvalidParameterValue, "invalid cron line %q: %s", line, why).
			WithHint("Write minute, hour, day, month and weekday, as in '0 3 * * *' or 'CRON_TZ=Europe/Berlin 30 2 * * SUN'.")
	}
	words := strings.Fields(line)
	if len(words) == 0 || !strings.HasPrefix(words[0], "CRON_TZ=") && !strings.HasPrefix(words[0], "TZ=") {
		words = append([]string{"CRON_TZ=UTC"}, words...)
	}
	if len(words) == 1 {
		return time.Time{}, invalid("it has no fields")
	}
	schedule, err := cron.ParseStandard(strings.Join(words, " "))
	if err != nil {
		return time.Time{}, invalid(err.Error())
	}
	if _, ok := schedule.(*cron.SpecSchedule); !ok {
		return time.Time{}, invalid("an interval belongs in checkpoint_every")
	}
	next := schedule.Next(after)
	if next.IsZero() {
		// The library looks five years ahead, and leap days can be eight apart.
		next = schedule.Next(after.AddDate(4, 0, 0))
	}
	if next.IsZero() {
		return next, invalid("that day never comes")
	}
	return next, nil
}
