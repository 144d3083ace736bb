package translate

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// maxParams is the most parameters that the protocol can bind.
const maxParams = 1<<16 - 1

// ParamTypes returns the types of a statement's parameters: as declared in
// w.Params, else from their context, else as the engine infers them, else text.
// It calls translate once, with a Walk that is Describing; translate returns
// the engine's statement, or "" if there is none.
func (w *Walk) ParamTypes(stmt *pg.Node, translate func(*Walk) (string, error)) ([]pgdata.Type, error) {
	count := len(w.Params)
	Visit(stmt, func(node proto.Message) bool {
		if ref, ok := node.(*pg.ParamRef); ok && ref.Number <= maxParams {
			count = max(count, int(ref.Number))
		}
		_, prepares := node.(*pg.PrepareStmt) // whose parameters are those of the statement that it prepares
		return !prepares
	})
	probe := &Walk{Env: w.Env, Source: w.Source, Params: make([]Param, count), Describing: true, inferring: true}
	copy(probe.Params, w.Params)
	open := func(p Param) bool { return p.Type.Kind == pgdata.Null && !p.Void }
	var inferred map[string]pgdata.Type
	if slices.ContainsFunc(probe.Params, open) {
		sql, err := translate(probe)
		if err != nil {
			return nil, err
		}
		if sql != "" && slices.ContainsFunc(probe.Params, open) {
			// The engine may fail only for want of these types. Any other fault is
			// reported when the statement is described with them.
			if types, err := w.Env.InferParams(sql); err == nil {
				inferred = types
			}
		}
	}
	types := make([]pgdata.Type, count)
	for i, p := range probe.Params {
		types[i] = p.Type
		if open(p) {
			types[i] = unbounded(inferred[strconv.Itoa(i+1)]).Replace(func(t pgdata.Type) pgdata.Type {
				if t.Kind == pgdata.Null {
					return pgdata.Text.Type()
				}
				return t
			})
		}
	}
	return types, nil
}

// infer notes the type that a context gives $n. The first context decides.
func (w *walker) infer(n int, t pgdata.Type) {
	if p := &w.Params[n-1]; w.inferring && p.Type.Kind == pgdata.Null {
		if p.Type = t; t.Declared == pgdata.OIDBpchar {
			p.Type = pgdata.Text.Type()
		}
	}
}

func (w *walker) param(ref *pg.ParamRef) value {
	n := int(ref.Number)
	if n < 1 || n > len(w.Params) || w.inView {
		w.failf(ref.Location, pgerr.UndefinedParameter, "there is no parameter $%d", n)
	}
	p := w.Params[n-1]
	if p.Large != nil && !w.Describing {
		once := w.size.relations == 0 && (w.scope == nil || w.scope.outer == nil && len(w.scope.sources) == 0)
		return value{Expr: Expr{SQL: p.Large.SQL(p.Type.Kind, once), Type: unbounded(p.Type), Literal: p.Text}}
	}
	v := value{Expr: Expr{SQL: "$" + strconv.Itoa(n)}, untyped: true, param: n, location: ref.Location}
	if !w.Describing {
		v.SQL, v.Literal = duck.QuoteOptional(p.Text), p.Text
	}
	return w.adopt(v, p.Type)
}

// arguments returns a call's arguments without the placeholders for its result.
func (w *walker) arguments(call *pg.FuncCall) []*pg.Node {
	return slices.DeleteFunc(slices.Clone(call.Args), func(arg *pg.Node) bool {
		n := int(arg.GetParamRef().GetNumber())
		return n >= 1 && n <= len(w.Params) && w.Params[n-1].Void
	})
}
