package copyformat

import (
	"math"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

const secondsPerDay = 24 * 60 * 60

func timeOutOfRange(text string) error {
	return pgerr.New(pgerr.DatetimeOverflow, `date/time field value out of range: "%s"`, Shorten(text))
}

// infinity returns the sign of an infinite date or timestamp, or zero.
func infinity(text string) int64 {
	switch text = strings.TrimSpace(text); {
	case strings.EqualFold(text, "infinity"):
		return 1
	case strings.EqualFold(text, "-infinity"):
		return -1
	}
	return 0
}

func dateConverter(t pgdata.Type) converter {
	p := &momentParser{t: t}
	return func(text string) (parquet.Value, error) {
		if sign := infinity(text); sign != 0 {
			return parquet.Int32Value(int32(sign * math.MaxInt32)), nil
		}
		m, err := p.parse(text)
		if err == nil && m.days >= math.MaxInt32 {
			err = timeOutOfRange(text)
		}
		return parquet.Int32Value(int32(m.days)), err
	}
}

func timeConverter(t pgdata.Type) converter {
	p := &momentParser{t: t}
	return func(text string) (parquet.Value, error) {
		m, err := p.parse(text)
		return parquet.Int64Value(m.seconds*1e6 + (m.nanos+500)/1000), err
	}
}

func timestampConverter(t pgdata.Type, zone *time.Location) (parquet.Node, converter) {
	unit, nanosPerUnit := parquet.Microsecond, int64(1000)
	if t.Kind == pgdata.TimestampNS {
		unit, nanosPerUnit = parquet.Nanosecond, 1
	}
	p, perSecond, instant := &momentParser{t: t}, 1e9/nanosPerUnit, t.Kind == pgdata.TimestampTZ
	limit := math.MaxInt64/perSecond - 1
	return parquet.TimestampAdjusted(unit, instant), func(text string) (parquet.Value, error) {
		if sign := infinity(text); sign != 0 {
			return parquet.Int64Value(sign * math.MaxInt64), nil
		}
		m, err := p.parse(text)
		seconds := m.days*secondsPerDay + m.seconds
		switch {
		case !instant: // PostgreSQL ignores the zone
		case m.hasOffset:
			seconds -= m.east
		case m.zone != nil:
			seconds -= offsetOfLocal(seconds, m.zone)
		default:
			seconds -= offsetOfLocal(seconds, zone)
		}
		if err == nil && (seconds >= limit || seconds <= -limit) {
			err = timeOutOfRange(text)
		}
		return parquet.Int64Value(seconds*perSecond + (m.nanos+nanosPerUnit/2)/nanosPerUnit), err
	}
}

// offsetOfLocal returns a zone's offset at a time on its clocks. As in PostgreSQL,
// a repeated time takes the later offset, and a skipped one the earlier.
func offsetOfLocal(local int64, zone *time.Location) int64 {
	at := func(unix int64) int64 {
		_, east := time.Unix(unix, 0).In(zone).Zone()
		return int64(east)
	}
	if later := at(local + secondsPerDay); at(local-later) == later {
		return later
	}
	return at(local - secondsPerDay)
}
