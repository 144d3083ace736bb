// Package translate is the one walk from PostgreSQL's parse tree to DuckDB's SQL.
//
// The walk writes the SQL itself as it recurses, so it is an allow-list by
// construction: a node, operator or function that it does not know is an error,
// and no name of the user's reaches the engine as a table or a function. It
// resolves every relation and column, and carries a type for each expression
// where it can, which is how it gives the engine PostgreSQL's semantics.
//
// A statement that calls routines is walked twice. The first walk skips them
// all, and finds both the statement's errors and which calls may run; only the
// second runs them.
//
// To add a function or an operator, add a form to scalars, aggregates,
// setReturning or operators.
package translate
