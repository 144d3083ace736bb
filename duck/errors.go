package duck

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// raised marks a message that Raise made.
const raised = "SQLSTATE "

// Raise returns an expression that fails with a SQLSTATE and the message that
// messageSQL evaluates to.
func Raise(code pgerr.Code, messageSQL string) string {
	return "error(" + Quote(raised+string(code)+": ") + " || " + messageSQL + ")"
}

// errorCodes gives the SQLSTATE for an engine error that is not reworded: the first
// row whose class matches and whose phrase is in the message before any quote.
// What follows a quote may be a user's value, and must not choose. Invalid Input
// has no phrases, since it also shows values without quotes.
var errorCodes = [...]struct {
	class, phrase string
	code          pgerr.Code
}{
	{"Binder", "GROUP BY clause", pgerr.GroupingError},
	{"Binder", "ggregate", pgerr.GroupingError},
	{"Binder", "Ambiguous reference", pgerr.AmbiguousColumn},
	{"Binder", "Referenced table", pgerr.UndefinedTable},
	{"Binder", "Referenced column", pgerr.UndefinedColumn},
	{"Binder", "Cannot compare", pgerr.UndefinedFunction},
	{"Binder", "Could not choose", pgerr.AmbiguousFunction},
	{"Binder", "Cannot mix", pgerr.DatatypeMismatch},
	{"Binder", "", pgerr.SyntaxError},
	{"Catalog", "Function", pgerr.UndefinedFunction},
	{"Catalog", "Table with name", pgerr.UndefinedTable},
	{"Catalog", "", pgerr.UndefinedObject},
	{"Constraint", "CHECK constraint failed", pgerr.CheckViolation},
	{"Constraint", "NOT NULL", pgerr.NotNullViolation},
	{"Constraint", "foreign key", pgerr.ForeignKeyViolation},
	{"Constraint", "uplicate", pgerr.UniqueViolation},
	{"Constraint", "", pgerr.IntegrityViolation},
	{"Conversion", "field value out of range", pgerr.DatetimeOverflow},
	{"Conversion", "field format", pgerr.InvalidDatetimeFormat},
	{"Conversion", "out of range", pgerr.NumericOutOfRange},
	{"Conversion", "Could not cast value", pgerr.NumericOutOfRange},
	{"Conversion", "", pgerr.InvalidTextRepresentation},
	{"Dependency", "", pgerr.DependentObjectsExist},
	{"INTERRUPT", "", pgerr.QueryCanceled},
	{"IO", "No files found", pgerr.UndefinedFile},
	{"IO", "", pgerr.IOError},
	{"Invalid Input", "", pgerr.InvalidParameterValue},
	{"Invalid", "", pgerr.DataException},
	{"Mismatch Type", "", pgerr.DatatypeMismatch},
	{"Not implemented", "", pgerr.FeatureNotSupported},
	{"Out of Memory", "", pgerr.OutOfMemory},
	{"Out of Range", "", pgerr.NumericOutOfRange},
	// PostgreSQL's grammar has accepted whatever DuckDB's is given.
	{"Parser", "", pgerr.FeatureNotSupported},
	{"Sequence", "not yet defined", pgerr.NotInPrerequisiteState},
	{"Sequence", "out of bounds", pgerr.NumericOutOfRange},
	{"Sequence", "", pgerr.SequenceLimitExceeded},
	{"Syntax", "", pgerr.SyntaxError},
	{"TransactionContext", "onflict", pgerr.SerializationFailure},
}

var (
	classPrefix = regexp.MustCompile(`^([A-Za-z ]+?) Error: `)
	// excerpt is how a message ends that points at SQL, which the user did not write.
	excerpt = regexp.MustCompile(`^\n\nLINE \d+: .*\n *\^+$`)
)

// split takes an engine message apart. The class is empty if it names none.
func split(message string) (class, text string) {
	if i := strings.LastIndex(message, "\n\nLINE "); i >= 0 && excerpt.MatchString(message[i:]) {
		message = message[:i]
	}
	if match := classPrefix.FindStringSubmatch(message); match != nil {
		return match[1], message[len(match[0]):]
	}
	return "", message
}

// failure turns an engine message into the error that a client sees.
func (c *Conn) failure(ctx context.Context, message string) error {
	class, text := split(message)
	err := classify(class, text)
	switch {
	case c.db.onFatal != nil && (class == "FATAL" || class == "INTERNAL" && c.invalidated()):
		c.db.onFatal(err)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case class == "INTERRUPT" && c.watch.stopped.Load():
		return c.db.guard.refusal()
	}
	marked := pgerr.New(err.Code, "%w", engineMessage(err.Message))
	marked.Detail, marked.Hint, marked.Where = err.Detail, err.Hint, err.Where
	return marked
}

type engineMessage string

func (m engineMessage) Error() string { return string(m) }

// FromEngine reports whether an error's words are the engine's, and so may quote any value that it has read.
func FromEngine(err error) bool { return errors.As(err, new(engineMessage)) }

// invalidated reports whether the database now refuses all work.
func (c *Conn) invalidated() bool {
	unwatched := DB{handle: c.db.handle}
	probe, err := unwatched.Connect()
	if err != nil {
		return true
	}
	defer probe.Close()
	return probe.Do("SELECT 1") != nil
}

func classify(class, text string) *pgerr.Error {
	if rest, ok := strings.CutPrefix(text, raised); ok {
		if code, message, ok := strings.Cut(rest, ": "); ok && len(code) == len(pgerr.Success) {
			return pgerr.New(pgerr.Code(code), "%s", message)
		}
	}
	if err, ok := reworded(text); ok {
		return err
	}
	if diskFull(class, text) {
		return pgerr.New(pgerr.DiskFull, "%s", plain(text))
	}
	words := text
	if quote := strings.IndexAny(text, `"'`); quote >= 0 {
		words = text[:quote]
	}
	for _, e := range errorCodes {
		if e.class == class && strings.Contains(words, e.phrase) {
			return pgerr.New(e.code, "%s", plain(text))
		}
	}
	return pgerr.New(pgerr.InternalError, "%s", plain(text))
}

const noSpace = ": No space left on device"

// endsWithNoSpace finds the system's reason after a file's name, which could have
// the same words. A write in the background reports it inside JSON.
var endsWithNoSpace = regexp.MustCompile(noSpace + `(?:"(?:,"\w+":"[^"]*")*\})?$`)

func diskFull(class, text string) bool {
	switch class {
	case "IO", "":
		return endsWithNoSpace.MatchString(text)
	case "TransactionContext", "FATAL", "INTERNAL": // these wrap the failure of a commit or a checkpoint
		return strings.Contains(text, noSpace)
	}
	return false
}
