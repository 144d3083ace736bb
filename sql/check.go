package sql

import (
	"context"
	"slices"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// conditions is a session as lake.Conditions.
type conditions struct{ session *Session }

func (c conditions) Translate(ctx context.Context, condition string, columns []catalog.Column) (string, error) {
	x := c.session.newExecution(ctx, &statement{}, nil)
	x.walk.Describing = true
	return x.engineCheck(condition, columns)
}

func (conditions) Rename(condition, from, to string) (string, error) {
	return withColumnRenamed(condition, from, to)
}

func withColumnRenamed(condition, from, to string) (string, error) {
	return rewritten(condition, func(ref *pg.ColumnRef) {
		if ref.Fields[0].GetString_().GetSval() == from {
			ref.Fields[0] = pg.MakeStrNode(to)
		}
	})
}

// changeChecks changes a lake table's constraints. They are named, added and dropped
// by the same rules as a heap table's, on a draft that is never built.
func (x *execution) changeChecks(id catalog.ID, change func(*heapDraft) error) error {
	t := x.tx.Definitions().Table(id)
	d := x.draftOf(&catalog.Relation{Schema: t.Schema, Name: t.Name, Heap: &catalog.Heap{Columns: t.Columns, Constraints: t.Checks}})
	if err := change(d); err != nil {
		return err
	}
	return x.tx.SetChecks(x.ctx, t, d.Constraints)
}

// addChecks adds constraints to a lake table, which takes no other kind.
func (x *execution) addChecks(id catalog.ID, constraints ...*pg.Constraint) error {
	if len(constraints) == 0 {
		return nil
	}
	return x.changeChecks(id, func(d *heapDraft) error {
		for _, c := range constraints {
			if c.GetContype() != pg.ConstrType_CONSTR_CHECK {
				return unsupportedConstraint(c)
			}
			if err := d.addConstraint(c, ""); err != nil {
				return err
			}
		}
		return nil
	})
}

// checksOf returns the check constraints that are written on a column.
func checksOf(definition *pg.ColumnDef) (checks []*pg.Constraint) {
	for _, node := range definition.Constraints {
		checks = append(checks, node.GetConstraint())
	}
	return slices.DeleteFunc(checks, func(c *pg.Constraint) bool { return c.Contype != pg.ConstrType_CONSTR_CHECK })
}

// checkEnv notes whether a condition asks anything of the session. A row that
// has met it once must meet it always.
type checkEnv struct {
	*env
	asked bool
}

func (e *checkEnv) Now() time.Time {
	e.asked = true
	return e.env.Now()
}

func (e *checkEnv) Routine(name translate.Name) (translate.Routine, bool) {
	routine, ok := e.env.Routine(name)
	e.asked = e.asked || ok
	return routine, ok
}

func (e *checkEnv) Builtin(name string, args []translate.Expr) (translate.Expr, bool, error) {
	call, ok, err := e.env.Builtin(name, args)
	e.asked = e.asked || ok
	return call, ok, err
}

func (x *execution) engineCheck(text string, columns []catalog.Column) (string, error) {
	condition, err := parseExpression(text)
	if err != nil {
		return "", err
	}
	e := &checkEnv{env: &env{execution: x}}
	sql, err := (&translate.Walk{Env: e, Describing: true, Stored: true}).Check(condition, catalog.Shape(columns))
	switch {
	case e.asked:
		return "", pgerr.Unsupported("a check constraint that depends on the time, the session or the catalog")
	case err != nil:
		return "", withoutPosition(err)
	}
	return sql, nil
}
