package sql

import (
	"errors"
	"maps"
	"strings"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func (x *execution) prepare(stmt *pg.PrepareStmt) error {
	prepared := &statement{source: x.statement.source, confidential: x.statement.confidential, node: stmt.Query}
	for _, node := range stmt.Argtypes {
		t, err := x.walk.Type(node.GetTypeName())
		if err != nil {
			return err
		}
		prepared.declared = append(prepared.declared, t.OID())
	}
	return x.session.prepare(x.ctx, stmt.Name, prepared)
}

// substitute turns the execution of an EXECUTE into that of its prepared statement.
func (x *execution) substitute(stmt *pg.ExecuteStmt) error {
	prepared, err := x.session.statement(stmt.Name)
	switch {
	case err != nil:
		return err
	case prepared.node == nil || prepared.node.GetExecuteStmt() != nil:
		return pgerr.Unsupported("EXECUTE of an empty statement or of another EXECUTE")
	case len(stmt.Params) != len(prepared.params):
		return pgerr.New(pgerr.SyntaxError, "wrong number of parameters for prepared statement %q", stmt.Name).
			WithDetail("Expected %d parameters but got %d.", len(prepared.params), len(stmt.Params))
	}
	values := make([]pgdata.Param, len(stmt.Params))
	for i, node := range stmt.Params {
		if values[i].Data, err = x.parameterText(node, prepared.params[i].Type); err != nil {
			return err
		}
	}
	params, err := x.session.bindParams(prepared, values)
	x.statement, x.walk.Params, x.walk.Source = prepared, params, prepared.source
	return err
}

// parameterText evaluates an argument of EXECUTE, as a client would have sent it.
func (x *execution) parameterText(node *pg.Node, t pgdata.Type) (text []byte, err error) {
	if literal := node.GetAConst().GetSval(); literal != nil {
		return append([]byte{}, literal.Sval...), nil
	}
	expr, err := x.walk.Expr(node)
	if err == nil && t.Kind != pgdata.Decimal { // which has no fixed scale here
		expr.SQL, err = x.walk.Assign(node, pgdata.Column{Name: "parameter", Type: t})
	}
	if err != nil {
		return nil, err
	}
	err = x.tx.Conn().Each(x.ctx, "SELECT "+expr.SQL, func(row duck.Row) error {
		if value := textOf(row, 0); value != nil {
			text = append([]byte{}, *value...)
		}
		return nil
	})
	return text, err
}

// textOf returns a value in PostgreSQL's text form, or nil for NULL.
func textOf(row duck.Row, column int) *string {
	if row.Null(column) {
		return nil
	}
	vector := &row.Vectors[column]
	return new(string(pgdata.NewEncoder(vector.Type, pgdata.TextFormat, time.UTC)(nil, vector, row.Index)))
}

func (s *Session) deallocate(stmt *pg.DeallocateStmt) (string, error) {
	if stmt.Isall {
		s.deallocateAll()
		return "DEALLOCATE ALL", nil
	}
	_, err := s.statement(stmt.Name)
	s.CloseStatement(stmt.Name)
	return "DEALLOCATE", err
}

func (s *Session) deallocateAll() {
	maps.DeleteFunc(s.statements, func(name string, _ *statement) bool { return name != "" })
}

func (x *execution) discard(mode pg.DiscardMode) (string, error) {
	s, tag := x.session, strings.ReplaceAll(mode.String(), "_", " ")
	switch mode {
	case pg.DiscardMode_DISCARD_TEMP:
		return tag, s.dropTemporary(x.ctx)
	case pg.DiscardMode_DISCARD_SEQUENCES:
		return tag, x.heap().Forget(x.ctx)
	case pg.DiscardMode_DISCARD_ALL:
		if s.block.explicit {
			return "", pgerr.New(pgerr.ActiveTransaction, "DISCARD ALL cannot run inside a transaction block")
		}
		s.closePortals(func(p *portal) bool { return p.result != nil })
		s.deallocateAll()
		s.advisory.unlockAll()
		s.settings.put("role", s.settings.initial["role"], false)
		return tag, errors.Join(s.resetAll(), s.dropTemporary(x.ctx), x.heap().Forget(x.ctx))
	}
	return tag, nil
}
