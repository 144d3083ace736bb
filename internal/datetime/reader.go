// Package datetime is the one reader of dates, times and intervals: for literals,
// casts, parameters, loads and the arguments of metastore functions. It takes the
// forms that PostgreSQL 15 takes, and gives them the same meanings.
package datetime

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/dredge/dredge/pgerr"
)

// Order says how a date such as 03/04/25 is read.
type Order uint8

// The orders. With NoOrder, a date is read only if it can mean one thing.
const (
	NoOrder Order = iota
	MDY
	DMY
	YMD
)

func (o Order) String() string { return [...]string{"", "MDY", "DMY", "YMD"}[o] }

// OrderNamed returns the order that a word of DateStyle stands for, or NoOrder.
func OrderNamed(word string) Order {
	switch strings.ToUpper(word) {
	case "MDY", "US", "NONEURO", "NONEUROPEAN":
		return MDY
	case "DMY", "EURO", "EUROPEAN":
		return DMY
	case "YMD":
		return YMD
	}
	return NoOrder
}

// ErrAmbiguous is in the error for a date that a Reader with NoOrder cannot decide.
var ErrAmbiguous = errors.New("ambiguous date")

// Reader reads dates and times for one goroutine. Its zero value is ready.
type Reader struct {
	Order Order
	// Zone is that of a time which names none. Nil means UTC.
	Zone *time.Location
	// Now gives the meaning of "now", "today" and the like, which are refused if it is nil.
	Now func() time.Time
	// Loading refuses a zone that another program may have meant otherwise: IST, GMT+2, +530.
	Loading bool
	// Finest, if set, refuses whatever the result would lose: a finer fraction, a time of day, or a zone other than UTC.
	Finest time.Duration

	zones map[string]Zone
}

// Moment is a point on a time line: that of UTC, or that of a wall clock.
type Moment struct {
	Seconds  int64 // since 1970
	Nanos    int64
	Infinite int // -1 or 1 if it is before or after all others
}

// Micros returns the nearest microsecond since 1970, or the engine's infinity.
func (m Moment) Micros() int64 {
	if m.Infinite != 0 {
		return int64(m.Infinite) * math.MaxInt64
	}
	return m.Seconds*1e6 + nearestMicro(m.Nanos)
}

func nearestMicro(nanos int64) int64 { return int64(math.RoundToEven(float64(nanos) / 1000)) }

const secondsPerDay = 24 * 60 * 60

// The range, in days since 1970: from PostgreSQL's first day to its last date, and to
// the last day whose microseconds 64 bits can count.
const (
	firstDay         = -2440588
	lastDate         = 2145042905
	lastTimestampDay = math.MaxInt64/1_000_000/secondsPerDay - 1
)

// Date reads a date as days since 1970. The infinities are ±math.MaxInt32.
func (r *Reader) Date(text string) (int32, error) {
	p, fault := r.read(text, false)
	switch {
	case fault != sound:
		return 0, fault.explain(text, "date")
	case p.infinite != 0:
		return int32(p.infinite * math.MaxInt32), nil
	case r.Finest != 0 && (p.seconds() != 0 || p.nanos != 0 || p.hasOffset()):
		return 0, inexact.explain(text, "date")
	case p.days < firstDay || p.days > lastDate:
		return 0, pgerr.New(pgerr.DatetimeOverflow, `date out of range: "%s"`, shorten(text))
	}
	return int32(p.days), nil
}

// Timestamp reads what a wall clock shows. A zone in the text is ignored.
func (r *Reader) Timestamp(text string) (Moment, error) {
	p, fault := r.read(text, false)
	fault = r.keeps(&p, fault, false)
	if fault != sound {
		return Moment{}, fault.explain(text, "timestamp")
	}
	return p.moment(text, 0)
}

// Instant reads a timestamp with time zone.
func (r *Reader) Instant(text string) (Moment, error) {
	p, fault := r.read(text, false)
	fault = r.keeps(&p, fault, true)
	if fault != sound {
		return Moment{}, fault.explain(text, "timestamp with time zone")
	}
	return p.moment(text, r.zoneOf(&p).EastOfWall(p.wall()))
}

// Time reads a time of day as microseconds since midnight.
func (r *Reader) Time(text string) (int64, error) {
	p, fault := r.read(text, true)
	fault = r.keeps(&p, fault, false)
	if fault != sound {
		return 0, fault.explain(text, "time")
	}
	return p.micros(), nil
}

// TimeTZ is Time, with the zone's offset in seconds east of UTC.
func (r *Reader) TimeTZ(text string) (micros, east int64, err error) {
	p, fault := r.read(text, true)
	fault = r.keeps(&p, fault, true)
	if fault != sound {
		return 0, 0, fault.explain(text, "time with time zone")
	}
	if !p.has(wholeDate) && r.Now != nil {
		p.setToday(0)
	}
	return p.micros(), r.zoneOf(&p).EastOfWall(p.wall()), nil
}

// keeps adds to the outcome of a reading whether a type with or without a zone has room for all of it.
func (r *Reader) keeps(p *parts, f fault, zoned bool) fault {
	if f == sound && r.Finest != 0 && (p.nanos%int64(r.Finest) != 0 || !zoned && (p.hasOffset() || p.clockOnly && p.has(wholeDate))) {
		return inexact
	}
	return f
}

func (p *parts) hasOffset() bool { return p.has(hasZone) && p.zone.EastOfWall(p.wall()) != 0 }

func (r *Reader) zoneOf(p *parts) Zone {
	if p.has(hasZone) {
		return p.zone
	}
	return Zone{Location: r.Zone}
}

func (r *Reader) read(text string, clockOnly bool) (parts, fault) {
	p := parts{reader: r, order: r.Order, clockOnly: clockOnly}
	if !clockOnly && p.readISO(text) {
		return p, p.finish()
	}
	in := func(order Order) (parts, fault) {
		p := parts{reader: r, order: order, clockOnly: clockOnly}
		fault := p.readFields(text)
		return p, fault
	}
	if r.Order != NoOrder {
		return in(r.Order)
	}
	p, failed := in(MDY)
	if !p.ordered {
		return p, failed
	}
	other, otherFailed := in(DMY)
	if p.shortYear {
		if _, lastFailed := in(YMD); failed == sound || otherFailed == sound || lastFailed == sound {
			return p, ambiguous
		}
	}
	switch {
	case failed != sound && otherFailed == sound:
		return other, sound
	case failed == sound && otherFailed == sound && p.days != other.days:
		return p, ambiguous
	}
	return p, failed
}

// fault is why text cannot be read.
type fault uint8

const (
	sound fault = iota
	malformed
	fieldOverflow
	misordered // a month or day is out of range, perhaps because they are the other way round
	ambiguous
	zoneOverflow
	unknownZone
	intervalOverflow
	inexact
)

func (f fault) explain(text, typeName string) error {
	text = shorten(text)
	invalid := pgerr.New(pgerr.InvalidDatetimeFormat, `invalid input syntax for type %s: "%s"`, typeName, text)
	outside := pgerr.New(pgerr.DatetimeOverflow, `date/time field value out of range: "%s"`, text)
	switch f {
	case fieldOverflow:
		return outside
	case misordered:
		return outside.WithHint(`Perhaps you need a different "datestyle" setting.`)
	case ambiguous:
		return pgerr.New(invalid.Code, "%w", ambiguity(invalid.Message)).WithDetail("The order of day, month and year is ambiguous.").
			WithHint("Write dates as YYYY-MM-DD, or name the order, as in SET DateStyle = 'ISO, DMY'.")
	case inexact:
		return pgerr.New(pgerr.DatetimeOverflow, `type %s cannot hold "%s" exactly`, typeName, text).
			WithHint("An offset needs timestamptz, a time of day timestamp, and nanoseconds timestamp_ns.")
	case zoneOverflow:
		return pgerr.New(pgerr.InvalidZoneDisplacement, `time zone displacement out of range: "%s"`, text)
	case unknownZone:
		return pgerr.New(pgerr.InvalidParameterValue, `time zone in "%s" not recognized`, text)
	case intervalOverflow:
		return pgerr.New(pgerr.IntervalFieldOverflow, `interval field value out of range: "%s"`, text)
	}
	return invalid
}

// ambiguity is ErrAmbiguous in other words.
type ambiguity string

func (a ambiguity) Error() string { return string(a) }

func (ambiguity) Unwrap() error { return ErrAmbiguous }

func shorten(text string) string {
	const limit = 100
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
