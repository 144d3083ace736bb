package pgfunc

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// EngineTime reads a date, time or interval, and writes it in the one form that the engine
// reads as PostgreSQL does. That form depends on no setting.
func EngineTime(r *datetime.Reader, text string, kind pgdata.Kind) (string, error) {
	switch kind {
	case pgdata.Date:
		days, err := r.Date(text)
		m := datetime.Moment{Seconds: int64(days) * 24 * 60 * 60, Infinite: int(days / math.MaxInt32)}
		return engineMoment(m, ""), err
	case pgdata.Time:
		micros, err := r.Time(text)
		return engineClock(micros), err
	case pgdata.TimeTZ:
		micros, east, err := r.TimeTZ(text)
		if err == nil && max(east, -east) >= 16*60*60 {
			err = pgerr.Unsupported("a time zone that is 16 hours or more from UTC")
		}
		return engineClock(micros) + engineOffset(east), err
	case pgdata.Interval:
		span, err := datetime.Interval(text, datetime.Fields{})
		return EngineInterval(span), err
	case pgdata.TimestampTZ:
		m, err := r.Instant(text)
		return engineMoment(toMicros(m), " 15:04:05.999999-07"), err
	}
	m, err := r.Timestamp(text)
	if kind != pgdata.TimestampNS {
		m = toMicros(m)
	}
	return engineMoment(m, " 15:04:05.999999999"), err
}

func toMicros(m datetime.Moment) datetime.Moment {
	m.Nanos = datetime.Moment{Nanos: m.Nanos}.Micros() * 1000
	return m
}

func engineMoment(m datetime.Moment, clockLayout string) string {
	switch m.Infinite {
	case 1:
		return "infinity"
	case -1:
		return "-infinity"
	}
	t := time.Unix(m.Seconds, m.Nanos).UTC()
	if t.Year() <= 0 {
		return fmt.Sprintf("%04d", 1-t.Year()) + t.Format("-01-02 (BC)"+clockLayout)
	}
	return t.Format(time.DateOnly + clockLayout)
}

func engineClock(micros int64) string {
	return fmt.Sprintf("%02d:%02d:%02d.%06d", micros/3600e6, micros/60e6%60, micros/1e6%60, micros%1e6)
}

func engineOffset(east int64) string {
	sign := '+'
	if east < 0 {
		sign, east = '-', -east
	}
	return fmt.Sprintf("%c%02d:%02d:%02d", sign, east/3600, east/60%60, east%60)
}

// EngineInterval writes an interval as the engine reads it.
func EngineInterval(s pgdata.Span) string {
	return fmt.Sprintf("%d months %d days %d hours %d microseconds", s.Months, s.Days, s.Micros/3600e6, s.Micros%3600e6)
}

// readTime is a cast from text.
func (c *Caller) readTime(text, kind, order, zone, now string) (string, error) {
	k, err := strconv.Atoi(kind)
	if err != nil {
		return "", err
	}
	if c.dates.Zone == nil || c.dates.Zone.String() != zone {
		micros, err := strconv.ParseInt(now, 10, 64)
		if err != nil {
			return "", err
		}
		if c.dates.Zone, err = time.LoadLocation(zone); err != nil {
			return "", err
		}
		c.dates.Order, c.dates.Now = datetime.OrderNamed(order), func() time.Time { return time.UnixMicro(micros) }
	}
	return EngineTime(&c.dates, text, pgdata.Kind(k))
}

// zoneOffset gives a zone's offset in seconds: at an instant, or when its clocks show a time.
func (c *Caller) zoneOffset(name, micros string, wall bool) (string, error) {
	zone, err := c.dates.ZoneNamed(name)
	if err != nil {
		return "", err
	}
	n, err := strconv.ParseInt(micros, 10, 64)
	offset := zone.EastAt
	if wall {
		offset = zone.EastOfWall
	}
	return strconv.FormatInt(offset(time.UnixMicro(n).Unix()), 10), err
}
