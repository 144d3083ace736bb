package sql

import (
	"cmp"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

func (x *execution) createIndex(stmt *pg.IndexStmt) error {
	object, err := x.owned(tableName(stmt.Relation), pg.ObjectType_OBJECT_TABLE)
	switch {
	case err != nil:
		return err
	case object.Table != nil:
		return pgerr.Unsupported("an index on a lake table").WithHint("A scan skips files by the bounds of their columns.")
	case stmt.Concurrent:
		return pgerr.Unsupported("CREATE INDEX CONCURRENTLY").WithHint("Without CONCURRENTLY, the table's writers wait and its readers do not.")
	case stmt.AccessMethod != "btree" || stmt.WhereClause != nil || stmt.IndexIncludingParams != nil || stmt.Options != nil ||
		stmt.NullsNotDistinct || stmt.TableSpace != "":
		return pgerr.Unsupported("an index that is not a btree, or has WHERE, INCLUDE, WITH, TABLESPACE or NULLS NOT DISTINCT,")
	}
	var columns []string
	for _, node := range stmt.IndexParams {
		// Its order can change no result, since the engine never reads an index in order.
		element := node.GetIndexElem()
		if element.Expr != nil || element.Collation != nil || element.Opclass != nil {
			return pgerr.Unsupported("an index with an expression, a collation or an operator class")
		}
		columns = append(columns, element.Name)
	}
	return x.changeHeap(object.ID(), func(d *heapDraft) error {
		_, err := d.addIndex(cmp.Or(stmt.Idxname, d.freeName(columns, "idx")), columns, stmt.Unique)
		return x.skip(stmt.IfNotExists, pgerr.DuplicateTable, err)
	})
}

func (x *execution) dropIndex(index *catalog.Relation) error {
	return x.changeHeap(index.Index.Table, func(d *heapDraft) error {
		if name := constraintOf(d.Heap, index.ID); name != "" {
			return pgerr.New(pgerr.DependentObjectsExist, "cannot drop index %s because constraint %[1]s on table %s requires it", name, d.table.Name).
				WithHint("You can drop constraint %s on table %s instead.", name, d.table.Name)
		}
		return x.tx.RemoveRelation(x.ctx, index)
	})
}

func (x *execution) renameIndex(index *catalog.Relation, name string) error {
	return x.changeHeap(index.Index.Table, func(d *heapDraft) error {
		if constraintOf(d.Heap, index.ID) != "" {
			return d.renameConstraint(index.Name, name)
		}
		return x.moveRelation(index, "", name)
	})
}

// constraintOf returns the name of the constraint for which an index stands, if any.
func constraintOf(heap *catalog.Heap, index catalog.ID) string {
	for _, c := range heap.Constraints {
		if c.Index == index {
			return c.Name
		}
	}
	return ""
}
