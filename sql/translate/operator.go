package translate

import (
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// operators has the binary operators, but for comparisons and arithmetic on numbers.
var operators = map[string][]form{
	"+": {
		is(date, "($1 + $2)", date, integer), is(date, "($1 + $2)", integer, date),
		is(interval, "($1 + $2)", interval, interval),
		is(timestamp, "($1 + $2)", timestamp, interval), is(timestamp, "($1 + $2)", interval, timestamp),
		moving("+", timestamptz, interval), moving("+", interval, timestamptz),
		is(clock, "($1 + $2)", clock, interval), is(clock, "($1 + $2)", interval, clock),
		is(timestamp, "($1 + $2)", date, clock), is(timestamp, "($1 + $2)", clock, date),
		is(zonedClock, "($1 + $2)", zonedClock, interval), is(zonedClock, "($1 + $2)", interval, zonedClock),
		is(timestamptz, "($1 + $2)", date, zonedClock), is(timestamptz, "($1 + $2)", zonedClock, date),
	},
	"-": {
		is(date, "($1 - $2)", date, integer), is(integer, "($1 - $2)", date, date),
		is(interval, "($1 - $2)", interval, interval),
		is(timestamp, "($1 - $2)", timestamp, interval), moving("-", timestamptz, interval),
		is(interval, "($1 - $2)", timestamp, timestamp), is(interval, "(timezone('UTC', $1) - timezone('UTC', $2))", timestamptz, timestamptz),
		is(clock, "($1 - $2)", clock, interval),
		is(interval, "((DATE '2000-01-01' + $1) - (DATE '2000-01-01' + $2))", clock, clock),
		is(zonedClock, "($1 - $2)", zonedClock, interval),
		is(timestamp, "($1 - to_microseconds(epoch_us(DATE '1970-01-01' + $2)))", date, clock),
		removals[0], removals[1], removals[2],
	},
	"#-": {rewriting(pgfunc.JSONBWithoutPath, []parameter{textArray}, pathText("$2"))},
	"*":  {is(interval, "($1 * $2)", interval, float8), is(interval, "($1 * $2)", float8, interval)},
	"/":  {is(interval, "($1 * (CAST(1 AS DOUBLE) / $2))", interval, float8)},
	"^":  power,
	"&":  bitwise("($1 & $2)"), "|": bitwise("($1 | $2)"), "#": bitwise("xor($*)"),
	"<<": {is(integer, "($1 << $2)", integer, integer), is(bigint, "($1 << $2)", bigint, bigint)},
	">>": {is(integer, "($1 >> $2)", integer, integer), is(bigint, "($1 >> $2)", bigint, bigint)},
	"||": {
		is(text, "($1 || $2)", text, text), is(bytea, "($1 || $2)", bytea, bytea),
		is(jsonbType, ofDocuments(pgfunc.JSONBConcat, "$1", "$2"), jsonbType, jsonbType),
		is(text, "($1 || $2)", text, notArray), is(text, "($1 || $2)", notArray, text),
		gives(firstType, "CASE WHEN $1 IS NULL THEN $2 ELSE list_concat($1, $2) END", anyArray, anyArray),
		gives(firstType, "list_append($*)", anyArray, anyElement),
		gives(listOfFirst, "list_prepend($*)", anyElement, anyArray),
	},
	"~~":   {is(boolean, `($1 LIKE $2 ESCAPE '\')`, text, text)},
	"!~~":  {is(boolean, `($1 NOT LIKE $2 ESCAPE '\')`, text, text)},
	"~~*":  {is(boolean, `($1 ILIKE $2 ESCAPE '\')`, text, text)},
	"!~~*": {is(boolean, `($1 NOT ILIKE $2 ESCAPE '\')`, text, text)},
	"~":    {is(boolean, "regexp_matches($1, $2, 's')", text, pattern)},
	"!~":   {is(boolean, "(NOT regexp_matches($1, $2, 's'))", text, pattern)},
	"~*":   {is(boolean, "regexp_matches($1, $2, 'si')", text, pattern)},
	"!~*":  {is(boolean, "(NOT regexp_matches($1, $2, 'si'))", text, pattern)},
	"^@":   {is(boolean, "starts_with($*)", text, text)},
	"@>":   {is(boolean, "(list_has_all($1, $2) AND list_count($2) = len($2))", anyArray, anyArray), is(boolean, containment("$1", "$2"), jsonbType, jsonbType)},
	"<@":   {is(boolean, "(list_has_all($2, $1) AND list_count($1) = len($1))", anyArray, anyArray), is(boolean, containment("$2", "$1"), jsonbType, jsonbType)},
	"&&":   {is(boolean, "list_has_any($*)", anyArray, anyArray)},
	"->":   byKeyOrIndex(false), "->>": byKeyOrIndex(true), "#>": byPath(false), "#>>": byPath(true),
	"?":  {is(boolean, "list_contains("+jsonNames+", $2)", jsonType, text)},
	"?|": {is(boolean, "list_has_any("+jsonNames+", $2)", jsonType, textArray)},
	"?&": {is(boolean, "list_has_all("+jsonNames+", $2)", jsonType, textArray)},
}

func bitwise(sql string) []form {
	smallint := integerUpTo(pgdata.Int16)
	return []form{is(smallint, sql, smallint, smallint), is(integer, sql, integer, integer), is(bigint, sql, bigint, bigint)}
}

func containment(whole, part string) string {
	return duck.Cast(ofDocuments(pgfunc.JSONBContains, whole, part), boolean.typ)
}

// jsonNames is a template for the keys of an object, or the strings in an array.
const jsonNames = "CASE json_type($1) WHEN 'ARRAY' THEN from_json(to_json(list_filter(json_extract($1, '$[*]'), " +
	`lambda "item#": json_type("item#") = 'VARCHAR')), '["VARCHAR"]') WHEN 'VARCHAR' THEN [json_extract_string($1, '')] ELSE json_keys($1) END`

// prefixes has the operators that take one operand.
var prefixes = map[string][]form{
	"-":   {gives(firstType, "(- $1)", anyNumber), is(interval, "(- $1)", interval)},
	"+":   {gives(firstType, "$1", anyNumber)},
	"@":   {gives(firstType, "abs($1)", anyNumber)},
	"~":   {gives(firstType, "(~ $1)", anyInteger)},
	"|/":  squareRoot,
	"||/": {is(float8, "cbrt($1)", float8)},
}

func (w *walker) prefix(name string, operand value, location int32) value {
	f, ok := choose(prefixes[name], []value{operand})
	if !ok {
		w.failf(location, pgerr.UndefinedFunction, "operator does not exist: %s %s", name, label(operand.Type))
	}
	return w.apply(f, []value{operand})
}

func (w *walker) noOperator(name string, l, r value, location int32) {
	fail(w.at(location, pgerr.New(pgerr.UndefinedFunction, "operator does not exist: %s %s %s", label(l.Type), name, label(r.Type)).
		WithHint("No operator matches the given name and argument types. You might need to add explicit type casts.")))
}

func (w *walker) operator(name string, l, r value, location int32) value {
	switch name {
	case "+", "-", "*", "/", "%":
		if v, ok := w.arithmetic(name, l, r); ok {
			return v
		}
		if name == "-" && familyOf(l.Type) == instants && r.untyped && r.Literal != nil && w.readsAsDate(*r.Literal) {
			r = w.adopt(r, l.Type)
		}
	default:
		if isComparison(name) {
			return w.compare(name, l, r, location)
		}
	}
	w.refuse(name == "@?" || name == "@@", location, "the operator "+name)
	args := []value{l, r}
	f, ok := choose(operators[name], args)
	if !ok {
		w.noOperator(name, l, r, location)
	}
	return w.apply(f, args)
}

func (w *walker) readsAsDate(text string) bool {
	_, err := w.dates().Date(text)
	return err == nil
}

// arithmetic translates an operation on numbers, or on operands of which the
// walk does not know enough.
func (w *walker) arithmetic(operator string, l, r value) (value, bool) {
	if familyOf(l.Type) == numbers || familyOf(r.Type) == numbers {
		l, r = w.adopt(l, r.Type), w.adopt(r, l.Type)
	}
	if l.untyped && r.untyped {
		l, r = w.adopt(l, pgdata.Numeric()), w.adopt(r, pgdata.Numeric())
	}
	if !l.known() && !l.untyped || !r.known() && !r.untyped {
		return derive(infix(operator, l, r), pgdata.Type{}, l, r), true
	}
	if familyOf(l.Type) != numbers || familyOf(r.Type) != numbers {
		return value{}, false
	}
	t := commonNumber(l.Type, r.Type)
	switch {
	case t.Kind == pgdata.Decimal:
		return w.decimalArithmetic(operator, l, r), true
	case t.Kind == pgdata.Float32 && l.Type.Kind != r.Type.Kind:
		t = pgdata.Float64.Type()
	}
	return derive(infix(operator, w.convert(l, t), w.convert(r, t)), t, l, r), true
}

// maxShortPrecision is the most digits that the engine computes in 64 bits. It
// does not widen two such decimals by itself, but overflows.
const maxShortPrecision = 18

func (w *walker) decimalArithmetic(operator string, l, r value) value {
	if operator == "/" {
		return w.quotient(l, r, max(l.Type.Scale, pgdata.NumericScale))
	}
	a, b := decimalFor(l), decimalFor(r)
	t := keepingScale(max(wholeDigits(a), wholeDigits(b))+1, int(max(a.Scale, b.Scale)), a, b)
	if operator == "*" {
		t = keepingScale(wholeDigits(a)+wholeDigits(b), int(a.Scale)+int(b.Scale), a, b)
		if t.Precision > maxShortPrecision {
			a.Precision = max(a.Precision, maxShortPrecision+1)
		}
		return w.product(w.convert(l, a), w.convert(r, b), t)
	}
	return derive(duck.Cast(infix(operator, w.convert(l, t), w.convert(r, t)), t), t, l, r)
}

// decimalFor returns the narrowest decimal type that is sure to hold a number.
func decimalFor(v value) pgdata.Type {
	if v.Literal != nil && v.Type.Kind.Integer() {
		return exactType(*v.Literal)
	}
	return asDecimal(v.Type)
}
