package sql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/internal/heap"
)

// heapDraft is a heap table whose definition is being changed. DuckDB refuses
// most changes to a table that has keys or uncommitted rows, so there is one way
// to make them all: build the table anew.
type heapDraft struct {
	*execution
	table *catalog.Relation
	*catalog.Heap
	// values gives the columns that are not simply copied, as expressions over the old row.
	values map[catalog.ID]string
	// newKey names the unique key that the change adds, if it adds one.
	newKey string
}

func (x *execution) heap() heap.Door { return heap.Of(x.tx.Tx) }

func (x *execution) draftOf(r *catalog.Relation) *heapDraft {
	table := *r
	table.Heap = r.Heap.Clone()
	return &heapDraft{execution: x, table: &table, Heap: table.Heap, values: map[catalog.ID]string{}}
}

// createHeap makes a native DuckDB table, which define gives its columns.
func (x *execution) createHeap(t newTable, define func(*heapDraft) error) (*heapDraft, error) {
	r := &catalog.Relation{Heap: &catalog.Heap{}, Temporary: t.temporary, OnCommit: t.onCommit}
	if err := x.tx.CreateRelation(x.ctx, t.Name, r); err != nil {
		return nil, err
	}
	d := x.draftOf(r)
	if err := define(d); err != nil {
		return nil, err
	}
	create, err := d.engineDefinition()
	if err != nil {
		return nil, err
	}
	if err := d.build(create); err != nil {
		return nil, err
	}
	if err := x.tx.PutRelation(x.ctx, d.table); err != nil {
		return nil, err
	}
	return d, d.checkForeignKeys(nil)
}

// createHeapAs makes a heap table for a query's rows, and returns their number.
func (x *execution) createHeapAs(t newTable) (int64, error) {
	d, err := x.createHeap(t, func(d *heapDraft) (err error) {
		d.Columns, err = x.tx.NewColumns(nil, t.Columns)
		return err
	})
	if err != nil || t.Query == "" {
		return 0, err
	}
	return d.fill(t.Query)
}

// changeHeap changes a table, and rebuilds it if the engine has to know.
func (x *execution) changeHeap(id catalog.ID, change func(*heapDraft) error) error {
	old := x.relation(id)
	if err := x.tx.LockHeap(x.ctx, old, catalog.Exclusive, true); err != nil {
		return err
	}
	d := x.draftOf(old)
	before, err := d.engineDefinition()
	if err != nil {
		return err
	}
	if err := change(d); err != nil {
		return err
	}
	after, err := d.engineDefinition()
	if err != nil {
		return err
	}
	if after != before || len(d.values) > 0 {
		if err := d.rebuild(old.Heap.Columns, after); err != nil {
			return err
		}
	}
	if err := x.tx.PutRelation(x.ctx, d.table); err != nil {
		return err
	}
	return d.checkForeignKeys(old.Heap.Constraints)
}

func (d *heapDraft) rebuild(old []catalog.Column, create string) error {
	values := duck.Join(d.Columns, func(c catalog.Column) string {
		if value, ok := d.values[c.ID]; ok {
			return value
		}
		return duck.Ident(old[columnAt(old, c.ID)].Name)
	})
	staged, _, err := d.tx.Stage(d.ctx, "SELECT "+values+" FROM "+d.table.EngineName())
	if err != nil {
		return err
	}
	if err := d.build("DROP TABLE " + d.table.EngineName() + "; " + create); err != nil {
		return err
	}
	_, err = d.fill("FROM " + staged)
	return d.existingRowsError(err)
}

func (d *heapDraft) build(statements string) error {
	err := d.heap().Build(d.ctx, d.table, statements)
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "Invalid type for index key"):
		return pgerr.Unsupported("a key or index on an array, interval or nested column")
	case strings.Contains(err.Error(), "Lambda functions"), pgerr.Is(err, pgerr.SyntaxError): // which is how the engine refuses a function in a key
		return pgerr.Unsupported("this expression in a check constraint or an index")
	}
	return err
}

func (d *heapDraft) fill(query string) (int64, error) {
	names := duck.Join(d.Columns, func(c catalog.Column) string { return duck.Ident(c.Name) })
	return d.heap().Exec(d.ctx, d.table, heap.Adds, "INSERT INTO "+d.table.EngineName()+" ("+names+") ("+query+")")
}

// engineDefinition returns the statements that make the table in the engine.
func (d *heapDraft) engineDefinition() (string, error) {
	if len(d.Columns) == 0 {
		return "", pgerr.Unsupported("a table without columns")
	}
	var parts []string
	for _, c := range d.Columns {
		part := duck.Ident(c.Name) + " " + duck.TypeName(c.Type)
		if c.NotNull {
			part += " NOT NULL"
		}
		parts = append(parts, part)
	}
	parts = append(parts, duck.Ident(heap.Mover)+" BOOLEAN[]")
	for _, c := range d.Constraints {
		if c.Kind != catalog.Check {
			continue
		}
		condition, err := d.engineCheck(c.Check, d.Columns)
		if err != nil {
			return "", err
		}
		// The engine's error quotes the condition, and so gives the constraint's id.
		parts = append(parts, fmt.Sprintf("CHECK (%d > 0 AND %s)", c.ID, duck.UnlessCopying(condition)))
	}
	var indexes strings.Builder
	for _, r := range d.indexesOf(d.table.ID) {
		if r.Index.Keys != nil {
			create, err := d.engineIndex(r)
			if err != nil {
				return "", err
			}
			indexes.WriteString(create)
			continue
		}
		columns := duck.Join(columnNames(d.Columns, r.Index.Columns), duck.Ident)
		if r.Index.Unique {
			parts = append(parts, "UNIQUE ("+columns+")")
		} else {
			fmt.Fprintf(&indexes, "; CREATE INDEX index_%d ON %s (%s)", r.ID, d.table.EngineName(), columns)
		}
	}
	return "CREATE " + heap.Lifetime(d.table) + "TABLE " + d.table.EngineName() + " (" + strings.Join(parts, ", ") + ")" + indexes.String(), nil
}

// relation returns the relation with an id, or nil.
func (x *execution) relation(id catalog.ID) *catalog.Relation {
	return x.tx.Definitions().Object(id).Relation
}

func (x *execution) indexesOf(table catalog.ID) []*catalog.Relation {
	return slices.DeleteFunc(x.tx.Definitions().Dependents(table), func(r *catalog.Relation) bool { return r.Index == nil })
}

// column returns the column with a name, which may be changed in place.
func (d *heapDraft) column(name string) (*catalog.Column, error) {
	if i := slices.IndexFunc(d.Columns, func(c catalog.Column) bool { return c.Name == name }); i >= 0 {
		return &d.Columns[i], nil
	}
	return nil, pgerr.New(pgerr.UndefinedColumn, "column %q of relation %q does not exist", name, d.table.Name)
}

// addBeside records an index or sequence in the table's schema.
func (d *heapDraft) addBeside(name string, r *catalog.Relation) error {
	r.Temporary = d.table.Temporary
	return d.tx.CreateRelation(d.ctx, lake.Name{Schema: d.tx.Definitions().Schema(d.table.Schema).Name, Name: name}, r)
}

func columnAt(columns []catalog.Column, id catalog.ID) int {
	return slices.IndexFunc(columns, func(c catalog.Column) bool { return c.ID == id })
}

func columnNames(columns []catalog.Column, ids []catalog.ID) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = columns[columnAt(columns, id)].Name
	}
	return names
}
