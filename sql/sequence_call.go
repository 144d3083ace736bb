package sql

import (
	"fmt"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/internal/heap"
	"github.com/dredge/dredge/sql/translate"
)

// remembered returns an expression that moves a sequence, with its value kept in some memories.
func (x *execution) remembered(function string, r *catalog.Relation, value string, memories ...heap.Memory) (string, error) {
	if x.walk.Describing || x.probing {
		return "NULL", nil
	}
	if err := x.mayWrite(function + "()"); err != nil {
		return "", err
	}
	x.readsEngine = true
	return x.heap().Move(x.ctx, r, value, memories...)
}

func (x *execution) recalled(m heap.Memory) (string, error) {
	x.readsEngine = true
	return x.heap().Recall(x.ctx, m)
}

func (x *execution) nextValue(r *catalog.Relation) (string, error) {
	return x.remembered("nextval", r, "nextval("+duck.Quote(r.EngineName())+")", heap.DrawnFrom(r), heap.LastDrawn)
}

// sequenceCall writes a call of nextval, currval, lastval or setval.
func (e *env) sequenceCall(name string, args []translate.Expr) (call translate.Expr, ok bool, err error) {
	switch n := len(args); {
	case name == "lastval" && n == 0, (name == "nextval" || name == "currval") && n == 1, name == "setval" && (n == 2 || n == 3):
	default:
		return call, false, nil
	}
	sql := "NULL"
	switch {
	case e.view != nil || e.uses != nil:
		err = pgerr.Unsupported("%s in a view", name)
	case e.walk.Describing || e.probing:
		// This lets the engine infer the types of parameters.
		for i, arg := range args {
			sql = fmt.Sprintf("if(%s IS NULL, NULL, %s)", duck.Cast(arg.SQL, [...]pgdata.Kind{pgdata.Text, pgdata.Int64, pgdata.Bool}[i].Type()), sql)
		}
	case e.draws != nil:
		sql, err = e.nextValue(e.draws)
	default:
		sql, err = e.sequenceValue(name, args)
	}
	call = constant(sql, pgdata.Int64.Type())
	call.Volatile = true
	return call, true, err
}

func (x *execution) sequenceValue(function string, args []translate.Expr) (string, error) {
	if function == "lastval" {
		return x.recalled(heap.LastDrawn)
	}
	name, err := x.sequenceArgument(function, args[0])
	if err != nil || name == nil {
		return "NULL", err
	}
	r, err := x.sequenceNamed(*name, map[string][]catalog.Privilege{
		"nextval": {catalog.Usage, catalog.Update}, "currval": {catalog.Usage, catalog.Select}, "setval": {catalog.Update},
	}[function]...)
	switch {
	case err != nil:
		return "", err
	case function == "nextval":
		return x.nextValue(r)
	case function == "currval":
		return x.recalled(heap.DrawnFrom(r))
	}
	value, err := translate.Coerce(args[1], pgdata.Column{Name: "value", Type: pgdata.Int64.Type()})
	if err != nil {
		return "", err
	}
	set := "setval(" + duck.Quote(r.EngineName()) + ", " + value
	called, err := x.remembered(function, r, set+")", heap.DrawnFrom(r))
	if err != nil || len(args) == 2 {
		return called, err
	}
	flag, err := translate.Coerce(args[2], pgdata.Column{Name: "is_called", Type: pgdata.Bool.Type()})
	return fmt.Sprintf("CASE %s WHEN true THEN %s WHEN false THEN %s, false) END", flag, called, set), err
}

// sequenceArgument evaluates a sequence's name, which must be the same for every row.
func (x *execution) sequenceArgument(function string, arg translate.Expr) (*string, error) {
	if arg.Literal != nil {
		return arg.Literal, nil
	}
	query := "SELECT " + duck.Cast(arg.SQL, pgdata.Text.Type())
	names, err := duck.Collect(x.ctx, x.tx.Conn(), query, func(r duck.Row) *string { return r.OptionalText(0) })
	if pgerr.Is(err, pgerr.UndefinedTable) || pgerr.Is(err, pgerr.UndefinedColumn) {
		err = pgerr.Unsupported("%s of a sequence that a column names", function)
	}
	if err != nil {
		return nil, err
	}
	return names[0], nil
}

// sequenceCalls returns the calls of sequence functions in an expression.
func sequenceCalls(expr *pg.Node) (calls []*pg.FuncCall) {
	if expr == nil {
		return nil
	}
	translate.Visit(expr, func(m proto.Message) bool {
		if call, ok := m.(*pg.FuncCall); ok {
			switch nameOf(call.Funcname).Name {
			case "nextval", "currval", "lastval", "setval":
				calls = append(calls, call)
			}
		}
		return true
	})
	return calls
}

// drawnName returns the literal in nextval('name'), or nil for any other call.
func drawnName(call *pg.FuncCall) *pg.String {
	if nameOf(call.Funcname).Name != "nextval" || len(call.Args) != 1 {
		return nil
	}
	arg := call.Args[0]
	for arg.GetTypeCast() != nil {
		arg = arg.GetTypeCast().Arg
	}
	return arg.GetAConst().GetSval()
}
