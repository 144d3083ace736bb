package sql

import (
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// createHeap makes a native DuckDB table. If query is not empty, it gives the
// first rows, and their number is returned.
func (x *execution) createHeap(name lake.Name, columns []catalog.Column, query string) (int64, error) {
	columns, err := x.tx.NewColumns(nil, columns)
	if err != nil {
		return 0, err
	}
	r := &catalog.Relation{Heap: &catalog.Heap{Columns: columns}}
	if err := x.tx.CreateRelation(x.ctx, name, r); err != nil {
		return 0, err
	}
	sql := "CREATE TABLE " + r.EngineName() + " (" + duck.Join(columns, func(c catalog.Column) string {
		definition := duck.Ident(c.Name) + " " + duck.TypeName(c.Type)
		if c.NotNull {
			definition += " NOT NULL"
		}
		return definition
	}) + ")"
	if query != "" {
		sql += "; INSERT INTO " + r.EngineName() + " " + query
	}
	return x.tx.Conn().Exec(x.ctx, sql)
}

// heapError words an engine's error about a heap table as PostgreSQL does.
func heapError(r *catalog.Relation, err error) error {
	if !pgerr.Is(err, pgerr.NotNullViolation) {
		return err
	}
	_, column, _ := strings.Cut(err.Error(), ".")
	return pgerr.New(pgerr.NotNullViolation, "null value in column %q of relation %q violates not-null constraint", column, r.Name)
}
