package sql

import (
	"context"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/sql/internal/heap"
)

var _ retention.Predicates = host{}

// deletion prepares the DELETE of the rows for which a user's predicate is true.
func (h host) deletion(ctx context.Context, t *catalog.Table, predicate string) (*execution, error) {
	where, err := parseExpression(predicate)
	if err != nil {
		return nil, err
	}
	relation := &pg.RangeVar{Schemaname: t.SchemaName, Relname: t.Name, Inh: true, Relpersistence: "p"}
	return h.nested(ctx, &statement{node: &pg.Node{Node: &pg.Node_DeleteStmt{DeleteStmt: &pg.DeleteStmt{Relation: relation, WhereClause: where}}}})
}

func (h host) NamesColumn(predicate string) (bool, error) {
	where, err := parseExpression(predicate)
	return err == nil && mentionsColumn(where), err
}

func (h host) Matching(ctx context.Context, t *catalog.Table, predicate string, scan func(filter.Condition) (string, error)) (string, error) {
	x, err := h.deletion(ctx, t, predicate)
	if err != nil {
		return "", err
	}
	target := x.target(catalog.Object{Table: t})
	if scan != nil {
		target.Scan = scan
	}
	rows, err := x.lakeRows(x.statement.node, target)
	if err != nil {
		return "", withoutPosition(err)
	}
	return rows, nil
}

func (h host) Delete(ctx context.Context, t *catalog.Table, predicate string) (int64, error) {
	rows, err := h.Matching(ctx, t, predicate, nil)
	if err != nil {
		return 0, err
	}
	staged, count, err := h.x.tx.Stage(ctx, rows)
	if err != nil {
		return 0, err
	}
	return count, h.x.tx.DeleteRows(ctx, t, staged)
}

func (h host) DeleteHeap(ctx context.Context, r *catalog.Relation, predicate string) (int64, error) {
	object := catalog.Object{Relation: r}
	x, err := h.deletion(ctx, h.x.tx.Definitions().AsTable(object), predicate)
	if err != nil {
		return 0, err
	}
	if e := x.keyEditor(x.statement.node, object); e != nil {
		x.immediate = true
		if err := e.run("DELETE", nil); err != nil {
			return 0, withoutPosition(err)
		}
		return e.parts[0].count(), nil
	}
	query, err := x.walk.HeapWrite(x.statement.node, x.target(object))
	if err != nil {
		return 0, withoutPosition(err)
	}
	count, err := x.heap().Exec(ctx, r, heap.Rewrites, query.SQL)
	return count, x.heapError(r, err)
}
