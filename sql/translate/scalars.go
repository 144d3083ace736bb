package translate

import (
	"strconv"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func one(f form) []form { return []form{f} }

func ofFloat(engine string) []form { return one(is(float8, engine+"($1)", float8)) }

func rounding(engine string) []form {
	return []form{is(float8, engine+"($1)", exactly(pgdata.Float64)), gives(wholePart, engine+"($1)", decimal), is(float8, engine+"($1)", float8)}
}

func trimming(engine string) []form {
	return []form{is(text, engine+"($1, ' ')", text), is(text, engine+"($*)", text, text)}
}

func padding(engine string) []form {
	return []form{is(text, engine+"($1, $2, ' ')", text, integer), is(text, engine+"($*)", text, integer, text)}
}

var (
	substrings = []form{
		written(regexpSubstring, text, text),
		is(text, "substr($1, greatest($2, 1) + $2 * 0)", text, bigint),
		is(text, "CASE WHEN $3 < 0 THEN "+duck.Raise(pgerr.SubstringError, "'negative substring length not allowed'")+
			" WHEN $2 >= 1 THEN substr($1, $2, $3) WHEN $2 + $3 > 1 THEN substr($1, 1, $2 + $3 - 1) ELSE substr($1, $2 * 0 + 1, $3 * 0) END",
			text, bigint, bigint),
	}
	lengths     = []form{is(integer, "length($1)", text), is(integer, "octet_length($1)", bytea)}
	jsonObjects = []form{is(jsonType, "json_object()"), is(jsonType, "json_object($*)", anything).repeating()}
	jsonArrays  = []form{is(jsonType, "json_array()"), is(jsonType, "json_array($*)", anything).repeating()}
	jsonTypes   = one(is(text, "CASE json_type($1) WHEN 'VARCHAR' THEN 'string' WHEN 'BIGINT' THEN 'number' "+
		"WHEN 'UBIGINT' THEN 'number' WHEN 'DOUBLE' THEN 'number' ELSE lower(json_type($1)) END", jsonType))
	toJSON     = one(is(jsonType, "to_json($1)", anything))
	jsonLength = one(is(integer, "json_array_length($1)", jsonType))
	jsonAtPath = one(written(extractPath("#>"), jsonType, text).repeating())
	textAtPath = one(written(extractPath("#>>"), jsonType, text).repeating())
	startTime  = one(written(func(w *walker, _ []value) value { return w.now() }))
	// The engine's own now() is when its transaction began, which for a lone statement is the same.
	engineTime = one(is(timestamptz, "now()").with(hasVolatile))
)

// scalars is the allow-list of scalar functions. Nothing here may read a file,
// run a string, or reveal the engine's settings or environment.
var scalars = map[string][]form{
	"abs":     one(gives(firstType, "abs($1)", anyNumber)),
	"sign":    {is(float8, "sign($1)", float8)},
	"ceil":    rounding("ceil"),
	"ceiling": rounding("ceil"),
	"floor":   rounding("floor"),
	"round": {
		gives(wholePart, "round($1)", decimal), is(float8, "round_even($1, 0)", float8),
		written(toDigits("round"), anyNumber, integer),
	},
	"trunc": append(rounding("trunc"), written(toDigits("trunc"), anyNumber, integer)),
	"mod":   one(gives(firstType, "($1 % $2)", anyElement, anyElement)),
	"div":   {is(bigint, "($1 / $2)", bigint, bigint), is(decimal, "trunc($1 / $2)", float8, float8)},
	"gcd":   {is(integer, "gcd($*)", integer, integer), is(bigint, "gcd($*)", bigint, bigint)},
	"lcm":   {is(integer, "lcm($*)", integer, integer), is(bigint, "lcm($*)", bigint, bigint)},
	"power": one(is(float8, "pow($*)", float8, float8)),
	"pow":   one(is(float8, "pow($*)", float8, float8)),
	"log":   {is(float8, "log10($1)", float8), is(float8, "log($*)", float8, float8)},
	"atan2": one(is(float8, "atan2($*)", float8, float8)),
	"sqrt":  ofFloat("sqrt"), "cbrt": ofFloat("cbrt"), "exp": ofFloat("exp"), "ln": ofFloat("ln"), "log10": ofFloat("log10"),
	"sin": ofFloat("sin"), "cos": ofFloat("cos"), "tan": ofFloat("tan"), "cot": ofFloat("cot"),
	"asin": ofFloat("asin"), "acos": ofFloat("acos"), "atan": ofFloat("atan"),
	"sinh": ofFloat("sinh"), "cosh": ofFloat("cosh"), "tanh": ofFloat("tanh"),
	"degrees": ofFloat("degrees"), "radians": ofFloat("radians"),
	"pi":              one(is(float8, "pi()")),
	"random":          one(is(float8, "random()").with(hasVolatile)),
	"gen_random_uuid": one(is(uuid, "gen_random_uuid()").with(hasVolatile)),
	"width_bucket": one(is(integer, "CASE WHEN ($1 - $2) / ($3 - $2) < 0 THEN 0 WHEN ($1 - $2) / ($3 - $2) >= 1 THEN $4 + 1 "+
		"ELSE floor(($1 - $2) * $4 / ($3 - $2)) + 1 END", float8, float8, float8, integer)),

	"length": lengths, "char_length": lengths[:1], "character_length": lengths[:1],
	"octet_length": {is(integer, "strlen($1)", text), lengths[1]},
	"bit_length":   {is(integer, "(8 * strlen($1))", text), is(integer, "(8 * octet_length($1))", bytea)},
	"lower":        one(is(text, "lower($1)", text)),
	"upper":        one(is(text, "upper($1)", text)),
	"initcap": one(is(text, `array_to_string(list_transform(regexp_extract_all($1, '[\pL\pN]+|[^\pL\pN]+'), `+
		`lambda "word#": upper(left("word#", 1)) || lower(substr("word#", 2))), '')`, text)),
	"btrim": trimming("trim"), "ltrim": trimming("ltrim"), "rtrim": trimming("rtrim"),
	"lpad": padding("lpad"), "rpad": padding("rpad"),
	"substr": substrings[1:], "substring": substrings,
	"left":        one(is(text, "left($*)", text, bigint)),
	"right":       one(is(text, "right($*)", text, bigint)),
	"repeat":      one(is(text, "repeat($*)", text, bigint)),
	"reverse":     one(is(text, "reverse($1)", text)),
	"replace":     one(is(text, "replace($*)", text, text, text)),
	"translate":   one(is(text, "translate($*)", text, text, text)),
	"position":    one(is(integer, "strpos($*)", text, text)),
	"strpos":      one(is(integer, "strpos($*)", text, text)),
	"starts_with": one(is(boolean, "starts_with($*)", text, text)),
	"split_part":  one(is(text, "split_part($*)", text, text, integer)),
	"overlay": {
		is(text, "(left($1, $3 - 1) || $2 || substr($1, $3 + length($2)))", text, text, integer),
		is(text, "(left($1, $3 - 1) || $2 || substr($1, $3 + $4))", text, text, integer, integer),
	},
	"concat":         one(is(text, "concat($*)", asString).repeating()),
	"concat_ws":      one(is(text, "concat_ws($*)", text, asString).repeating()),
	"ascii":          one(is(integer, "ascii($1)", text)),
	"chr":            one(is(text, "chr($1)", integer)),
	"to_hex":         one(is(text, "lower(to_hex($1))", bigint)),
	"md5":            {is(text, "md5($1)", text), is(text, "md5($1)", bytea)},
	"sha256":         one(is(bytea, "unhex(sha256($1))", bytea)),
	"encode":         one(written(coding("lower(hex($1))", "to_base64($1)", text), bytea, text)),
	"decode":         one(written(coding("unhex($1)", "from_base64($1)", bytea), text, text)),
	"regexp_like":    {is(boolean, "regexp_matches($1, $2, 's')", text, text), is(boolean, "regexp_matches($1, $2, 's' || $3)", text, text, text)},
	"regexp_match":   {written(regexpMatch, text, text), written(regexpMatch, text, text, text)},
	"regexp_replace": {is(text, "regexp_replace($*, 's')", text, text, text), is(text, "regexp_replace($1, $2, $3, 's' || $4)", text, text, text, text)},

	"similar_to_escape":     {written(similarToRegexp, text), written(similarToRegexp, text, text)},
	"regexp_split_to_array": one(is(textArray, "regexp_split_to_array($*)", text, text)),
	"string_to_array":       one(is(textArray, splitString, text, text)),

	"now": startTime, "transaction_timestamp": startTime,
	"statement_timestamp": engineTime, "clock_timestamp": engineTime,
	"extract":   one(written(extract, text, anything)),
	"date_part": one(written(datePart, text, anything)),
	"date_trunc": {
		is(timestamp, "date_trunc($*)", text, strictTimestamp), is(timestamptz, "date_trunc($*)", text, timestamptz),
		is(interval, "date_trunc($*)", text, interval),
		is(timestamptz, "timezone($3, date_trunc($1, timezone($3, $2)))", text, timestamptz, text),
	},
	"date_bin": {
		is(timestamp, "time_bucket($*)", interval, strictTimestamp, timestamp),
		is(timestamptz, "time_bucket($*)", interval, timestamptz, timestamptz),
	},
	"age": {
		is(interval, "age($*)", timestamp, timestamp), is(interval, "age($*)", timestamptz, timestamptz),
		written(ageToday, timestamptz),
	},
	"timezone": {
		is(timestamptz, "timezone($*)", text, strictTimestamp), is(timestamp, "timezone($*)", text, timestamptz),
	},
	"isfinite":         one(is(boolean, "isfinite($1)", timestamptz)),
	"to_timestamp":     one(is(timestamptz, "to_timestamp($1)", float8)),
	"make_date":        one(is(date, "make_date($*)", integer, integer, integer)),
	"make_time":        one(is(clock, "make_time($*)", integer, integer, float8)),
	"make_timestamp":   one(is(timestamp, "make_timestamp($*)", integer, integer, integer, integer, integer, float8)),
	"make_timestamptz": {is(timestamptz, "make_timestamptz($*)", integer, integer, integer, integer, integer, float8), is(timestamptz, "make_timestamptz($*)", integer, integer, integer, integer, integer, float8, text)},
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
	"array_to_string": {
		is(text, "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN coalesce("+joinStrings(`list_filter(CAST($1 AS VARCHAR[]), lambda "item#": "item#" IS NOT NULL)`)+", '') END", anyArray, text),
		is(text, "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN coalesce("+joinStrings(`list_transform(CAST($1 AS VARCHAR[]), lambda "item#": coalesce("item#", $3))`)+", '') END", anyArray, text, text),
	},

	"to_json": toJSON, "to_jsonb": toJSON, "row_to_json": toJSON, "array_to_json": toJSON,
	"json_build_object": jsonObjects, "jsonb_build_object": jsonObjects,
	"json_build_array": jsonArrays, "jsonb_build_array": jsonArrays,
	"json_typeof": jsonTypes, "jsonb_typeof": jsonTypes,
	"json_array_length": jsonLength, "jsonb_array_length": jsonLength,
	"json_extract_path": jsonAtPath, "jsonb_extract_path": jsonAtPath,
	"json_extract_path_text": textAtPath, "jsonb_extract_path_text": textAtPath,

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

const splitString = "CASE WHEN $1 = '' THEN [] WHEN $2 = '' THEN [$1] ELSE string_split($1, coalesce($2, '')) END"

// joinStrings joins a list with $2, which the engine's own function needs to be a constant.
func joinStrings(list string) string {
	return `substr(array_to_string(list_transform(` + list + `, lambda "part#": $2 || "part#"), ''), length($2) + 1)`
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
		if args[1].Literal != nil {
			if n, err := strconv.Atoi(*args[1].Literal); err == nil && n <= pgdata.NumericScale {
				t = pgdata.DecimalOf(pgdata.MaxPrecision, uint8(max(n, 0)))
			}
		} else {
			args[0] = w.convert(args[0], float8.typ) // the engine rounds a decimal only to constant digits
		}
		return derive(duck.Cast(duck.Cast(expand(engine+"($*)", args...), text.typ), t), t, args...)
	}
}

func coding(hex, base64 string, result parameter) func(*walker, []value) value {
	return func(w *walker, args []value) value {
		format, ok := w.constantText(args[1], "an encoding")
		switch {
		case !ok:
			return nullOf(result.typ)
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
