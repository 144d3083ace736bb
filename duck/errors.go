package duck

import (
	"context"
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

// errorCodes gives the SQLSTATE for an engine error: the first row whose class
// matches and whose phrase is in the message.
var errorCodes = [...]struct {
	class, phrase string
	code          pgerr.Code
}{
	{"", "No space left on device", pgerr.DiskFull},
	{"", "Max expression depth", pgerr.StatementTooComplex},
	{"", "More than one row returned", pgerr.CardinalityViolation},
	{"", "PRIMARY KEY or UNIQUE", pgerr.UniqueViolation},
	{"Binder", "GROUP BY clause", pgerr.GroupingError},
	{"Binder", "ggregate", pgerr.GroupingError},
	{"Binder", "Ambiguous reference", pgerr.AmbiguousColumn},
	{"Binder", "Referenced table", pgerr.UndefinedTable},
	{"Binder", "Referenced column", pgerr.UndefinedColumn},
	{"Binder", "does not have a column", pgerr.UndefinedColumn},
	{"Binder", "Cannot compare", pgerr.UndefinedFunction},
	{"Binder", "Could not choose", pgerr.AmbiguousFunction},
	{"Binder", "Cannot mix", pgerr.DatatypeMismatch},
	{"Binder", "", pgerr.SyntaxError},
	{"Catalog", "Function", pgerr.UndefinedFunction},
	{"Catalog", "Table with name", pgerr.UndefinedTable},
	{"Catalog", "already exists", pgerr.DuplicateObject},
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
	{"TransactionContext", "another transaction", pgerr.SerializationFailure},
}

// failure turns an engine message into the error that a client sees. Only its
// first line is kept: the rest quotes SQL that the user did not write.
func (c *Conn) failure(ctx context.Context, message string) error {
	line, _, _ := strings.Cut(message, "\n")
	class, text, ok := strings.Cut(line, " Error: ")
	if !ok {
		class, text = "", line
	}
	err := classify(class, text)
	if c.db.onFatal != nil && (class == "FATAL" || class == "INTERNAL" && c.invalidated()) {
		c.db.onFatal(err)
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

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
	text = internals.ReplaceAllString(text, "")
	if err, ok := reworded(text); ok {
		return err
	}
	for _, e := range errorCodes {
		if (e.class == "" || e.class == class) && strings.Contains(text, e.phrase) {
			return pgerr.New(e.code, "%s", text)
		}
	}
	return pgerr.New(pgerr.InternalError, "%s", text)
}
