package sql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// Routine implements translate.Env.
func (e *env) Routine(name translate.Name) (translate.Routine, bool) {
	f := e.session.server.function(lake.Name(name))
	if f == nil {
		return translate.Routine{}, false
	}
	routine := translate.Routine{
		Changes: f.Changes,
		ArgType: func(position int, name string) pgdata.Type {
			p, _ := f.Param(position, name)
			return p.Kind.Type()
		},
		Rows: func(call translate.Call) (translate.Relation, error) { return e.callForRows(f, call) },
	}
	if f.Counts != "" {
		routine.Counts = func(call translate.Call) ([]int64, error) {
			results, err := e.call(f, call)
			counts := make([]int64, len(results))
			for i, r := range results {
				counts[i] = r.Count
			}
			return counts, err
		}
	}
	return routine, true
}

func (e *env) callForRows(f *functions.Function, call translate.Call) (translate.Relation, error) {
	results, err := e.call(f, call)
	if err != nil {
		return translate.Relation{}, err
	}
	columns := f.RowColumns()
	rows := "SELECT " + strings.Repeat("NULL, ", len(columns)-1) + "NULL WHERE false"
	switch {
	case len(results) > 0 && f.Columns == nil:
		rows = fmt.Sprintf("SELECT %d", results[0].Count)
	case len(results) > 0 && results[0].Rows != "":
		rows = results[0].Rows
	}
	name := func(c pgdata.Column) string { return duck.Ident(c.Name) }
	typed := duck.Join(columns, func(c pgdata.Column) string { return duck.Cast(name(c), c.Type) + " AS " + name(c) })
	return e.engineRelation(columns, fmt.Sprintf("(SELECT %s FROM (%s) AS result(%s))", typed, rows, duck.Join(columns, name))), nil
}

// call runs a function once for each row of its arguments.
func (e *env) call(f *functions.Function, call translate.Call) ([]functions.Result, error) {
	params, err := f.Match(call.Names)
	if err != nil {
		return nil, err
	}
	if f.Changes && (e.view != nil || e.uses != nil) {
		return nil, pgerr.New(pgerr.InvalidObjectDefinition, "a view cannot call metastore.%s, which changes the lake", f.Name)
	}
	if call.Skip {
		return nil, nil
	}
	if err := f.Allow(e.tx); err != nil {
		return nil, err
	}
	if f.Changes {
		if err := e.mayWrite("metastore." + f.Name + "()"); err != nil {
			return nil, err
		}
	}
	calls, err := e.bindCalls(f, params, call.Args)
	if err != nil {
		return nil, err
	}
	e.tx.Lone = e.tx.Lone && (len(calls) == 1 || !f.Changes)
	results := make([]functions.Result, len(calls))
	for i, c := range calls {
		if results[i], err = c.Run(e.ctx); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// bindCalls checks every row of arguments before any call runs.
func (e *env) bindCalls(f *functions.Function, params []functions.Param, argsQuery string) (calls []*functions.Call, err error) {
	err = e.tx.Conn().Each(e.ctx, argsQuery, func(row duck.Row) error {
		args := make([]functions.Arg, len(params))
		for i := range args {
			vector := &row.Vectors[i]
			if args[i].Type = vector.Type; !row.Null(i) {
				encode := pgdata.NewEncoder(vector.Type, pgdata.TextFormat, time.UTC)
				args[i].Text = new(string(encode(nil, vector, row.Index)))
			}
		}
		c, err := f.Bind(e.ctx, e.tx, host{e.execution}, params, args)
		calls = append(calls, c)
		return err
	})
	return calls, err
}

// host is the session as a function sees it.
type host struct{ x *execution }

func (h host) Zone() *time.Location { return h.x.session.settings.zone }

func (h host) Type(name string) (pgdata.Type, error) {
	expr, err := parseExpression("NULL::" + name)
	if cast := expr.GetTypeCast(); cast != nil && cast.Arg.GetAConst() != nil {
		return translate.Type(cast.TypeName)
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
	return x.tx.Append(ctx, t, query)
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
