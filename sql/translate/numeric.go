package translate

import (
	"fmt"
	"strconv"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// The engine's decimals have a fixed scale and 38 digits. This file keeps that from changing an answer in silence.

// computed marks a decimal type whose scale the walk chose, and that has none in PostgreSQL.
func computed(t pgdata.Type) pgdata.Type {
	if t.Kind == pgdata.Decimal {
		t.Declared = pgdata.OIDNumeric
	}
	return t
}

// Lasting returns the type of a table's column that is made from a query's. A numeric whose
// scale nobody declared gets room for other values.
func Lasting(t pgdata.Type) pgdata.Type {
	return t.Replace(func(t pgdata.Type) pgdata.Type {
		switch {
		case t.Declared != pgdata.OIDNumeric:
			return t
		case wholeDigits(t) > wholeDigits(pgdata.Numeric()) && (t.Precision < pgdata.MaxPrecision || t.Scale == 0): // it needs its room before the point
			return pgdata.DecimalOf(pgdata.MaxPrecision, t.Scale)
		}
		t.Precision, t.Scale, t.Declared = pgdata.MaxPrecision, max(t.Scale, pgdata.NumericScale), 0
		return t
	})
}

// fitting refuses a decimal that a numeric without a precision cannot hold, or would hold as zero.
func fitting(v value) value {
	t, template := pgdata.Numeric(), "$1"
	if v.Type.Scale > t.Scale {
		template = unless("$1 <> 0 AND round($1, "+strconv.Itoa(int(t.Scale))+") = 0", pgerr.FeatureNotSupported, tooSmall(t.Scale), template)
	}
	if wholeDigits(v.Type) > wholeDigits(t) {
		template = unlessTooLarge("$1::DOUBLE", template)
	}
	return derive(expand(template, v), v.Type, v)
}

func unlessTooLarge(float, otherwise string) string {
	digits := wholeDigits(pgdata.Numeric())
	return unless(fmt.Sprintf("abs(%s) > 1e%d", float, digits), pgerr.FeatureNotSupported,
		fmt.Sprintf("a numeric without a precision holds at most %d digits before its point: declare one, as in numeric(38,0)", digits), otherwise)
}

// textAsNumber casts text to a float or a decimal. The engine would read 1_000, and what a decimal cannot hold as zero.
func textAsNumber(v value, t pgdata.Type) value {
	template := duck.Cast("$1", t)
	if t.Equal(pgdata.Numeric()) {
		const float = "TRY_CAST($1 AS DOUBLE)"
		template = unless(fmt.Sprintf("%s <> 0 AND abs(%[1]s) < 0.5e-%d", float, t.Scale), pgerr.FeatureNotSupported, tooSmall(t.Scale), unlessTooLarge(float, template))
	}
	raise := duck.Raise(pgerr.InvalidTextRepresentation, `'invalid input syntax for type `+label(t)+`: "' || $1 || '"'`)
	return derive(expand("CASE WHEN contains($1, '_') THEN "+raise+" ELSE "+template+" END", v), t, v)
}

func tooSmall(scale uint8) string {
	return fmt.Sprintf("a numeric that is too small for %d decimal places is not supported: declare more, as in numeric(38,20)", scale)
}

// quotient divides two decimals exactly, and rounds the result once.
func (w *walker) quotient(l, r value, scale uint8) value {
	a, b, t := decimalFor(l), decimalFor(r), pgdata.DecimalOf(pgdata.MaxPrecision, scale)
	digits := derive(strconv.Itoa(int(scale)), integer.typ)
	template := duck.Call(pgfunc.Divide, digitsOf("$1"), digitsOf("$2"), digitsOf("$3"))
	// The engine is far faster, but must be sure from the types that all digits fit.
	if wholeDigits(a)+int(b.Scale)+int(scale) <= pgdata.MaxPrecision && scale >= a.Scale {
		template = "decimal_division($1, $2, " + digits.SQL + ")"
	}
	if wholeDigits(b)+int(a.Scale) > int(scale) {
		template = unless(fmt.Sprintf("$1 <> 0 AND abs($1::DOUBLE) < abs($2::DOUBLE) * 0.5e-%d", scale), pgerr.FeatureNotSupported, tooSmall(scale), template)
	}
	return derive(duck.Cast(expand(template, w.convert(l, a), w.convert(r, b), digits), t), t, l, r)
}

// product multiplies two decimals. The engine keeps every decimal place, which may leave no room before the point.
func (w *walker) product(l, r value, t pgdata.Type) value {
	template, places := duck.Cast("($1 * $2)", t), int(l.Type.Scale)+int(r.Type.Scale)
	if places > int(t.Scale) && !w.storing {
		slow := duck.Cast(duck.Call(pgfunc.Multiply, digitsOf("$1"), digitsOf("$2"), duck.Quote(strconv.Itoa(int(t.Scale)))), t)
		template = fmt.Sprintf("CASE WHEN abs($1::DOUBLE * $2::DOUBLE) < 0.9e%d THEN %s ELSE %s END", pgdata.MaxPrecision-places, template, slow)
		if places >= pgdata.MaxPrecision {
			template = slow
		}
		template = unless(fmt.Sprintf("$1 <> 0 AND $2 <> 0 AND abs($1::DOUBLE * $2::DOUBLE) < 0.5e-%d", t.Scale), pgerr.FeatureNotSupported, tooSmall(t.Scale), template)
	}
	return derive(expand(template, l, r), t, l, r)
}

// keepingScale is roomFor, for a result that must not lose the places of its operands, up to those that money and tokens have.
func keepingScale(whole, fraction int, a, b pgdata.Type) pgdata.Type {
	const mostKept = 18
	t := roomFor(whole, fraction)
	if least := min(max(a.Scale, b.Scale), mostKept); t.Scale < least {
		return computed(pgdata.DecimalOf(pgdata.MaxPrecision, least))
	}
	return t
}

// significantPlaces is a template for the decimal places of a number that are not trailing zeros.
const significantPlaces = "length(rtrim(split_part(CAST($1 AS VARCHAR), '.', 2), '0'))"

// scaleOf is scale, which is known for a constant and for a column that declares it.
func scaleOf(w *walker, args []value) value {
	v := args[0]
	declared := v.Type.Declared != pgdata.OIDNumeric && !v.Type.Equal(pgdata.Numeric())
	w.refuse(v.Literal == nil && !declared && v.SQL != nullOf(v.Type).SQL, nowhere, "the scale of a numeric that declares none")
	return derive(fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %d END", v.SQL, v.Type.Scale), integer.typ, v)
}

func trimScale(w *walker, args []value) value {
	return w.convert(args[0], pgdata.DecimalOf(pgdata.MaxPrecision, max(args[0].Type.Scale, pgdata.NumericScale)))
}

// numericSeries is generate_series over decimals.
func numericSeries(w *walker, args []value) value {
	if len(args) == 2 {
		args = append(args, w.constant("1", integer.typ))
	}
	w.generates = true
	t := commonNumber(commonNumber(asDecimal(args[0].Type), asDecimal(args[1].Type)), asDecimal(args[2].Type))
	return derive(share(args, func(a []value) string {
		from, step := w.convert(a[0], t), w.convert(a[2], t)
		step.SQL = expand(unless("$1 = 0", pgerr.InvalidParameterValue, "step size cannot equal zero", "$1"), step)
		span := w.operator("-", a[1], from, nowhere)
		last := derive(expand("CASE WHEN sign($1) = -sign($2) AND $1 <> 0 THEN -1 ELSE CAST($3 AS BIGINT) END",
			span, step, wholeQuotient(w, []value{span, step})), bigint.typ)
		steps := derive(expand(asking("generate_series($1, $2)", duck.FitsList("$2::DOUBLE")), w.constant("0", bigint.typ), last), rowsOf(bigint).typ)
		return mapList(steps, func(n value) value {
			return w.convert(w.operator("+", from, w.operator("*", n, step, nowhere), nowhere), t)
		}).SQL
	}), listOf(t), args...)
}

// finite is a template for a function of floats whose result is infinite only if an argument is.
func finite(call, infiniteArgument string) string {
	return unless("isinf("+call+") AND NOT ("+infiniteArgument+")", pgerr.NumericOutOfRange, "value out of range: overflow", call)
}

func outside(condition, call string) []form {
	return one(is(float8, unless(condition+" AND NOT isnan($1)", pgerr.NumericOutOfRange, "input is out of range", call), float8))
}

// inDegrees is a form of sind or its kin. Its results are exact where they should be, as at 30 degrees.
func inDegrees(call string) []form {
	return one(is(float8, "CASE WHEN abs("+call+" - round("+call+" * 2) / 2) < 1e-15 * greatest(abs("+call+"), 1) AND $1 * 2 = round($1 * 2) THEN round("+call+" * 2) / 2 + 0 ELSE "+call+" END", float8))
}

const bucket = "CASE WHEN ($1 - $2) / ($3 - $2) < 0 THEN 0 WHEN ($1 - $2) / ($3 - $2) >= 1 THEN $4 + 1 ELSE floor(($1 - $2) * $4 / ($3 - $2)) + 1 END"

var widthBucket = []form{
	is(integer, unless("$4 <= 0 OR $2 = $3 OR isnan($1) OR NOT isfinite($2) OR NOT isfinite($3)", pgerr.InvalidBucketArgument,
		"width_bucket needs a positive count, and two finite bounds that differ", bucket), float8, float8, float8, integer),
	is(integer, `len(list_filter($2, lambda "bound#": "bound#" <= $1)) + CASE WHEN $1 IS NOT NULL THEN 0 END`, anyElement, anyArray),
}
