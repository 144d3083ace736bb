package foreign

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// As returns an expression for the column's value in a mended file as another type.
// It fails on the first value that the type cannot hold exactly.
func (c Column) As(value string, to pgdata.Type) string {
	return conversion{path: c.Name}.of(c, value, to)
}

// conversion is that of one part of a column.
type conversion struct {
	path  string
	depth int
}

func (k conversion) of(c Column, value string, to pgdata.Type) string {
	switch {
	case c.Type.Kind == pgdata.Null:
		return duck.Cast("NULL", to)
	case !c.Type.Nested():
		value, from := k.decoded(c, value, to)
		return k.scalar(value, from, to)
	case c.Type.Kind != to.Kind:
		return k.mismatch(value, c.Type, to)
	case to.Kind == pgdata.Struct:
		return k.fields(c, value, to)
	}
	k.depth++
	item := "item" + strconv.Itoa(k.depth)
	if to.Kind == pgdata.List {
		return fmt.Sprintf("list_transform(%s, lambda %s: %s)", value, item, k.of(c.parts[0], item, to.Elem()))
	}
	return fmt.Sprintf("map_from_entries(list_transform(map_entries(%s), lambda %s: struct_pack(key := %s, value := %s)))", value, item,
		k.of(c.parts[0], field(item, "key"), to.Fields[0].Type), k.of(c.parts[1], field(item, "value"), to.Fields[1].Type))
}

func field(value, name string) string {
	return "struct_extract(" + value + ", " + duck.Quote(name) + ")"
}

// fields matches a struct's fields by name. One that the file lacks is NULL.
func (k conversion) fields(c Column, value string, to pgdata.Type) string {
	items := make([]string, len(to.Fields))
	for i, f := range to.Fields {
		items[i] = duck.Ident(f.Name) + " := " + duck.Cast("NULL", f.Type)
	}
	sql := "CASE WHEN " + value + " IS NULL THEN NULL"
	for _, part := range c.parts {
		inner, its := conversion{k.path + "." + part.Name, k.depth}, field(value, part.Name)
		if i := slices.IndexFunc(to.Fields, func(f pgdata.Field) bool { return strings.EqualFold(f.Name, part.Name) }); i >= 0 {
			items[i] = duck.Ident(to.Fields[i].Name) + " := " + inner.of(part, its, to.Fields[i].Type)
		} else {
			sql += " WHEN " + its + " IS NOT NULL THEN " + raise(pgerr.DatatypeMismatch, "column %q has a field %q, which the table's %s lacks", k.path, part.Name, to)
		}
	}
	return sql + " ELSE struct_pack(" + strings.Join(items, ", ") + ") END"
}

func raise(code pgerr.Code, format string, args ...any) string {
	return duck.Raise(code, duck.Quote(fmt.Sprintf(format, args...)))
}

// mismatch lets only NULL pass, which is all that some writers' columns of the wrong type hold.
func (k conversion) mismatch(value string, from, to pgdata.Type) string {
	return fmt.Sprintf("CASE WHEN %s IS NULL THEN %s ELSE %s END", value, duck.Cast("NULL", to),
		raise(pgerr.DatatypeMismatch, "column %q is %s in the file, but %s in the table", k.path, from, to))
}

// unless returns a converted value where a test holds, and else fails.
func (k conversion) unless(test, converted, value string, to pgdata.Type, code pgerr.Code) string {
	message := fmt.Sprintf("%s || left(CAST(%s AS VARCHAR), 100) || %s",
		duck.Quote(fmt.Sprintf("column %q has the value ", k.path)), value, duck.Quote(fmt.Sprintf(", which %s cannot hold exactly", to)))
	return fmt.Sprintf("CASE WHEN %s IS NULL OR %s THEN %s ELSE %s END", value, test, converted, duck.Raise(code, message))
}

func try(value string, to pgdata.Type) string {
	return "TRY_CAST(" + value + " AS " + duck.TypeName(to) + ")"
}

func isNumber(t pgdata.Type) bool { return t.Kind >= pgdata.Int8 && t.Kind <= pgdata.Decimal }

func isWallClock(t pgdata.Type) bool {
	return t.Kind == pgdata.Date || t.Kind >= pgdata.Timestamp && t.Kind <= pgdata.TimestampNS && t.Kind != pgdata.TimestampTZ
}

func (k conversion) scalar(value string, from, to pgdata.Type) string {
	// A value is exact if it comes back the same.
	andBack := func(cast func(string, pgdata.Type) string, code pgerr.Code) string {
		return k.unless(cast(cast(value, to), from)+" = "+value, cast(value, to), value, to, code)
	}
	valid := func(converted string) string {
		return k.unless(converted+" IS NOT NULL", converted, value, to, pgerr.InvalidTextRepresentation)
	}
	switch {
	case from.Equal(to):
		return value
	case from.Kind.Float() && to.Kind == pgdata.Decimal, from.Kind == pgdata.Decimal && to.Kind.Float():
		// A float stands for its shortest digits, and the engine's direct casts miss those.
		return andBack(func(v string, t pgdata.Type) string { return try(duck.Cast(v, pgdata.Text.Type()), t) }, pgerr.NumericOutOfRange)
	case isNumber(from) && isNumber(to):
		return andBack(try, pgerr.NumericOutOfRange)
	case isWallClock(from) && isWallClock(to):
		return andBack(try, pgerr.DatetimeOverflow)
	case from.Kind == pgdata.Blob && to.Kind == pgdata.Text: // as Impala writes text
		return valid("TRY(decode(" + value + "))")
	case from.Kind == pgdata.Text && slices.Contains([]pgdata.Kind{pgdata.UUID, pgdata.JSON, pgdata.Interval, pgdata.TimeTZ}, to.Kind):
		return valid(try(value, to))
	case (from.Kind == pgdata.JSON || from.Kind == pgdata.UUID) && to.Kind == pgdata.Text,
		from.Kind == pgdata.TimeTZ && to.Kind == pgdata.Time: // Parquet's has no offset
		return duck.Cast(value, to)
	}
	return k.mismatch(value, from, to)
}

// decoded returns a leaf's value as the type of its own kind that is nearest to another.
func (k conversion) decoded(c Column, value string, to pgdata.Type) (string, pgdata.Type) {
	t := c.Type
	switch c.encoding {
	case nanoseconds:
		coarse := duck.Cast(value, t)
		return k.unless(fmt.Sprintf("CAST(%s AS %s_NS) = %s", coarse, duck.TypeName(t), value), coarse, value, t, pgerr.DatetimeOverflow), t
	case duration:
		if c.unit > time.Nanosecond {
			micros := fmt.Sprintf("TRY(to_microseconds(%s * %d))", value, c.unit.Microseconds())
			return k.unless(micros+" IS NOT NULL", micros, value, t, pgerr.DatetimeOverflow), t
		}
		return k.unless(value+" % 1000 = 0", "to_microseconds("+value+" // 1000)", value+" || ' ns'", t, pgerr.DatetimeOverflow), t
	case wideDecimal:
		if to.Kind == pgdata.Decimal {
			t = to
		}
		digits := duck.Call(pgfunc.Unscale, "hex("+value+")", duck.Quote(strconv.Itoa(int(c.scale))))
		fits := fmt.Sprintf("length(split_part(%s, '.', 2)) <= %d AND %s IS NOT NULL", digits, t.Scale, try(digits, t))
		return k.unless(fits, try(digits, t), digits, t, pgerr.NumericOutOfRange), t
	case int96:
		return k.fromInt96(value, to)
	}
	return value, t
}

// fromInt96 reads nanoseconds since midnight and a Julian day. Writers mean UTC by it.
func (k conversion) fromInt96(value string, to pgdata.Type) (string, pgdata.Type) {
	littleEndian := func(from, count int) string {
		digits := "'0x'"
		for i := from + count - 1; i >= from; i-- {
			digits += fmt.Sprintf(" || substr(hex(%s), %d, 2)", value, 2*i+1)
		}
		return "CAST(" + digits + " AS UBIGINT)::HUGEINT"
	}
	const julianEpoch = 2440588
	nanos := fmt.Sprintf("((%s - %d) * %d + %s)", littleEndian(8, 4), julianEpoch, int64(24*time.Hour), littleEndian(0, 8))
	t, build, unit := pgdata.Timestamp.Type(), "make_timestamp", 1000
	switch to.Kind {
	case pgdata.TimestampNS:
		t, build, unit = to, "make_timestamp_ns", 1
	case pgdata.TimestampTZ:
		t, build = to, "make_timestamptz"
	}
	converted := fmt.Sprintf("%s(TRY_CAST(%s // %d AS BIGINT))", build, nanos, unit)
	shown := fmt.Sprintf("coalesce(TRY(make_timestamp_ns(%[1]s::BIGINT))::VARCHAR, %[1]s || ' ns')", nanos)
	return k.unless(fmt.Sprintf("%s %% %d = 0 AND %s IS NOT NULL", nanos, unit, converted), converted, shown, t, pgerr.DatetimeOverflow), t
}
