package pgfunc

import (
	"math"
	"strconv"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

const (
	microsPerDay = secondsPerDay * 1_000_000
	daysPerMonth = 30
)

func intervalOf(months, days, micros int64) (Text, error) {
	if months != int64(int32(months)) || days != int64(int32(days)) {
		return Text{}, pgerr.New(pgerr.DatetimeOverflow, "interval out of range")
	}
	return Text{Value: EngineInterval(pgdata.Span{Months: int32(months), Days: int32(days), Micros: micros})}, nil
}

// justify carries time into days ("hours"), days into months ("days"), or both ("interval").
func justify(text, what string) (Text, error) {
	s, err := datetime.Interval(text, datetime.Fields{})
	if err != nil {
		return Text{}, err
	}
	months, days, micros := int64(s.Months), int64(s.Days), s.Micros
	// borrow gives a part the sign of the next larger one.
	borrow := func(large, small *int64, size, rest int64) {
		if sign := min(max(*large, -1), 1); sign**small < 0 || *small == 0 && sign*min(max(rest, -1), 1) < 0 {
			*large, *small = *large-sign, *small+sign*size
		}
	}
	var rest int64
	if what != "days" {
		days, micros = days+micros/microsPerDay, micros%microsPerDay
		rest = micros
	}
	if what != "hours" {
		months, days = months+days/daysPerMonth, days%daysPerMonth
		borrow(&months, &days, daysPerMonth, rest)
	}
	if what != "days" {
		borrow(&days, &micros, microsPerDay, 0)
	}
	return intervalOf(months, days, micros)
}

// limitInterval reads an interval as a type with fields does: it drops what is below the last
// of them, and keeps some digits of a second.
func limitInterval(text, from, to, digits string) (Text, error) {
	fields := datetime.Fields{From: datetime.UnitNamed(from), To: datetime.UnitNamed(to)}
	s, err := datetime.Interval(text, fields)
	if err != nil {
		return Text{}, err
	}
	switch fields.To {
	case datetime.Year:
		s = pgdata.Span{Months: s.Months / 12 * 12}
	case datetime.Month:
		s = pgdata.Span{Months: s.Months}
	case datetime.Day:
		s.Micros = 0
	case datetime.Hour:
		s.Micros -= s.Micros % 3600e6
	case datetime.Minute:
		s.Micros -= s.Micros % 60e6
	}
	kept, err := strconv.Atoi(digits)
	unit := int64(powerOfTen(6 - kept))
	rest := s.Micros % unit
	s.Micros -= rest
	if max(s.Micros, -s.Micros) < math.MaxInt64-unit {
		s.Micros += rest * 2 / unit * unit
	}
	return value(EngineInterval(s), err)
}
