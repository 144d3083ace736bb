package sql

import (
	"cmp"
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

func (x *execution) createIndex(stmt *pg.IndexStmt) error {
	if err := x.concurrently(stmt.Concurrent, "CREATE INDEX"); err != nil {
		return err
	}
	kind := pg.ObjectType_OBJECT_TABLE
	if found, _ := x.tx.Find(x.ctx, tableName(stmt.Relation)); found.Materialized() != nil { // any failure comes again below
		kind = pg.ObjectType_OBJECT_MATVIEW
	}
	object, err := x.owned(tableName(stmt.Relation), kind)
	if err == nil && stmt.Unique && object.Materialized() == nil {
		object, err = x.keyable(object)
	}
	switch {
	case err != nil:
		return err
	case object.Table != nil && object.Materialized() == nil:
		return pgerr.Unsupported("an index on a lake table").WithHint("A scan skips files by the bounds of their columns.")
	case stmt.AccessMethod != "btree" || stmt.IndexIncludingParams != nil || stmt.Options != nil || stmt.NullsNotDistinct || stmt.TableSpace != "":
		return pgerr.Unsupported("an index that is not a btree, or has INCLUDE, WITH, TABLESPACE or NULLS NOT DISTINCT,")
	}
	var keys []*pg.Node
	for _, node := range stmt.IndexParams {
		// Its order can change no result, since the engine never reads an index in order.
		element := node.GetIndexElem()
		if element.Collation != nil || element.Opclass != nil {
			return pgerr.Unsupported("an index with a collation or an operator class")
		}
		keys = append(keys, keyOf(element))
	}
	return x.changeIndexes(object.ID(), func(d *heapDraft) error {
		return x.skip(stmt.IfNotExists, pgerr.DuplicateTable, d.addIndexOn(stmt.Idxname, keys, stmt.WhereClause, stmt.Unique))
	})
}

func keyOf(element *pg.IndexElem) *pg.Node { return cmp.Or(element.Expr, columnNode(element.Name)) }

func columnNode(name string) *pg.Node {
	return pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(name)}, -1)
}

// addIndexOn adds an index on expressions, of the rows that meet a condition if there is one.
func (d *heapDraft) addIndexOn(name string, keys []*pg.Node, where *pg.Node, unique bool) (err error) {
	plain, words := where == nil, make([]string, len(keys))
	for i, key := range keys {
		fields := key.GetColumnRef().GetFields()
		plain = plain && len(fields) == 1
		words[i] = cmp.Or(nameOf(fields).Name, nameOf(key.GetFuncCall().GetFuncname()).Name, "expr")
	}
	name = cmp.Or(name, d.freeName(words, "idx"))
	if plain {
		_, err := d.addIndex(name, words, unique)
		return err
	}
	written := translate.Key{Where: proto.CloneOf(where)}
	for _, key := range keys {
		written.Expressions = append(written.Expressions, proto.CloneOf(key))
	}
	fixing := translate.Walk{Env: &env{execution: d.execution}, Describing: true, Fixing: true}
	_, _ = fixing.IndexKey(written, catalog.Shape(d.Columns), "NULL", false) // its faults are reported when the table is whole
	index := &catalog.Index{Table: d.table.ID, Unique: unique, Keys: make([]string, len(keys))}
	for i, key := range written.Expressions {
		if index.Keys[i], err = d.storedExpression(key, &index.Columns); err != nil {
			return err
		}
	}
	if where != nil {
		if index.Where, err = d.storedExpression(written.Where, &index.Columns); err != nil {
			return err
		}
	}
	if unique {
		d.newKey = name
	}
	return d.addBeside(name, &catalog.Relation{Index: index})
}

// renameInIndexes makes the expressions of a table's indexes follow a column's new name.
func (d *heapDraft) renameInIndexes(from, to string) (err error) {
	for _, r := range d.indexesOf(d.table.ID) {
		if r.Index.Keys == nil {
			continue
		}
		index, changed := *r.Index, *r
		texts := append(slices.Clone(index.Keys), index.Where)
		for i, text := range texts {
			if text == "" {
				continue
			}
			if texts[i], err = withColumnRenamed(text, from, to); err != nil {
				return err
			}
		}
		index.Keys, index.Where, changed.Index = texts[:len(texts)-1], texts[len(texts)-1], &index
		if err := d.tx.PutRelation(d.ctx, &changed); err != nil {
			return err
		}
	}
	return nil
}

// indexKey returns a partial or expression index as the walk takes it.
func indexKey(index *catalog.Index) (key translate.Key, err error) {
	key.Expressions = make([]*pg.Node, len(index.Keys))
	for i := 0; i < len(index.Keys) && err == nil; i++ {
		key.Expressions[i], err = parseExpression(index.Keys[i])
	}
	if err == nil && index.Where != "" {
		key.Where, err = parseExpression(index.Where)
	}
	key.Infers = func(clause *pg.InferClause) bool {
		var named []string
		for _, element := range clause.IndexElems {
			text, _ := expressionText(keyOf(element.GetIndexElem())) // without which it matches nothing
			named = append(named, text)
		}
		var where string
		if clause.WhereClause != nil && index.Where != "" {
			where, _ = expressionText(clause.WhereClause)
		}
		return where == index.Where && slices.Equal(slices.Sorted(slices.Values(named)), slices.Sorted(slices.Values(index.Keys)))
	}
	return key, err
}

// indexMark is the first key of such an index in the engine, whose error then shows which it was.
func indexMark(r *catalog.Relation) string { return fmt.Sprintf("<index %d>", r.ID) }

// engineIndex returns the statement that makes a partial or expression index. One that is
// not unique is only checked, since the engine would never read it.
func (d *heapDraft) engineIndex(r *catalog.Relation) (string, error) {
	key, err := indexKey(r.Index)
	if err != nil {
		return "", err
	}
	e := &checkEnv{env: &env{execution: d.execution}}
	values, err := (&translate.Walk{Env: e, Describing: true}).IndexKey(key, catalog.Shape(d.Columns), duck.Quote(indexMark(r)), r.Index.Unique)
	switch {
	case e.asked:
		return "", translate.ErrMutableIndex
	case err != nil:
		return "", withoutPosition(err)
	case !r.Index.Unique:
		return "", nil
	case len(r.Index.Columns) == 0:
		return "", pgerr.Unsupported("a unique index that uses no column")
	}
	return fmt.Sprintf("; CREATE UNIQUE INDEX index_%d ON %s (%s)", r.ID, d.table.EngineName(), values), nil
}

func (x *execution) dropIndex(index *catalog.Relation, cascade bool) error {
	if x.relation(index.Index.Table) == nil { // it is a materialized view's
		return x.tx.RemoveRelation(x.ctx, index)
	}
	return x.changeHeap(index.Index.Table, func(d *heapDraft) error {
		if name := constraintOf(d.Heap, index.ID); name != "" {
			return pgerr.New(pgerr.DependentObjectsExist, "cannot drop index %s because constraint %[1]s on table %s requires it", name, d.table.Name).
				WithHint("You can drop constraint %s on table %s instead.", name, d.table.Name)
		}
		return d.dropIndex(index, cascade)
	})
}

func (x *execution) renameIndex(index *catalog.Relation, name string) error {
	return x.changeIndexes(index.Index.Table, func(d *heapDraft) error {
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

// concurrently checks that word, if a statement has it, and says how far it is kept.
func (x *execution) concurrently(asked bool, statement string) error {
	if asked && !x.alone {
		return pgerr.New(pgerr.ActiveTransaction, "%s CONCURRENTLY cannot run inside a transaction block", statement)
	}
	if asked {
		x.tx.Notify(pgerr.Notice("the table's writers wait for %s, also with CONCURRENTLY; its readers do not", statement))
	}
	return nil
}
