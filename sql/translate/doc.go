// Package translate is the one walk from PostgreSQL's parse tree to DuckDB's SQL.
//
// The walk writes the SQL itself as it recurses, so it is an allow-list by
// construction: a node, operator or function that it does not know is an error,
// and no name of the user's reaches the engine as a table or a function. It
// resolves every relation and column, and carries a type for each expression
// where it can, which is how it gives the engine PostgreSQL's semantics.
//
// The walk reads no table and calls no routine. It records each scan, count,
// staging and call as a step of a plan, and leaves a slot in the SQL. Once it has
// ended without an error, the steps run in that order and fill their slots. Only
// a value on which the rest of the walk depends is worked out early.
//
// A statement that calls routines is walked twice. The first walk skips them
// all, and finds both the statement's errors and which calls may run; only the
// second plans them.
//
// To add a function or an operator, add a form to scalars, aggregates,
// setReturning or operators.
package translate
