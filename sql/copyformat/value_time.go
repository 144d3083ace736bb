package copyformat

import (
	"math"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// timeConverter is converterOf for a date, a time or an interval.
func timeConverter(t pgdata.Type, dates *datetime.Reader) (parquet.Node, converter) {
	read := dates.Timestamp
	switch t.Kind {
	case pgdata.Date:
		return parquet.Date(), func(text string) (parquet.Value, error) {
			days, err := dates.Date(text)
			return parquet.Int32Value(days), err
		}
	case pgdata.Time:
		return parquet.TimeAdjusted(parquet.Microsecond, false), func(text string) (parquet.Value, error) {
			micros, err := dates.Time(text)
			return parquet.Int64Value(rounded(micros, t)), err
		}
	case pgdata.TimeTZ, pgdata.Interval:
		return parquet.String(), func(text string) (parquet.Value, error) {
			text, err := pgfunc.EngineTime(dates, text, t.Kind)
			return textValue(text), err
		}
	case pgdata.TimestampNS:
		return parquet.TimestampAdjusted(parquet.Nanosecond, false), func(text string) (parquet.Value, error) {
			const limit = math.MaxInt64/int64(1e9) - 1
			m, err := read(text)
			if err == nil && (m.Seconds >= limit || m.Seconds <= -limit) {
				err = pgerr.New(pgerr.DatetimeOverflow, `date/time field value out of range: "%s"`, Shorten(text))
			}
			return parquet.Int64Value(int64(m.Infinite)*math.MaxInt64 + m.Seconds*1e9 + m.Nanos), err
		}
	case pgdata.TimestampTZ:
		read = dates.Instant
	}
	return parquet.TimestampAdjusted(parquet.Microsecond, t.Kind == pgdata.TimestampTZ), func(text string) (parquet.Value, error) {
		m, err := read(text)
		return parquet.Int64Value(rounded(m.Micros(), t)), err
	}
}

// rounded keeps the digits of a second that a type declares.
func rounded(micros int64, t pgdata.Type) int64 {
	if t.Length == 0 || max(micros, -micros) == math.MaxInt64 {
		return micros
	}
	return time.UnixMicro(micros).Round(time.Second / time.Duration(math.Pow10(int(t.Modifier())))).UnixMicro()
}
