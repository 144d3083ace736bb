package pgdata

import (
	"math"
	"strconv"
	"time"
)

const (
	secondsPerDay   = 24 * 60 * 60
	microsPerSecond = 1_000_000
	nanosPerSecond  = 1_000_000_000

	// PostgreSQL counts from 2000, and vectors from 1970.
	epochDays    = 10957
	epochSeconds = epochDays * secondsPerDay

	// maxOffset is the furthest that a timetz lies from UTC, in seconds.
	maxOffset = 16*60*60 - 1
)

func unpackTimeTZ(packed uint64) (micros int64, east int) {
	return int64(packed >> 24), maxOffset - int(packed&(1<<24-1))
}

// floorDiv divides by a positive d, leaving a remainder that is never negative.
func floorDiv(n, d int64) (quotient, remainder int64) {
	quotient, remainder = n/d, n%d
	if remainder < 0 {
		return quotient - 1, remainder + d
	}
	return quotient, remainder
}

func appendTwo(dst []byte, n uint64) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }

// appendPairs writes n with at least two digits.
func appendPairs(dst []byte, n uint64) []byte {
	if n < 100 {
		return appendTwo(dst, n)
	}
	return strconv.AppendUint(dst, n, 10)
}

// appendDay writes a day since 1970 without its era, which comes last in a value.
func appendDay(dst []byte, days int64) (_ []byte, era string) {
	year, month, day := time.Unix(days*secondsPerDay, 0).UTC().Date()
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	dst = appendTwo(appendPairs(dst, uint64(year/100)), uint64(year%100))
	dst = appendTwo(append(dst, '-'), uint64(month))
	return appendTwo(append(dst, '-'), uint64(day)), era
}

func appendDate(dst []byte, days int32) []byte {
	switch {
	case days == math.MaxInt32:
		return append(dst, "infinity"...)
	case days <= -math.MaxInt32:
		return append(dst, "-infinity"...)
	}
	dst, era := appendDay(dst, int64(days))
	return append(dst, era...)
}

func appendBinaryDate(dst []byte, days int32) []byte {
	if days == math.MaxInt32 {
		return appendInt32(dst, math.MaxInt32)
	}
	return appendInt32(dst, max(int64(days)-epochDays, math.MinInt32))
}

func appendClock(dst []byte, seconds, nanos uint64) []byte {
	dst = appendPairs(dst, seconds/3600)
	dst = appendTwo(append(dst, ':'), seconds/60%60)
	dst = appendTwo(append(dst, ':'), seconds%60)
	if nanos == 0 {
		return dst
	}
	// The added 1 keeps the leading zeros, and its place goes to the point.
	point := len(dst)
	dst = strconv.AppendUint(dst, nanosPerSecond+nanos, 10)
	dst[point] = '.'
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// appendTime writes the magnitude of micros.
func appendTime(dst []byte, micros int64) []byte {
	size := uint64(micros)
	if micros < 0 {
		size = -size
	}
	return appendClock(dst, size/microsPerSecond, size%microsPerSecond*1000)
}

func appendOffset(dst []byte, east int) []byte {
	sign := byte('+')
	if east < 0 {
		sign, east = '-', -east
	}
	dst = appendPairs(append(dst, sign), uint64(east/3600))
	if east%3600 != 0 {
		dst = appendTwo(append(dst, ':'), uint64(east/60%60))
	}
	if east%60 != 0 {
		dst = appendTwo(append(dst, ':'), uint64(east%60))
	}
	return dst
}

// timestampStyle says how one kind of timestamp is written.
type timestampStyle struct {
	perSecond, nanosEach int64
	zone                 *time.Location // nil for a timestamp without one
	json                 bool           // as to_json has it: with a T, and minutes in every offset
}

func timestampStyleOf(kind Kind, zone *time.Location) *timestampStyle {
	s := &timestampStyle{perSecond: microsPerSecond}
	switch kind {
	case TimestampS:
		s.perSecond = 1
	case TimestampMS:
		s.perSecond = 1000
	case TimestampNS:
		s.perSecond = nanosPerSecond
	case TimestampTZ:
		if s.zone = zone; zone == nil {
			s.zone = time.UTC
		}
	}
	s.nanosEach = nanosPerSecond / s.perSecond
	return s
}

func (s *timestampStyle) append(dst []byte, units int64) []byte { return s.appendSince(dst, 0, units) }

// appendSince writes the time that is some units after epoch, in Unix seconds.
func (s *timestampStyle) appendSince(dst []byte, epoch, units int64) []byte {
	switch {
	case units == math.MaxInt64:
		return append(dst, "infinity"...)
	case units <= -math.MaxInt64:
		return append(dst, "-infinity"...)
	}
	seconds, fraction := floorDiv(units, s.perSecond)
	seconds += epoch
	east := 0
	if s.zone != nil && s.zone != time.UTC {
		_, east = time.Unix(seconds, 0).In(s.zone).Zone()
	}
	days, seconds := floorDiv(seconds+int64(east), secondsPerDay)
	dst, era := appendDay(dst, days)
	separator := byte(' ')
	if s.json {
		separator = 'T'
	}
	dst = appendClock(append(dst, separator), uint64(seconds), uint64(fraction*s.nanosEach))
	if s.zone != nil {
		if dst = appendOffset(dst, east); s.json && east%3600 == 0 {
			dst = append(dst, ":00"...)
		}
	}
	return append(dst, era...)
}

// appendBinary writes microseconds since 2000. What 64 bits cannot hold is infinite.
func (s *timestampStyle) appendBinary(dst []byte, units int64) []byte {
	const limit = math.MaxInt64 / microsPerSecond
	seconds, fraction := floorDiv(units, s.perSecond)
	switch {
	case units == math.MaxInt64 || seconds >= epochSeconds+limit:
		return appendInt64(dst, math.MaxInt64)
	case units <= -math.MaxInt64 || seconds < epochSeconds-limit:
		return appendInt64(dst, math.MinInt64)
	}
	return appendInt64(dst, (seconds-epochSeconds)*microsPerSecond+fraction*s.nanosEach/1000)
}

func appendInterval(dst []byte, s Span) []byte {
	start := len(dst)
	afterNegative := false // the next part then shows its sign even if it is positive
	for _, part := range [...]struct {
		count int32
		unit  string
	}{{s.Months / 12, " year"}, {s.Months % 12, " mon"}, {s.Days, " day"}} {
		if part.count == 0 {
			continue
		}
		if afterNegative && part.count > 0 {
			dst = append(dst, '+')
		}
		dst = append(appendInteger(dst, int64(part.count)), part.unit...)
		if part.count != 1 {
			dst = append(dst, 's')
		}
		dst = append(dst, ' ')
		afterNegative = part.count < 0
	}
	switch {
	case s.Micros == 0 && len(dst) > start:
		return dst[:len(dst)-1]
	case s.Micros < 0:
		dst = append(dst, '-')
	case afterNegative:
		dst = append(dst, '+')
	}
	return appendTime(dst, s.Micros)
}
