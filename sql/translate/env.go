package translate

import (
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// Env is what the walk needs from a session, for one statement.
type Env interface {
	// Relation finds a table or view for reading, and checks the right to.
	Relation(name Name) (Relation, error)
	// Routine finds a function that runs in Go.
	Routine(name Name) (Routine, bool)
	// Builtin writes a call of a function that the session answers, such as
	// current_setting, pg_backend_pid or current_user. It is asked before the
	// walk's own allow-list; ok is false for any other function. The SQL of an
	// argument may have slots, which duck refuses to run: after that error, Builtin
	// is asked again with them filled.
	Builtin(name string, args []Expr) (call Expr, ok bool, err error)
	// Stage runs a query into a temporary table, whose rowids rise in the order of
	// its rows, and returns the table's name.
	Stage(query string) (string, error)
	// Describe returns a query's columns without running it.
	Describe(query string) ([]pgdata.Column, error)
	// InferParams returns the types that the engine gives $1, $2… in a statement.
	InferParams(statement string) (map[string]pgdata.Type, error)
	// Holds evaluates a boolean expression that refers to no row. NULL is false.
	Holds(condition string) (bool, error)
	// Now returns the time at which the transaction began.
	Now() time.Time
}

// Name is a name as the user wrote it. Schema may be empty.
type Name struct{ Schema, Name string }

// Expr is a translated expression.
type Expr struct {
	SQL string
	// Type is of kind Null where the walk does not know it.
	Type pgdata.Type
	// Literal is the text of a constant or a bound parameter, or else nil.
	Literal *string
	// Volatile says that it can differ each time it is evaluated. Only Walk.Expr and Env.Builtin set it.
	Volatile bool
}

// Relation is something that a query can read. Either Scan or View is set.
type Relation struct {
	Columns []pgdata.Column
	// Scan returns a table name or a parenthesised query with those columns, and
	// at least the rows that the condition admits.
	Scan func(filter.Condition) (string, error)
	// Count, if set, returns the number of rows as a literal, which is cheaper
	// than a scan.
	Count func() (string, error)
	// Hold, if set, stands in for FOR UPDATE: from then on, the transaction fails
	// if it writes a row that another has changed since it was read.
	Hold func() error
	// View is a view's query. Its names resolve in ViewEnv, and Columns, if set,
	// renames and limits its columns.
	View    *pg.SelectStmt
	ViewEnv Env
	// Key names the columns of its primary key, if it has one.
	Key []string
	// TableOID, unless it is zero, is the value of the system column tableoid. The first column is then never NULL.
	TableOID int64
	// Barrier says that nothing from outside the view is evaluated on a row that it leaves out.
	Barrier bool
}

// Routine is a function that runs in Go, before the query that reads its result.
type Routine struct {
	// Changes says that it changes something, so that it must run exactly as often
	// as the statement says, and never for a probe or in a view.
	Changes bool
	// ArgType returns the type of an untyped parameter passed in that position
	// (from 0), or under that name if it is not empty.
	ArgType func(position int, name string) pgdata.Type
	// Rows answers a call in FROM or by CALL. Counts answers a call in a select
	// list, with one count for each row of arguments. Counts is nil for a function
	// that has only rows. Such a function's columns may depend on its arguments, so
	// it is called during the walk. Any other must give its columns with Skip.
	Rows   func(Call) (Relation, error)
	Counts func(Call) ([]int64, error)
	// Result, if set, makes the value of a call in a select list from its count.
	Result func(count string, args []Expr) Expr
}

// Call is one place where a statement calls a Routine.
type Call struct {
	// Site is the same in every walk of one statement.
	Site *pg.FuncCall
	// Names has one entry for each argument, empty if it is positional.
	Names []string
	// Args is a query with one row for each time that the function is to run. Its
	// first columns are the arguments; it has a dummy column if there are none.
	Args string
	// Skip says that only the shape of the result is wanted: the statement is
	// being walked or described, or its result cannot have a row.
	Skip bool
}

// Param is the value of $n.
type Param struct {
	Type pgdata.Type // of kind Null if it is to be read as a quoted literal would be
	Text *string     // in PostgreSQL's text form; nil for NULL
	Void bool        // a placeholder for a function's result, which is dropped from its arguments
	// Large, if set, has the value of a text or a bytea. The latter then has no Text.
	Large *duck.Large
}

// Walk translates the parts of one statement. Unless it is Fixing, it never changes a parse tree.
type Walk struct {
	Env    Env
	Params []Param
	// Variables is nil outside a DO block.
	Variables Variables
	// Describing says that the statement will not run: parameters have types but
	// no values, routines are skipped, and nothing is staged.
	Describing bool
	// Source is the text that was parsed. With it, the positions of errors count
	// characters, as clients expect, and not bytes.
	Source string
	// Fixing makes the walk write into the tree, so that it can be stored: each literal whose meaning
	// depends on the time zone, DateStyle or the time gets a form whose meaning does not.
	Fixing bool
	// Stored says that the tree was stored, so that the session's DateStyle has no say in its literals.
	Stored bool

	inferring bool // the types that contexts give parameters are written to Params
	generates bool
}

// Query is a translated statement that may return rows.
type Query struct {
	SQL string
	// Columns has PostgreSQL's name for each result column, and its type where the
	// walk knows it (with Declared and Length for a column read straight from a
	// table), or else kind Null. It is nil for a statement without rows.
	Columns []pgdata.Column
	Size    Size
}

// Size is what is known of a query's result before it runs.
type Size uint8

// The sizes.
const (
	AnySize Size = iota
	// AsScanned is no more rows than it scans of one lake table.
	AsScanned
	// OneRow is at most one row.
	OneRow
	// Constant is one row of literals.
	Constant
)

// Target is a table that a statement writes.
type Target struct {
	Columns []TargetColumn
	// Table is the engine's name for a heap table.
	Table string
	// Keys are a heap table's unique keys.
	Keys []Key
	// Mover names a further column of a heap table, which each update sets to NULL.
	Mover string
	// Scan is Relation.Scan for a lake table, with the extra columns in RowKey.
	Scan func(filter.Condition) (string, error)
	// RowKey names the columns that identify a row of a lake table.
	RowKey []string
}

// TargetColumn is a column that a statement may write.
type TargetColumn struct {
	pgdata.Column
	// Default returns the column's default as an engine expression. Nil means NULL.
	Default func() (string, error)
	// Identity says that it is an identity column, and Always that it is GENERATED ALWAYS.
	Identity, Always bool
}
