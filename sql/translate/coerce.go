package translate

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// Coerce converts an expression for assignment to a column.
func Coerce(e Expr, to pgdata.Column) (string, error) {
	v := value{Expr: e, location: nowhere, untyped: e.Literal != nil && e.Type.Kind == pgdata.Null}
	if e.Literal == nil {
		v.traits = hasVolatile
	}
	return catch(func() string { return new(Walk).newWalker(nil).assign(v, to).SQL })
}

// adopt gives an untyped value the type of its context, without that type's
// limits. It leaves other values as they are.
func (w *walker) adopt(v value, t pgdata.Type) value {
	if !v.untyped || t.Kind == pgdata.Null {
		return v
	}
	switch {
	case v.Literal == nil || v.param > 0 || !isTemporal(t) && !t.IsArray():
	case w.inView || w.Stored:
		v.Literal = new(w.recalled(*v.Literal, t))
	case w.Fixing:
		*v.Literal = fixed(w.dates(), *v.Literal, t)
	}
	if t = unbounded(t); t.Declared == pgdata.OIDBpchar && v.Literal != nil {
		v.Literal = new(strings.TrimRight(*v.Literal, " ")) // char(n) is held without its padding
	}
	switch {
	case v.param > 0 && w.Describing:
		if w.infer(v.param, t); t.Kind == pgdata.List {
			v.SQL = "[]" // the engine cannot describe a lambda over a parameter, even one that is cast
		}
		return derive(duck.Cast(v.SQL, t), t)
	case v.Literal == nil:
		return nullOf(t)
	}
	typed, err := catch(func() value { return w.constant(*v.Literal, t) })
	if err != nil {
		fail(w.at(v.location, err))
	}
	return typed
}

// constant reads text as a value of a type.
func (w *walker) constant(text string, t pgdata.Type) value {
	checkLabels(text, t)
	if t.IsReg() {
		return w.sessionCast(w.constant(text, pgdata.Text.Type()), t)
	}
	if t.Equal(pgdata.Numeric()) {
		t = exactType(text)
	}
	v := value{Expr: Expr{SQL: w.literalOf(text, t), Type: t, Literal: &text}}
	if t.IsArray() {
		for _, element := range must(pgdata.ParseArray(text)) {
			v.items = append(v.items, derive(w.itemLiteral(element, t.Elem()), t.Elem()))
		}
	}
	return v
}

func (w *walker) now() value { return derive(duck.Instant(w.env.Now()), pgdata.TimestampTZ.Type()) }

// resolve makes text of a value that no context has given a type.
func (w *walker) resolve(v value) value { return w.adopt(v, pgdata.Text.Type()) }

// convert changes a value's type, with no regard to a length.
func (w *walker) convert(v value, t pgdata.Type) value {
	if t.Kind == pgdata.Null {
		return v
	}
	v = w.adopt(v, t)
	if t.ValueEnum() != nil && !t.SameEnum(v.Type) {
		return w.toEnum(v, t)
	}
	if converted, ok := w.convertCatalogType(v, t); ok {
		return converted
	}
	from := v.Type
	switch {
	case isJSONB(t) && !isJSONB(from):
		if from.Nested() {
			v = w.jsonText(v)
		}
		return derive(duck.Cast(canonical(v.SQL), t), t, v)
	case from.Equal(t):
		v.Type = t
		return v
	case t.Kind == pgdata.Text:
		return derive(w.asText(v), t, v)
	case from.Kind == pgdata.Decimal && t.Kind.Float() && v.Literal != nil && roundsBadly(*v.Literal, from, t):
		return derive(w.literalOf(*v.Literal, t), t)
	case isMatrix(from) && t.IsArray():
		fail(pgerr.Unsupported("converting an array of arrays to %s", label(t)))
	case from.Kind.Float() && t.Kind == pgdata.Decimal:
		// The shortest text of a float has none of the noise of its binary fraction.
		return derive(duck.Cast(expand(unless("NOT isfinite($1)", pgerr.FeatureNotSupported,
			"a numeric that is NaN or infinite is not supported", digitsOf("$1")), v), t), t, v)
	case from.Kind == pgdata.Text && t.Kind.Integer():
		// The engine would round a fraction, and read hexadecimal.
		raise := duck.Raise(pgerr.InvalidTextRepresentation, `'invalid input syntax for type `+label(t)+`: "' || $1 || '"'`)
		return derive(duck.Cast(expand(`CASE WHEN NOT regexp_full_match($1, '\s*[+-]?\d+\s*') THEN `+raise+` ELSE CAST($1 AS HUGEINT) END`, v), t), t, v)
	case from.Kind == pgdata.Text && isTemporal(t):
		return w.textAsTime(v, t)
	case from.Kind == pgdata.TimestampTZ && t.Kind == pgdata.Time:
		return w.convert(w.convert(v, timestamp.typ), t)
	case from.Kind == pgdata.Text && (t.Kind.Float() || t.Kind == pgdata.Decimal):
		return textAsNumber(v, t)
	case from.Kind == pgdata.Text && t.Kind == pgdata.Bool:
		raise := duck.Raise(pgerr.InvalidTextRepresentation, `'invalid input syntax for type boolean: "' || $1 || '"'`)
		return derive(expand(`CASE WHEN regexp_full_match($1, '(?i)\s*(t|tr|tru|true|y|ye|yes|on|1)\s*') THEN true `+
			`WHEN regexp_full_match($1, '(?i)\s*(f|fa|fal|fals|false|n|no|of|off|0)\s*') THEN false WHEN $1 IS NOT NULL THEN `+raise+` END`, v), t, v)
	case from.Kind == pgdata.Time && t.Kind == pgdata.Interval:
		return derive(expand(clockAsInterval, v), t, v)
	case from.Kind == pgdata.Interval && t.Kind == pgdata.Time:
		return derive(expand("(TIME '00:00' + $1)", v), t, v)
	case from.Kind >= pgdata.TimestampS && from.Kind <= pgdata.TimestampNS && (t.Kind == pgdata.TimestampTZ || t.Kind == pgdata.Time):
		return w.convert(w.convert(v, timestamp.typ), t)
	case from.Kind == pgdata.Text && t.Kind == pgdata.Blob && w.storing:
		return derive(expand(`CASE WHEN starts_with($1, '\x') THEN unhex(substr($1, 3)) ELSE encode($1) END`, v), t, v)
	case from.Kind == pgdata.Text && t.Kind == pgdata.Blob:
		return derive("unhex("+duck.Call(pgfunc.ReadBytes, v.SQL)+")", t, v)
	case from.IsArray() && t.IsArray() && from.Elem().Kind == pgdata.Text && (isTemporal(t.Elem()) || t.Elem().Kind == pgdata.Bool):
		return mapList(v, func(e value) value { return w.convert(e, t.Elem()) })
	case from.Kind == pgdata.Text && t.Kind == pgdata.List:
		return w.textAsArray(v, t)
	}
	converted := derive(duck.Cast(v.SQL, t), t, v)
	converted.rounded = roundedByCast(v, t)
	if t.Kind == pgdata.List {
		for _, item := range v.items {
			converted.items = append(converted.items, w.convert(item, t.Elem()))
		}
	}
	return converted
}

// roundsBadly reports whether the engine's cast of a decimal may miss the nearest float.
// It divides two floats, which are exact only for few digits.
func roundsBadly(number string, from, to pgdata.Type) bool {
	exactDigits := uint8(15)
	if to.Kind == pgdata.Float32 {
		exactDigits = 7
	}
	return from.Precision > exactDigits && strings.ContainsAny(number, "123456789")
}

func (w *walker) textAsArray(v value, t pgdata.Type) value {
	if v.Literal != nil {
		return w.convert(w.constant(*v.Literal, t), t)
	}
	const element = `'"(?:[^"\\]|\\.)*"|[^,{}"\s](?:[^,{}"]*[^,{}"\s])?'`
	elements := derive(expand(`CASE WHEN NOT regexp_full_match($1, '(?s)\s*\{.*\}\s*') THEN `+
		duck.Raise(pgerr.InvalidTextRepresentation, `'malformed array literal: ' || $1`)+
		` ELSE regexp_extract_all($1, `+element+`) END`, v), pgdata.ListOf(pgdata.Text.Type()), v)
	return mapList(elements, func(e value) value {
		return w.convert(derive(expand(`CASE WHEN starts_with($1, '"') THEN regexp_replace($1[2:-2], '\\(.)', '\1', 'g') `+
			`WHEN upper($1) <> 'NULL' THEN $1 END`, e), e.Type), t.Elem())
	})
}

// asText writes a value as PostgreSQL does, where the engine would not.
func (w *walker) asText(v value) string {
	text := derive(duck.Cast(v.SQL, pgdata.Text.Type()), pgdata.Text.Type(), v)
	switch t := v.Type; {
	case t.Kind == pgdata.Text:
		return v.SQL
	case t.Kind.Float():
		return expand(floatText(t.Kind), text)
	case t.Kind == pgdata.Decimal && t.Precision == t.Scale:
		return expand(`replace($1, '.', '0.')`, text)
	case t.Precision == pgdata.MaxPrecision && t.Scale >= pgdata.NumericScale && t.Length > 0:
		return expand(fmt.Sprintf(`regexp_replace($1, '(\.\d{%d}\d*?)0*$', '\1')`, t.Length), text)
	case t.Precision == pgdata.MaxPrecision && t.Scale >= pgdata.NumericScale:
		return expand(`rtrim(rtrim($1, '0'), '.')`, text)
	case t.Kind == pgdata.Interval:
		return expand(`regexp_replace(regexp_replace(replace($1, 'month', 'mon'), '(-1 (?:year|mon|day))\b', '\1s', 'g'), `+
			`'(-\d+ [a-z]+) (\d)', '\1 +\2', 'g')`, text)
	case t.Kind == pgdata.Blob:
		return expand(`('\x' || lower(hex($1)))`, v)
	case t.Kind == pgdata.Struct && isRecord(t) && len(t.Fields) > 0:
		return w.rowText(v)
	case isMatrix(t):
		return expand(`('{' || array_to_string($1, ',') || '}')`, mapList(v, w.output))
	case t.IsArray() || t.Kind == pgdata.List && isRecord(t):
		return expand(`('{' || array_to_string($1, ',') || '}')`, mapList(v, func(e value) value {
			return derive(expand(`CASE WHEN $1 IS NULL THEN 'NULL' WHEN regexp_matches($1, '(?i)^$|^null$|[\s,{}"\\]') `+
				`THEN '"' || regexp_replace($1, '["\\]', '\\\0', 'g') || '"' ELSE $1 END`, w.output(e)), text.Type)
		}))
	case t.Nested():
		return expand("CAST(to_json($1) AS VARCHAR)", v)
	}
	return text.SQL
}

// floatText is a template that rewrites the engine's text of a float, which goes over to an exponent later.
func floatText(k pgdata.Kind) string {
	digits := "15"
	if k == pgdata.Float32 {
		digits = "6"
	}
	return `CASE WHEN strpos(ltrim($1, '-'), '.') - 1 > ` + digits +
		` THEN rtrim(rtrim(regexp_replace(replace($1, '.', ''), '\d', '\0.'), '0'), '.') || printf('e+%02d', strpos(ltrim($1, '-'), '.') - 2)` +
		` ELSE replace(replace(regexp_replace($1, '\.0$', ''), 'inf', 'Infinity'), 'nan', 'NaN') END`
}

// output is a value's text as a client would get it, which for a boolean is
// not what a cast gives.
func (w *walker) output(v value) value {
	if v.Type.Kind == pgdata.Bool {
		return derive(expand("left(CAST($1 AS VARCHAR), 1)", v), pgdata.Text.Type(), v)
	}
	return w.convert(v, pgdata.Text.Type())
}

// bounded rounds each time in a value whose type has a precision, and applies fit to each string in one whose type has a length.
func (w *walker) bounded(v value, fit func(value) value) value {
	switch {
	case v.Type.Length > 0 && isTemporal(v.Type):
		return w.roundTime(v, v.Type.Modifier())
	case v.Type.Length > 0 && v.Type.Kind == pgdata.Text:
		return fit(v)
	case v.Type.IsArray() && v.Type.Elem().Length > 0:
		return mapList(v, func(e value) value { return w.bounded(e, fit) })
	}
	return v
}

// cast is an explicit conversion, which cuts strings that are too long.
func (w *walker) cast(v value, t pgdata.Type, location int32) value {
	if t.Equal(pgdata.Numeric()) {
		switch {
		case v.untyped:
			return w.adopt(v, t)
		case v.Type.Kind == pgdata.Decimal:
			return v
		case v.Type.Kind.Integer() && integerBits(v.Type.Kind) > 64:
			t = asDecimal(v.Type)
		}
	}
	if !castable(v.Type, t) {
		w.failf(location, pgerr.CannotCoerce, "cannot cast type %s to %s", label(v.Type), label(t))
	}
	return w.bounded(w.convert(v, t), func(s value) value {
		return derive(fmt.Sprintf("left(%s, %d)", s.SQL, s.Type.Length), s.Type, s)
	})
}

// assign is the conversion for storing a value, which refuses strings that are too long.
func (w *walker) assign(v value, to pgdata.Column) value {
	if !assignable(v.Type, to.Type) {
		fail(pgerr.New(pgerr.DatatypeMismatch, "column %q is of type %s but expression is of type %s",
			to.Name, label(to.Type), label(v.Type)).WithHint("You will need to rewrite or cast the expression."))
	}
	if to.Type.Equal(pgdata.Numeric()) {
		if v = w.adopt(v, to.Type); v.Type.Kind == pgdata.Decimal {
			v = fitting(v)
		}
	}
	return w.bounded(w.convert(v, to.Type), func(s value) value {
		n := s.Type.Length
		if s.Literal != nil && utf8.RuneCountInString(*s.Literal) <= int(n) {
			return s
		}
		raise := duck.Raise(pgerr.StringTooLong, duck.Quote("value too long for type "+s.Type.SQLName()))
		return derive(expand(fmt.Sprintf("CASE WHEN length(rtrim($1, ' ')) > %d THEN %s ELSE left($1, %[1]d) END", n, raise), s), s.Type, s)
	})
}

func assignable(from, to pgdata.Type) bool {
	f, t := familyOf(from), familyOf(to)
	switch {
	case f == lists && t == lists:
		return assignable(from.Elem(), to.Elem())
	case f == enums && t == enums:
		return from.SameEnum(to)
	case f == t, f == unknowns, t == unknowns, t == texts:
		return true
	case t == times:
		return f == instants && from.Kind != pgdata.Date || f == intervals && to.Kind == pgdata.Time
	case t == intervals:
		return from.Kind == pgdata.Time
	}
	// Clients see the nested types that are not arrays as json.
	return (from.OID() == pgdata.OIDJSON || isRecord(from)) && t == jsons || f == jsons && to.OID() == pgdata.OIDJSON
}

func castable(from, to pgdata.Type) bool {
	f, t := familyOf(from), familyOf(to)
	switch {
	case f == lists && t == lists:
		return castable(from.Elem(), to.Elem())
	case isRecord(from) && t == jsons:
		return false
	}
	return assignable(from, to) || f == texts || f == jsons ||
		f == booleans && to.Kind.Integer() || from.Kind.Integer() && t == booleans
}

// boolean checks the argument of a construct that needs a truth value.
func (w *walker) boolean(v value, construct string) value {
	v = w.adopt(v, pgdata.Bool.Type())
	if v.known() && v.Type.Kind != pgdata.Bool {
		w.failf(nowhere, pgerr.DatatypeMismatch, "argument of %s must be type boolean, not type %s", construct, label(v.Type))
	}
	return v
}
