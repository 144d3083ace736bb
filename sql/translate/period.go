package translate

import (
	"strings"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/pgdata"
)

// rounded says that a value is the beginning of the period in which a scanned date or
// timestamp lies, in the session's zone. Its zero value says nothing.
type rounded struct {
	origin *origin
	period filter.Period
}

// rounding returns what a value is of a scanned column, which may be that column itself.
func (v value) rounding() rounded {
	switch {
	case familyOf(v.Type) != instants:
		return rounded{}
	case v.column != nil && v.column.origin != nil:
		return rounded{origin: v.column.origin}
	case v.column != nil:
		return v.column.rounded
	}
	return v.rounded
}

// to rounds again. Where the clocks change, two roundings are sure to be the longer of
// them only if the other is to days.
func (r rounded) to(period filter.Period) rounded {
	if r.period != filter.Exact && min(r.period, period) != filter.Day {
		return rounded{}
	}
	return rounded{r.origin, max(r.period, period)}
}

// roundedByCast returns the rounding of a value that is cast to another type.
func roundedByCast(v value, t pgdata.Type) rounded {
	switch from := v.Type.Kind; {
	case familyOf(t) != instants:
	case t.Kind == pgdata.Date, from == pgdata.Date && (t.Kind == pgdata.Timestamp || t.Kind == pgdata.TimestampTZ):
		return v.rounding().to(filter.Day)
	case t.Kind == pgdata.Timestamp && from != pgdata.TimestampTZ:
		return v.rounding() // only the precision changes
	}
	return rounded{}
}

// roundedByUnit returns the rounding of date_trunc(unit, v).
func roundedByUnit(unit, v value) rounded {
	for period := filter.Minute; period <= filter.Year && unit.Literal != nil; period++ {
		if strings.TrimSuffix(strings.ToLower(*unit.Literal), "s") == period.String() {
			return v.rounding().to(period)
		}
	}
	return rounded{}
}

// test returns the test for comparing a rounded column with constants, or nil. NULL
// fails it, as it fails that of a bare column.
func (r rounded) test(op filter.Op, operands []value) *test {
	if r.origin == nil || r.period == filter.Exact || len(operands) == 0 {
		return nil
	}
	t := &test{scan: r.origin.scan, sole: r.origin, condition: filter.Condition{Op: op, Column: r.origin.name, Period: r.period}}
	for _, v := range operands {
		if v.traits != 0 || familyOf(v.Type) != instants || v.Type.Kind == pgdata.TimestampNS {
			return nil
		}
		t.condition.Values = append(t.condition.Values, v.SQL)
	}
	return t
}
