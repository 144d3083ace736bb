package sql

import (
	"context"
	"slices"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// host is the session as a function sees it.
type host struct{ x *execution }

func (h host) Zone() *time.Location { return h.x.session.settings.zone }

func (h host) Type(name string) (pgdata.Type, error) {
	expr, err := parseExpression("NULL::" + name)
	if cast := expr.GetTypeCast(); cast != nil && cast.Arg.GetAConst() != nil {
		return h.x.walk.Type(cast.TypeName)
	}
	return pgdata.Type{}, pgerr.New(pgerr.UndefinedObject, "type %q does not exist: %v", name, err)
}

// nested prepares a statement that a function was given as text.
func (h host) nested(ctx context.Context, stmt *statement) (*execution, error) {
	if h.x.session.callsOf(stmt).changing > 0 {
		return nil, pgerr.Unsupported("calling a function that changes the lake from inside another's text")
	}
	return h.x.session.newExecution(ctx, stmt, nil), nil
}

func (h host) Insert(ctx context.Context, t *catalog.Table, text string) (int64, error) {
	statements, err := parse(text)
	if err != nil {
		return 0, withoutPosition(err)
	}
	if len(statements) != 1 || statements[0].node.GetSelectStmt() == nil {
		return 0, pgerr.New(pgerr.InvalidParameterValue, "the query must be one SELECT")
	}
	x, err := h.nested(ctx, statements[0])
	if err != nil {
		return 0, err
	}
	query, columns, err := x.selectRows(statements[0].node)
	if err != nil {
		return 0, withoutPosition(err)
	}
	if len(columns) != len(t.Columns) {
		return 0, pgerr.New(pgerr.DatatypeMismatch, "the query has %d columns, but table %s has %d", len(columns), t, len(t.Columns)).
			WithHint("To fill only some columns, use INSERT with a column list.")
	}
	if query, err = assignColumns(query, columns, t.Columns, byNameIfAll(columns, t.Columns)); err != nil {
		return 0, err
	}
	return x.writing(query, func() (int64, error) { return x.tx.Append(ctx, t, query) })
}

// byNameIfAll returns, for each of a table's columns, the position of the query's
// column that fills it: its namesake if all have one, and else the same position.
func byNameIfAll(from []pgdata.Column, to []catalog.Column) []int {
	positions := make([]int, len(to))
	for i, c := range to {
		if positions[i] = slices.IndexFunc(from, func(f pgdata.Column) bool { return f.Name == c.Name }); positions[i] < 0 {
			return inOrder(len(to))
		}
	}
	return positions
}

func (h host) CheckViews(table catalog.ID) error { return h.x.checkViews(table) }
