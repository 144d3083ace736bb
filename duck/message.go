package duck

import (
	"regexp"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// rewording gives PostgreSQL's words and SQLSTATE for an engine message that
// quotes a value, or speaks of the engine's types or of SQL that the user did not write.
type rewording struct {
	// pattern matches from the start, where the words are the engine's and never a user's.
	pattern *regexp.Regexp
	code    pgerr.Code
	// message may use the pattern's groups. The group "type" is an engine's type.
	// If it is empty, the engine's words stay.
	message string
}

// castOperand is how the engine goes on after a failed cast. It shows the expression that was cast.
const castOperand = " when casting from source column "

// reword makes a rewording. In the pattern, TYPE and VALUE are the groups of those
// names, and END is the end of a failed cast's message.
func reword(pattern string, code pgerr.Code, message string) rewording {
	pattern = strings.NewReplacer("TYPE", `(?P<type>[A-Z]+\d*)`, "VALUE", `(?P<value>.*)`).Replace(pattern)
	if start, ok := strings.CutSuffix(pattern, "END"); ok {
		// Both the value and a literal in the operand can imitate the words between
		// them. The true ones are the last that are outside a literal. Only an
		// apostrophe in a column's name leaves none.
		pattern = start + "(?:" + castOperand + `(?:[^']|'[^']*')*)?$|` + start + castOperand
	}
	return rewording{regexp.MustCompile("(?s)^(?:" + pattern + ")"), code, message}
}

var rewordings = [...]rewording{
	reword(`(?i)(decimal_division: )?division by zero`, pgerr.DivisionByZero, "division by zero"),
	reword(`(Overflow in|Could not cast value|Casting value|Failed to cast decimal) [^']* DECIMAL|decimal_\w+: `, pgerr.NumericOutOfRange, "numeric field overflow"),
	reword(`Overflow in \w+ of INTERVAL|Interval value \S+ \w+ out of range`, pgerr.DatetimeOverflow, "interval out of range"),
	reword(`Overflow in \w+ of TYPE`, pgerr.NumericOutOfRange, "${type} out of range"),
	reword(`Type \w+ with value [^'"]* can't be cast because the value is out of range for the destination type TYPE`, pgerr.NumericOutOfRange, "${type} out of range"),
	reword(`Failed to cast decimal value \S+ to type TYPE`, pgerr.NumericOutOfRange, "${type} out of range"),
	reword(`Could not convert string ['"]VALUE['"] to TYPE(?:\(\d+,\d+\))?END`, pgerr.InvalidTextRepresentation, `invalid input syntax for type ${type}: "${value}"`),
	reword(`invalid (?P<kind>date|timestamp) field format: "VALUE", expected format is \([^)]*\)END`, pgerr.InvalidDatetimeFormat, `invalid input syntax for type ${kind}: "${value}"`),
	reword(`time field value out of range: "(?P<value>(?:\D.*)?)", expected format is \([^)]*\)END`, pgerr.InvalidDatetimeFormat, `invalid input syntax for type time: "${value}"`),
	reword(`(?:Date|Time) out of range: ([-\d:.]*)`, pgerr.DatetimeOverflow, "date/time field value out of range: $1"),
	reword(`extract specifier "VALUE" not recognized`, pgerr.InvalidParameterValue, `unit "${value}" not recognized`),
	reword(`Unknown TimeZone 'VALUE'!`, pgerr.InvalidParameterValue, `time zone "${value}" not recognized`),
	reword(`Like pattern must not end`, pgerr.InvalidEscapeSequence, "LIKE pattern must not end with escape character"),
	reword(`LIMIT/OFFSET cannot be negative`, pgerr.InvalidRowCount, "LIMIT and OFFSET must not be negative"),
	reword(`Argument for ntile`, pgerr.InvalidNtileArgument, "argument of ntile must be greater than zero"),
	reword(`No function matches the given name`, pgerr.UndefinedFunction, "no function or operator matches the types of its arguments"),
	reword(`Unimplemented type for cast`, pgerr.CannotCoerce, "a value cannot be cast to the type that is asked for"),
	reword(`syntax error at or near`, pgerr.FeatureNotSupported, "this form of the statement is not supported"),
	reword(`Cannot use "\w+" in this context`, pgerr.FeatureNotSupported, "a unique index on this expression is not supported"),
	reword(`More than one row returned`, pgerr.CardinalityViolation, ""),
	reword(`failed to offload data block`, pgerr.DiskFull, "the query needs more than its memory, and the disk of the data folder has no room for the rest"),
	reword(`Max expression depth`, pgerr.StatementTooComplex, ""),
	reword(`column .* must appear in the GROUP BY clause`, pgerr.GroupingError, ""),
	reword(`([Tt]able|Values list|View|Binding) .* does not have a column`, pgerr.UndefinedColumn, ""),
	reword(`([\w ]+ with name|Could not rename) .* already exists`, pgerr.DuplicateObject, ""),
	reword(`(Failed to commit: )?(Attempting to modify table|Could not commit creation of dependency).* another transaction`, pgerr.SerializationFailure, ""),
	reword(`Failed to commit, the transaction was rolled back after an earlier error`, pgerr.FailedTransaction, "$0"),
	// The key is kept whole, since only it tells which constraint was violated.
	reword(`(Failed to [\w ]+: |Constraint Error: )*(Duplicate key "|PRIMARY KEY or UNIQUE).*`, pgerr.UniqueViolation, "$0"),
}

// internals are the names that translation makes up, and the expression that a cast was given.
var internals = regexp.MustCompile(castOperand + `.*|"?\w+#\d+"?\.`)

// plain returns the engine's own words. What follows their first line is advice about its SQL.
func plain(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return internals.ReplaceAllString(line, "")
}

func reworded(text string) (*pgerr.Error, bool) {
	for _, r := range rewordings {
		match := r.pattern.FindStringSubmatchIndex(text)
		if match == nil {
			continue
		}
		if r.message == "" {
			return pgerr.New(r.code, "%s", plain(text)), true
		}
		code, engineType := r.code, string(r.pattern.ExpandString(nil, "${type}", text, match))
		if code == pgerr.InvalidTextRepresentation && engineType == "INTERVAL" {
			code = pgerr.InvalidDatetimeFormat
		}
		message := strings.ReplaceAll(r.message, "${type}", postgresName(engineType))
		return pgerr.New(code, "%s", r.pattern.ExpandString(nil, message, text, match)), true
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
