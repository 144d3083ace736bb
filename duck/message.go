package duck

import (
	"regexp"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// rewording gives PostgreSQL's words and SQLSTATE for an engine message that
// speaks of the engine's types, or of SQL that the user did not write.
type rewording struct {
	pattern *regexp.Regexp
	code    pgerr.Code
	// message may use the pattern's groups. The group "type" is an engine's type.
	message string
}

func reword(pattern string, code pgerr.Code, message string) rewording {
	return rewording{regexp.MustCompile(strings.ReplaceAll(pattern, "TYPE", `(?P<type>[A-Z]+\d*)`)), code, message}
}

var rewordings = [...]rewording{
	reword(`(?i)^(decimal_division: )?division by zero`, pgerr.DivisionByZero, "division by zero"),
	reword(`^(Overflow in|Could not cast value|Casting value|Failed to cast decimal).* DECIMAL|^decimal_\w+: `, pgerr.NumericOutOfRange, "numeric field overflow"),
	reword(`^Overflow in \w+ of TYPE`, pgerr.NumericOutOfRange, "${type} out of range"),
	reword(`(?:out of range for the destination|^Failed to cast decimal value .* to) type TYPE`, pgerr.NumericOutOfRange, "${type} out of range"),
	reword(`^Could not convert string ['"](.*)['"] to INTERVAL`, pgerr.InvalidDatetimeFormat, `invalid input syntax for type interval: "$1"`),
	reword(`^Could not convert string ['"](.*)['"] to TYPE`, pgerr.InvalidTextRepresentation, `invalid input syntax for type ${type}: "$1"`),
	reword(`^time field value out of range: ("\D.*"), expected`, pgerr.InvalidDatetimeFormat, "invalid input syntax for type time: $1"),
	reword(`^(?:Date|Time) out of range: (.*)`, pgerr.DatetimeOverflow, "date/time field value out of range: $1"),
	reword(`^extract specifier (".*") not recognized`, pgerr.InvalidParameterValue, "unit $1 not recognized"),
	reword(`^Unknown TimeZone '(.*)'!`, pgerr.InvalidParameterValue, `time zone "$1" not recognized`),
	reword(`^Like pattern must not end`, pgerr.InvalidEscapeSequence, "LIKE pattern must not end with escape character"),
	reword(`^LIMIT/OFFSET cannot be negative`, pgerr.InvalidRowCount, "LIMIT and OFFSET must not be negative"),
	reword(`^Argument for ntile`, pgerr.InvalidNtileArgument, "argument of ntile must be greater than zero"),
	reword(`^No function matches the given name`, pgerr.UndefinedFunction, "no function or operator matches the types of its arguments"),
	reword(`^Unimplemented type for cast`, pgerr.CannotCoerce, "a value cannot be cast to the type that is asked for"),
	reword(`^syntax error at or near`, pgerr.FeatureNotSupported, "this form of the statement is not supported"),
}

// internals are the names that translation makes up, and the expression that a cast was given.
var internals = regexp.MustCompile(` when casting from source column .*|"?\w+#\d+"?\.`)

func reworded(text string) (*pgerr.Error, bool) {
	for _, r := range rewordings {
		match := r.pattern.FindStringSubmatchIndex(text)
		if match == nil {
			continue
		}
		engineType := string(r.pattern.ExpandString(nil, "${type}", text, match))
		message := strings.ReplaceAll(r.message, "${type}", postgresName(engineType))
		return pgerr.New(r.code, "%s", r.pattern.ExpandString(nil, message, text, match)), true
	}
	return nil, false
}

// postgresName names a type that the engine calls by how it is stored.
func postgresName(engineType string) string {
	switch engineType {
	case "BOOL":
		return "boolean"
	case "INT8", "INT16", "UINT8":
		return "smallint"
	case "INT32", "UINT16":
		return "integer"
	case "INT64", "UINT32":
		return "bigint"
	case "INT128": // which is also how a uuid is stored
		return "uuid or numeric"
	case "DECIMAL", "UINT64":
		return "numeric"
	case "FLOAT":
		return "real"
	case "DOUBLE":
		return "double precision"
	}
	return strings.ToLower(engineType)
}
