package translate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

func one(f form) []form { return []form{f} }

func ofFloat(engine string) []form { return one(is(float8, engine+"($1)", float8)) }

// unless is a template that fails where a condition holds.
func unless(condition string, code pgerr.Code, message, otherwise string) string {
	return "CASE WHEN " + condition + " THEN " + duck.Raise(code, duck.Quote(message)) + " ELSE " + otherwise + " END"
}

func positive(arg string) string {
	return unless(arg+" <= 0", pgerr.InvalidLogarithmArgument, "cannot take logarithm of zero or a negative number", arg)
}

func logarithm(engine string) []form { return one(is(float8, engine+"("+positive("$1")+")", float8)) }

var (
	squareRoot = one(is(float8, unless("$1 < 0", pgerr.InvalidPowerArgument, "cannot take square root of a negative number", "sqrt($1)"), float8))
	power      = one(is(float8, unless("$1 = 0 AND $2 < 0 OR $1 < 0 AND $2 <> floor($2)", pgerr.InvalidPowerArgument, "the power is not a real number",
		finite("pow($1, $2)", "isinf($1) OR isinf($2)")), float8, float8))
)

// wholeQuotient is div.
func wholeQuotient(w *walker, args []value) value {
	return derive(duck.Cast(share(args, func(a []value) string {
		return w.operator("/", w.operator("-", a[0], w.operator("%", a[0], a[1], nowhere), nowhere), a[1], nowhere).SQL
	}), wideInteger.typ), wideInteger.typ, args...)
}

func rounding(engine string) []form {
	return []form{is(float8, engine+"($1)", exactly(pgdata.Float64)), gives(wholePart, engine+"($1)", decimal), is(float8, engine+"($1)", float8)}
}

func trimming(engine string) []form {
	return append(overBytes(is(text, engine+"($*)", text, text)), is(text, engine+"($1, ' ')", text))
}

func padding(engine string) []form {
	return []form{
		lengthening(engine+"($1, $2, ' ')", "$2::DOUBLE", text, integer),
		lengthening("CASE WHEN $3 = '' THEN left($1, greatest($2, 0)) ELSE "+engine+"($1, $2, $3) END", "sign(strlen($3)) * $2::DOUBLE", text, integer, text),
	}
}

var (
	substrings = []form{
		is(text, allMatches("$2", "''")+"[1][1]", text, pattern),
		is(text, "substr($1, greatest($2, 1) + $2 * 0)", text, bigint),
		is(text, "CASE WHEN $3 < 0 THEN "+duck.Raise(pgerr.SubstringError, "'negative substring length not allowed'")+
			" WHEN $2 >= 1 THEN substr($1, $2, $3) WHEN $2 + $3 > 1 THEN substr($1, 1, $2 + $3 - 1) ELSE substr($1, $2 * 0 + 1, $3 * 0) END",
			text, bigint, bigint),
	}
	lengths     = []form{is(integer, "length($1)", text), is(integer, "octet_length($1)", bytea)}
	jsonObjects = []form{is(jsonType, "'{}'"), written(buildObject, anything).repeating()}
	jsonArrays  = []form{is(jsonType, "'[]'"), written(buildArray, anything).repeating()}
	splits      = []form{
		is(textArray, splitString, text, text),
		is(textArray, "list_transform("+splitString+`, lambda "part#": nullif("part#", $3))`, text, text, text),
	}
	splitsByPattern = []form{is(textArray, splitByPattern("''"), text, pattern), is(textArray, splitByPattern(once("$3")), text, pattern, text)}
	jsonTypes       = one(is(text, "CASE json_type($1) WHEN 'VARCHAR' THEN 'string' WHEN 'BIGINT' THEN 'number' "+
		"WHEN 'UBIGINT' THEN 'number' WHEN 'DOUBLE' THEN 'number' ELSE lower(json_type($1)) END", jsonType))
	jsonLength      = one(is(integer, "json_array_length("+checked("ARRAY")+")", jsonType))
	jsonAtPath      = one(written(extractPath("#>"), jsonType, text).repeating())
	jsonbAtPath     = one(written(extractPath("#>"), jsonbType, text).repeating())
	jsonbTextAtPath = one(written(extractPath("#>>"), jsonbType, text).repeating())
	textAtPath      = one(written(extractPath("#>>"), jsonType, text).repeating())
	startTime       = one(written(func(w *walker, _ []value) value { return w.now() }))
	// The engine's own now() is when its transaction began, which for a lone statement is the same.
	engineTime = one(is(timestamptz, "now()").with(hasVolatile))
)

// scalars is the allow-list of scalar functions. Nothing here may read a file,
// run a string, or reveal the engine's settings or environment.
var scalars = map[string][]form{
	"enum_first": one(ofLabels(firstType, "list_first($1)", anyEnum)),
	"enum_last":  one(ofLabels(firstType, "list_last($1)", anyEnum)),
	"enum_range": {
		ofLabels(listOfFirst, "$1", anyEnum),
		ofLabels(listOfFirst, "list_slice($1, coalesce(list_position($1, $2), 1), coalesce(list_position($1, $3), len($1)))", anyEnum, anyEnum),
	},

	"abs":     one(gives(firstType, "abs($1)", anyNumber)),
	"sign":    {is(decimal, "sign($1)", decimal), is(float8, "sign($1)", float8)},
	"ceil":    rounding("ceil"),
	"ceiling": rounding("ceil"),
	"floor":   rounding("floor"),
	"round": {
		gives(wholePart, "round($1)", decimal), is(float8, "round_even($1, 0)", float8),
		written(toDigits("round"), anyNumber, integer),
	},
	"trunc": append(rounding("trunc"), written(toDigits("trunc"), anyNumber, integer)),
	"mod":   one(gives(firstType, "($1 % $2)", anyElement, anyElement)),
	"div":   {is(wideInteger, "($1 / $2)", bigint, bigint), written(wholeQuotient, anyNumber, anyNumber)},
	"gcd":   {is(integer, "gcd($*)", integer, integer), is(bigint, "gcd($*)", bigint, bigint)},
	"lcm":   {is(integer, "lcm($*)", integer, integer), is(bigint, "lcm($*)", bigint, bigint)},
	"power": power,
	"pow":   power,
	"log":   append(logarithm("log10"), is(float8, unless("$1 = 1", pgerr.DivisionByZero, "division by zero", "log("+positive("$1")+", "+positive("$2")+")"), float8, float8)),
	"atan2": one(is(float8, "atan2($*)", float8, float8)),
	"sqrt":  squareRoot, "cbrt": ofFloat("cbrt"), "exp": one(is(float8, finite("exp($1)", "isinf($1)"), float8)), "ln": logarithm("ln"), "log10": logarithm("log10"),
	"sin": ofFloat("sin"), "cos": ofFloat("cos"), "tan": ofFloat("tan"), "cot": ofFloat("cot"),
	"asin": outside("abs($1) > 1", "asin($1)"), "acos": outside("abs($1) > 1", "acos($1)"), "atan": ofFloat("atan"),
	"sinh": ofFloat("sinh"), "cosh": ofFloat("cosh"), "tanh": ofFloat("tanh"),
	"asinh": ofFloat("asinh"), "acosh": outside("$1 < 1", "acosh($1)"), "atanh": outside("abs($1) > 1", "atanh($1)"),
	"sind": inDegrees("sin(radians($1 % 360))"), "cosd": inDegrees("cos(radians($1 % 360))"),
	"asind": inDegrees("degrees(asin($1))"), "acosd": inDegrees("degrees(acos($1))"), "atand": inDegrees("degrees(atan($1))"),
	"factorial": one(is(wideInteger, unless("$1 < 0", pgerr.NumericOutOfRange, "factorial of a negative number is undefined", "factorial(CAST($1 AS INTEGER))"), bigint)),
	"scale":     one(written(scaleOf, exact)), "min_scale": one(is(integer, significantPlaces, exact)), "trim_scale": one(written(trimScale, exact)),
	"degrees": ofFloat("degrees"), "radians": ofFloat("radians"),
	"pi":           one(is(float8, "pi()")),
	"random":       one(is(float8, "random()").with(hasVolatile)),
	"width_bucket": widthBucket,

	"length": lengths, "char_length": lengths[:1], "character_length": lengths[:1],
	"octet_length": {is(integer, "strlen($1)", text), lengths[1]},
	"bit_length":   {is(integer, "(8 * strlen($1))", text), is(integer, "(8 * octet_length($1))", bytea)},
	"lower":        one(is(text, "lower($1)", text)),
	"upper":        one(is(text, "upper($1)", text)),
	"initcap": one(is(text, `array_to_string(list_transform(regexp_extract_all($1, '[\pL\pN]+|[^\pL\pN]+'), `+
		`lambda "word#": upper(left("word#", 1)) || lower(substr("word#", 2))), '')`, text)),
	"btrim": trimming("trim"), "ltrim": trimming("ltrim"), "rtrim": trimming("rtrim"),
	"lpad": padding("lpad"), "rpad": padding("rpad"),
	"substr": overBytes(substrings[1:]...), "substring": slices.Concat(substrings[:1], one(written(similarPart, text, text, text)), overBytes(substrings[1:]...)),
	"left":        one(is(text, "left($*)", text, bigint)),
	"right":       one(is(text, "right($*)", text, bigint)),
	"repeat":      one(lengthening("repeat($1, $2)", repeatedBytes, text, bigint)),
	"reverse":     one(is(text, "reverse($1)", text)),
	"replace":     one(is(text, "replace($*)", text, text, text)),
	"translate":   one(is(text, "translate($*)", text, text, text)),
	"position":    overBytes(is(integer, "strpos($*)", text, text)),
	"strpos":      one(is(integer, "strpos($*)", text, text)),
	"starts_with": one(is(boolean, "starts_with($*)", text, text)),
	"split_part": one(is(text, unless("$3 = 0", pgerr.InvalidParameterValue, "field position must not be zero",
		"CASE WHEN $2 <> '' THEN split_part($*) WHEN $2 = '' AND abs($3) = 1 THEN $1 ELSE left($1 || $2, $3 * 0) END"), text, text, integer)),
	"overlay": overBytes(
		is(text, "(left($1, $3 - 1) || $2 || substr($1, $3 + length($2)))", text, text, integer),
		is(text, "(left($1, $3 - 1) || $2 || substr($1, $3 + $4))", text, text, integer, integer),
	),
	"concat":    one(is(text, "concat($*)", printed).repeating()),
	"concat_ws": one(is(text, "concat_ws($*)", text, printed).repeating()),
	"ascii":     one(is(integer, "ascii($1)", text)),
	"chr":       one(is(text, unless("$1 = 0", pgerr.ProgramLimitExceeded, "null character not permitted", "chr($1)"), integer)),
	"to_hex":    {is(text, "lower(to_hex($1 & 4294967295))", integer), is(text, "lower(to_hex($1))", bigint)},
	"md5":       {is(text, "md5($1)", text), is(text, "md5($1)", bytea)},
	"sha256":    one(is(bytea, "unhex(sha256($1))", bytea)),
	"sha224":    hashing("224"), "sha384": hashing("384"), "sha512": hashing("512"),
	"get_byte": one(is(integer, atByte("1", "AT"), bytea, integer)),
	"get_bit":  one(is(integer, atByte("8", "(AT >> ($2 % 8)) & 1"), bytea, bigint)),
	"set_byte": one(is(bytea, withByte("1", "$3 & 255"), bytea, integer, integer)),
	"set_bit":  one(is(bytea, withByte("8", "(AT & (255 - (1 << ($2 % 8)))) | (($3 & 1) << ($2 % 8))"), bytea, bigint, integer)),
	"unistr":   one(calling(text, pgfunc.Unistr, text)),
	"encode":   one(written(coding("lower(hex($1))", `regexp_replace(to_base64($1), '.{76}', '\0' || chr(10), 'g')`, duck.Call(pgfunc.EscapeBytes, "hex($1)"), text), bytea, text)),
	"decode":   one(written(coding("unhex($1)", `from_base64(regexp_replace($1, '\s', '', 'g'))`, "unhex("+duck.Call(pgfunc.ReadBytes, "$1")+")", bytea), text, text)),
	"regexp_like": {
		is(boolean, "regexp_matches($1, $2, 's')", text, pattern),
		withFlags(boolean, "regexp_matches($1, $2, 's' || $3)", "(len("+allMatches("$2", once("$3"))+") > 0)", text, pattern, text),
	},
	"regexp_match": {
		is(textArray, allMatches("$2", "''")+"[1]", text, pattern), is(textArray, allMatches("$2", once("$3"))+"[1]", text, pattern, text),
	},
	"regexp_replace": {
		is(text, "regexp_replace($1, $2, "+replacement+", 's')", text, pattern, text),
		withFlags(text, "regexp_replace($1, $2, "+replacement+", 's' || $4)",
			duck.Call(pgfunc.RegexpReplace, "$3", "$1", "$2", "'1'", "CASE WHEN contains($4, 'g') THEN '0' ELSE '1' END", "$4"), text, pattern, text, text),
		written(replacing, text, pattern, text, integer), written(replacing, text, pattern, text, integer, integer),
		written(replacing, text, pattern, text, integer, integer, text),
	},
	"regexp_count":  optional(calling(integer, pgfunc.RegexpCount, text, pattern, integer, text), 2),
	"regexp_instr":  optional(calling(integer, pgfunc.RegexpInstr, text, pattern, integer, integer, integer, text, integer), 2),
	"regexp_substr": optional(calling(text, pgfunc.RegexpSubstr, text, pattern, integer, integer, text, integer), 2),

	"similar_to_escape":     {written(similarToRegexp, text), written(similarToRegexp, text, text)},
	"regexp_split_to_array": splitsByPattern,
	"string_to_array":       splits,

	"quote_ident":    one(is(text, duck.Call(pgfunc.QuoteIdent, "$1"), text)),
	"quote_literal":  one(is(text, duck.Call(pgfunc.QuoteLiteral, "$1"), asString)),
	"quote_nullable": one(is(text, "coalesce("+duck.Call(pgfunc.QuoteLiteral, "$1")+", 'NULL')", asString)),
	"parse_ident": {
		is(textArray, textsIn(duck.Call(pgfunc.ParseIdent, "$1", "'true'")), text),
		is(textArray, textsIn(duck.Call(pgfunc.ParseIdent, "$1", digitsOf("$2"))), text, boolean),
	},
	"format":       {is(text, duck.Call(pgfunc.Format, "$1"), text), is(text, duck.Call(pgfunc.Format, "$*"), text, printed).repeating()},
	"to_char":      toChar,
	"to_number":    one(is(decimal, duck.Call(pgfunc.ParseNumber, "$*"), text, text)),
	"to_date":      one(is(date, duck.Call(pgfunc.ParseTime, "$*"), text, text)),
	"convert_to":   one(written(inUTF8("encode($1)", bytea), text, text)),
	"convert_from": one(written(inUTF8("decode($1)", text), bytea, text)),
	"num_nonnulls": one(is(integer, "list_count([$*])", asString).repeating()),
	"num_nulls":    one(is(integer, `len(list_filter([$*], lambda "item#": "item#" IS NULL))`, asString).repeating()),

	"now": startTime, "transaction_timestamp": startTime,
	"statement_timestamp": engineTime, "clock_timestamp": engineTime,
	"extract":   one(written(extract, text, anything)),
	"date_part": one(written(datePart, text, anything)),
	"date_trunc": {
		written(truncate, text, strictTimestamp), written(truncate, text, timestamptz),
		is(interval, "date_trunc($*)", text, interval),
		written(truncate, text, timestamptz, text),
	},
	"date_bin": {
		is(timestamp, binned, interval, strictTimestamp, timestamp),
		is(timestamptz, binned, interval, timestamptz, timestamptz),
	},
	"age": {
		is(interval, "age($*)", timestamp, timestamp), is(interval, "age($*)", timestamptz, timestamptz),
		written(ageToday, timestamptz),
	},
	"timezone": {
		written(atZone, text, exactly(pgdata.TimestampTZ)), written(atZone, text, strictTimestamp), written(atZone, text, timestamptz),
		written(atZone, interval, strictTimestamp), written(atZone, interval, timestamptz),
	},
	"isfinite":      {is(boolean, "isfinite($1)", timestamptz), is(boolean, "($1 = $1)", interval)},
	"to_timestamp":  {is(timestamptz, fromEpoch, float8), is(timestamptz, duck.Call(pgfunc.ParseTime, "$*"), text, text)},
	"overlaps":      overlaps(),
	"justify_hours": justifying("hours"), "justify_days": justifying("days"), "justify_interval": justifying("interval"),
	"make_date":        one(is(date, "make_date("+yearOfEra+", $2, $3)", integer, integer, integer)),
	"make_time":        one(is(clock, "make_time($*)", integer, integer, float8)),
	"make_timestamp":   one(is(timestamp, "make_timestamp("+yearOfEra+", $2, $3, $4, $5, $6)", integer, integer, integer, integer, integer, float8)),
	"make_timestamptz": optional(written(makeInstant, integer, integer, integer, integer, integer, float8, text), 6),
	"make_interval": one(is(interval, "(to_years($1) + to_months($2) + to_weeks($3) + to_days($4) + to_hours($5) + to_minutes($6) + to_seconds($7))",
		integer, integer, integer, integer, integer, integer, float8)),

	"cardinality":    {is(integer, "len($1)", anyArray), is(integer, "cardinality($1)", anyMap)},
	"array_length":   one(is(integer, "CASE WHEN $2 = 1 THEN nullif(len($1), 0) END", anyArray, integer)),
	"array_upper":    one(is(integer, "CASE WHEN $2 = 1 THEN nullif(len($1), 0) END", anyArray, integer)),
	"array_lower":    one(is(integer, "CASE WHEN $2 = 1 AND len($1) > 0 THEN 1 END", anyArray, integer)),
	"array_append":   one(gives(firstType, "list_append($*)", anyArray, anyElement)),
	"array_prepend":  one(gives(listOfFirst, "list_prepend($*)", anyElement, anyArray)),
	"array_cat":      one(gives(firstType, "CASE WHEN $1 IS NULL THEN $2 ELSE list_concat($1, $2) END", anyArray, anyArray)),
	"array_position": one(is(integer, "list_position($*)", anyArray, anyElement)),
	"array_remove": one(gives(firstType, `CASE WHEN $1 IS NOT NULL THEN list_filter($1, lambda "item#": "item#" IS DISTINCT FROM $2) END`,
		anyArray, anyElement)),
	"array_replace": one(gives(firstType, `list_transform($1, lambda "item#": CASE WHEN "item#" IS DISTINCT FROM $2 THEN "item#" ELSE $3 END)`,
		anyArray, anyElement, anyElement)),
	"array_positions": one(is(rowsOf(integer), `list_filter(generate_series(1, len($1)), lambda "index#": list_extract($1, "index#") IS NOT DISTINCT FROM $2)`,
		anyArray, anyElement)),
	"array_ndims":     one(is(integer, "CASE WHEN len($1) > 0 THEN 1 END", anyArray)),
	"array_to_string": {written(joinArray, anyArray, text), written(joinArray, anyArray, text, text)},

	"to_json": one(written(toJSON, anything)), "to_jsonb": asJSONB(written(toJSON, anything)),
	"row_to_json": {written(toJSON, anything), written(toLines, anything, boolean)}, "array_to_json": {written(toJSON, anyArray), written(toLines, anyArray, boolean)},
	"json_object": objectsOfArrays, "jsonb_object": asJSONB(objectsOfArrays...),
	"json_strip_nulls": one(calling(jsonType, pgfunc.JSONStripNulls, jsonType)), "jsonb_strip_nulls": asJSONB(calling(jsonType, pgfunc.JSONStripNulls, jsonbType)),
	"jsonb_set": putting(pgfunc.JSONBSet, "'true'"), "jsonb_insert": putting(pgfunc.JSONBInsert, "'false'"),
	"json_build_object": jsonObjects, "jsonb_build_object": asJSONB(jsonObjects...),
	"json_build_array": jsonArrays, "jsonb_build_array": asJSONB(jsonArrays...),
	"jsonb_pretty": one(is(text, duck.Call(pgfunc.JSONBPretty, digitsOf("$1")), jsonbType)),
	"json_typeof":  jsonTypes, "jsonb_typeof": jsonTypes,
	"json_array_length": jsonLength, "jsonb_array_length": jsonLength,
	"json_extract_path": jsonAtPath, "jsonb_extract_path": jsonbAtPath,
	"json_extract_path_text": textAtPath, "jsonb_extract_path_text": jsonbTextAtPath,

	// DuckDB's own, for the nested values that Parquet files hold.
	"len":                 {is(bigint, "len($1)", anyArray), is(bigint, "len($1)", text)},
	"list_value":          one(gives(listOfFirst, "list_value($*)", anyElement).repeating()),
	"list_contains":       one(is(boolean, "list_contains($*)", anyArray, anyElement)),
	"list_extract":        one(gives(elementOfFirst, "list_extract($*)", anyArray, bigint)),
	"list_slice":          one(gives(firstType, "list_slice($*)", anyArray, bigint, bigint)),
	"list_concat":         one(gives(firstType, "list_concat($*)", anyArray).repeating()),
	"list_sort":           one(gives(firstType, "list_sort($1)", anyArray)),
	"list_reverse":        one(gives(firstType, "list_reverse($1)", anyArray)),
	"list_distinct":       one(gives(firstType, "list_distinct($1)", anyArray)),
	"list_min":            one(gives(elementOfFirst, "list_min($1)", anyArray)),
	"list_max":            one(gives(elementOfFirst, "list_max($1)", anyArray)),
	"list_sum":            one(gives(nil, "list_sum($1)", anyArray)),
	"flatten":             one(gives(elementOfFirst, "flatten($1)", anyArray)),
	"struct_extract":      one(gives(nil, "struct_extract($*)", anything, text)),
	"map":                 one(gives(nil, "map($*)", anything, anything)),
	"map_keys":            one(gives(mapPart(0), "map_keys($1)", anyMap)),
	"map_values":          one(gives(mapPart(1), "map_values($1)", anyMap)),
	"map_entries":         one(gives(nil, "map_entries($1)", anyMap)),
	"map_extract":         one(gives(mapPart(1), "map_extract($*)", anyMap, anything)),
	"map_contains":        one(is(boolean, "map_contains($*)", anyMap, anything)),
	"json_extract":        one(gives(nil, "json_extract($*)", jsonType, text)),
	"json_extract_string": one(gives(nil, "json_extract_string($*)", jsonType, text)),
	"json_keys":           one(is(textArray, "json_keys($1)", jsonType)),
	"json_valid":          one(is(boolean, "json_valid($1)", asString)),
}

var fromEpoch = unless("isnan($1)", pgerr.DatetimeOverflow, "timestamp cannot be NaN",
	"CASE WHEN isinf($1) THEN CAST(CASE WHEN $1 > 0 THEN 'infinity' ELSE '-infinity' END AS TIMESTAMPTZ) ELSE to_timestamp($1) END")

const splitString = "CASE WHEN $1 = '' THEN [] WHEN $2 = '' THEN [$1] ELSE string_split($1, coalesce($2, '')) END"

// joinArray is array_to_string. The engine's own function needs a constant separator.
func joinArray(w *walker, args []value) value {
	args[0] = mapList(args[0], w.output)
	parts := "$1"
	if len(args) > 2 {
		parts = `list_transform($1, lambda "item#": coalesce("item#", $3))`
	}
	return derive(expand("CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN coalesce(substr(array_to_string(list_transform("+parts+
		`, lambda "part#": $2 || "part#"), ''), length($2) + 1), '') END`, args...), text.typ, args...)
}

func inUTF8(template string, result parameter) func(*walker, []value) value {
	return func(w *walker, args []value) value {
		name, ok := w.constantText(args[1], "an encoding")
		if !ok {
			return nullOf(result.typ)
		}
		w.refuse(!strings.EqualFold(strings.ReplaceAll(name, "-", ""), "utf8"), nowhere, "the encoding "+strconv.Quote(name))
		return derive(expand(template, args[0]), result.typ, args[0])
	}
}

func wholePart(args []value) pgdata.Type {
	if !args[0].known() {
		return pgdata.Type{}
	}
	return pgdata.DecimalOf(args[0].Type.Precision, 0)
}

func mapPart(field int) func([]value) pgdata.Type {
	return func(args []value) pgdata.Type {
		if !args[0].known() {
			return pgdata.Type{}
		}
		return listOf(args[0].Type.Fields[field].Type)
	}
}

// toDigits writes round or trunc with a number of digits, which is the result's scale.
func toDigits(engine string) func(*walker, []value) value {
	return func(w *walker, args []value) value {
		t := pgdata.Numeric()
		switch {
		case args[1].Literal != nil:
			if n, err := strconv.Atoi(*args[1].Literal); err == nil && n <= pgdata.NumericScale {
				t = pgdata.DecimalOf(pgdata.MaxPrecision, uint8(max(n, 0)))
			}
		case w.storing:
			args[0] = w.convert(args[0], float8.typ)
		default: // the engine rounds a decimal only to constant digits
			return derive(duck.Cast(duck.Call(pgfunc.Round, digitsOf(args[0].SQL), digitsOf(args[1].SQL), duck.Quote(engine)), t), t, args...)
		}
		return derive(duck.Cast(duck.Cast(expand(engine+"($*)", args...), text.typ), t), t, args...)
	}
}

func coding(hex, base64, escape string, result parameter) func(*walker, []value) value {
	return func(w *walker, args []value) value {
		format, ok := w.constantText(args[1], "an encoding")
		switch {
		case !ok:
			return nullOf(result.typ)
		case format == "escape":
			return derive(expand(escape, args[0]), result.typ, args[0])
		case format == "base64":
			return derive(expand(base64, args[0]), result.typ, args[0])
		}
		w.refuse(format != "hex", nowhere, "the encoding "+strconv.Quote(format))
		return derive(expand(hex, args[0]), result.typ, args[0])
	}
}

func extractPath(operator string) func(*walker, []value) value {
	return func(w *walker, args []value) value {
		return w.operator(operator, args[0], w.array(args[1:], nowhere), nowhere)
	}
}
