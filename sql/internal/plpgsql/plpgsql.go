// Package plpgsql runs the body of a DO block. It reads only the language's own
// statements, into closures. Every expression and query in them is left to the session.
//
// It reads PostgreSQL's tokens, and not the tree that pg_query makes of PL/pgSQL, which
// does not say in which block a variable was declared.
package plpgsql

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// Session runs a block's SQL, in its transaction.
type Session interface {
	// Run runs some statements, and returns what the last one gave.
	Run(Query) (Result, error)
	// Convert is the conversion for assignment to a variable.
	Convert(v Value, to pgdata.Type) (Value, error)
	// Type finds a type as SQL writes it.
	Type(name string) (pgdata.Type, error)
	// Columns returns those of the table or view with a dotted name.
	Columns(table []string) ([]pgdata.Column, error)
	// Attempt takes back what work did if it fails, and returns that failure. After an
	// error, the transaction cannot go on.
	Attempt(work func() error) (failure *pgerr.Error, err error)
	// End commits or rolls back, and begins another transaction.
	End(commit bool) error
	// Raise is told of every message that the block makes. It sends those that are not errors.
	Raise(*pgerr.Error)
}

// Value is a value in PostgreSQL's text form.
type Value = translate.Param

// Query is SQL to be run.
type Query struct {
	SQL string
	// Variables is nil for EXECUTE, which has Params.
	Variables translate.Variables
	Params    []Value
	// Keep is the most rows that are wanted, and Room the most bytes that they may take.
	Keep, Room int
}

// Result is what a statement gave.
type Result struct {
	// Columns is nil for a statement that returns no rows.
	Columns []pgdata.Column
	Rows    [][]Value
	// Count is the number of rows that it returned or changed.
	Count int64
	// Bytes is the Size of Rows.
	Bytes int
}

// maxBytes bounds the variables and the rows of the loops of a block, which are in memory.
const maxBytes = 128 << 20

// ErrTooLarge is the failure of a Query whose rows have no room.
var ErrTooLarge = pgerr.New(pgerr.ProgramLimitExceeded, "the variables and loops of a DO block can hold at most %d MB", maxBytes>>20).
	WithHint("Change many rows with one statement, or loop over batches of them.")

// Size returns about how much memory a value takes.
func Size(v Value) int {
	const overhead = 128
	if v.Text == nil {
		return overhead
	}
	return overhead + len(*v.Text)
}

// Run reads a block, and if it is sound runs it.
func Run(ctx context.Context, session Session, body string) error {
	block, err := parse(body)
	if err != nil {
		return err
	}
	found := &variable{Variable: translate.Variable{Name: "found", Param: truth(false)}}
	err = block(&run{ctx: ctx, session: session, found: found, scopes: []*scope{{variables: []*variable{found}}}})
	if errors.Is(err, errReturn) {
		return nil
	}
	return err
}

// run is the state of a running block.
type run struct {
	ctx     context.Context
	session Session
	scopes  []*scope

	found    *variable
	rowCount int64
	// handling is the error whose handler is running, or nil.
	handling *pgerr.Error
}

// statement is a statement that has been read.
type statement func(*run) error

// jump is EXIT, CONTINUE or RETURN, on its way up to where it leads.
type jump struct {
	label string
	exits bool
}

func (*jump) Error() string { return "a jump has left its block" }

var errReturn = &jump{label: "\x00", exits: true}

func (r *run) query(sql string, keep int) (Result, error) {
	return r.session.Run(Query{SQL: sql, Variables: r.lookUp, Keep: keep, Room: r.room()})
}

// expression is the text that follows SELECT.
type expression string

func (r *run) value(e expression) (Value, error) {
	result, err := r.query("SELECT "+string(e), 1)
	switch {
	case err != nil:
		return Value{}, err
	case len(result.Columns) != 1:
		return Value{}, pgerr.New(pgerr.SyntaxError, "query returned %d columns", len(result.Columns))
	case result.Count > 1:
		return Value{}, pgerr.New(pgerr.CardinalityViolation, "query returned more than one row")
	case result.Count == 0:
		return Value{Type: result.Columns[0].Type}, nil
	}
	return result.Rows[0][0], nil
}

func (r *run) values(list []expression) (values []Value, err error) {
	values = make([]Value, len(list))
	for i, room := 0, r.room(); i < len(list) && err == nil; i++ {
		values[i], err = r.value(list[i])
		if room -= Size(values[i]); room < 0 {
			return nil, ErrTooLarge
		}
	}
	return values, err
}

// text returns an expression as a value of some kind, or nil for NULL.
func (r *run) text(e expression, kind pgdata.Kind) (*string, error) {
	v, err := r.value(e)
	if err == nil {
		v, err = r.session.Convert(v, kind.Type())
	}
	return v.Text, err
}

// required is text for a place that takes no NULL.
func (r *run) required(e expression, kind pgdata.Kind, place string) (string, error) {
	text, err := r.text(e, kind)
	if err != nil || text == nil {
		return "", cmp.Or(err, error(pgerr.New(pgerr.NullNotAllowed, "%s cannot be null", place)))
	}
	return *text, nil
}

// holds evaluates a condition. None at all is true.
func (r *run) holds(condition expression) (bool, error) {
	if condition == "" {
		return true, nil
	}
	text, err := r.text(condition, pgdata.Bool)
	return text != nil && *text == "t", err
}

func truth(b bool) Value {
	return Value{Type: pgdata.Bool.Type(), Text: new(strconv.FormatBool(b)[:1])}
}

func textValue(text string) Value { return Value{Type: pgdata.Text.Type(), Text: &text} }

func integer(n int64, kind pgdata.Kind) Value {
	return Value{Type: kind.Type(), Text: new(strconv.FormatInt(n, 10))}
}
