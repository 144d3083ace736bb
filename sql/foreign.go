package sql

import (
	"cmp"
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/internal/heap"
	"github.com/dredge/dredge/sql/translate"
)

// addForeignKey adds one on some columns. Its rows are checked when the draft is done, even if it is NOT VALID.
func (d *heapDraft) addForeignKey(c *pg.Constraint, names []string) (err error) {
	if c.FkDelSetCols != nil {
		return pgerr.Unsupported("a list of columns after SET NULL or SET DEFAULT")
	}
	parent, err := d.referenced(tableName(c.Pktable))
	if err != nil {
		return err
	}
	key := catalog.Constraint{
		ID: d.tx.Lake.Catalog.NewID(), Name: cmp.Or(c.Conname, d.freeName(names, "fkey")), Kind: catalog.ForeignKey, References: parent.table.ID,
		OnDelete: catalog.Action(c.FkDelAction), OnUpdate: catalog.Action(c.FkUpdAction), MatchFull: c.FkMatchtype == "f",
		Deferrable: c.Deferrable || c.Initdeferred, Deferred: c.Initdeferred,
	}
	if key.Columns, err = d.columnIDs(names); err != nil {
		return err
	}
	if key.ReferencedColumns, err = parent.columnIDs(wordsOf(c.PkAttrs)); err != nil {
		return err
	}
	if c.PkAttrs == nil {
		key.ReferencedColumns = parent.primaryKey()
	}
	for _, r := range slices.Backward(d.indexesOf(parent.table.ID)) {
		if r.Index.Unique && r.Index.Keys == nil && slices.Equal(slices.Sorted(slices.Values(r.Index.Columns)), slices.Sorted(slices.Values(key.ReferencedColumns))) {
			key.ReferencedIndex = r.ID
		}
	}
	switch {
	case key.ReferencedColumns == nil:
		return pgerr.New(pgerr.UndefinedObject, "there is no primary key for referenced table %q", parent.table.Name)
	case key.ReferencedIndex == 0:
		return pgerr.New(pgerr.InvalidForeignKey, "there is no unique constraint matching given keys for referenced table %q", parent.table.Name)
	case len(key.Columns) != len(key.ReferencedColumns):
		return pgerr.New(pgerr.InvalidForeignKey, "number of referencing and referenced columns for foreign key disagree")
	}
	d.Constraints = append(d.Constraints, key)
	return nil
}

// referenced returns the table to which a new foreign key refers, once no one else is writing to it.
func (d *heapDraft) referenced(name lake.Name) (*heapDraft, error) {
	object, err := d.owned(name, pg.ObjectType_OBJECT_TABLE)
	switch r := object.Relation; {
	case err != nil:
		return nil, err
	case r == nil:
		return nil, pgerr.Unsupported("a foreign key to a lake table").WithHint("Retention deletes its rows, whatever refers to them.")
	case r.Temporary != d.table.Temporary:
		return nil, pgerr.New(pgerr.InvalidTableDefinition, "a foreign key cannot join a temporary and a permanent table")
	case r.OnCommit != d.table.OnCommit:
		return nil, pgerr.Unsupported("a foreign key between tables that differ in ON COMMIT")
	case r.ID == d.table.ID:
		return d, nil
	default:
		return d.draftOf(r), d.tx.LockHeap(d.ctx, r, catalog.Exclusive, true)
	}
}

// referencedNames returns the tables to which the foreign keys in CREATE TABLE or ALTER TABLE refer.
func referencedNames(node *pg.Node) (names []lake.Name) {
	if node.GetCreateStmt() != nil || node.GetAlterTableStmt() != nil {
		translate.Visit(node, func(m proto.Message) bool {
			if c, ok := m.(*pg.Constraint); ok && c.Pktable != nil {
				names = append(names, tableName(c.Pktable))
			}
			return true
		})
	}
	return names
}

// checkForeignKeys checks those from and to the table that are new, or whose columns have new values.
func (d *heapDraft) checkForeignKeys(before []catalog.Constraint) error {
	changed := slices.Collect(maps.Keys(d.values))
	keys := slices.DeleteFunc(d.table.ForeignKeys(), func(key catalog.Reference) bool {
		return slices.ContainsFunc(before, func(c catalog.Constraint) bool { return c.ID == key.ID }) && !overlap(key.Columns, changed)
	})
	for _, key := range d.tx.Definitions().Referrers(d.table.ID) {
		if overlap(key.ReferencedColumns, changed) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if err := d.tx.LockHeap(d.ctx, key.Table, catalog.Exclusive, true); err != nil {
			return err
		}
		if err := d.checkKeyTypes(key); err != nil {
			return err
		}
		if err := d.keeper().Check(d.ctx, key); err != nil {
			return err
		}
	}
	return nil
}

func overlap(a, b []catalog.ID) bool {
	return slices.ContainsFunc(a, func(id catalog.ID) bool { return slices.Contains(b, id) })
}

// checkKeyTypes fails unless the engine compares each pair of columns exactly.
func (x *execution) checkKeyTypes(key catalog.Reference) error {
	own, other := key.Table.Heap.Columns, x.relation(key.References).Heap.Columns
	for i, id := range key.Columns {
		from, to := own[columnAt(own, id)], other[columnAt(other, key.ReferencedColumns[i])]
		a, b := from.Type, to.Type
		if a.Kind == b.Kind && a.SameEnum(b) || a.Kind.Integer() && (b.Kind.Integer() || b.Kind == pgdata.Decimal) {
			continue
		}
		return pgerr.New(pgerr.DatatypeMismatch, "foreign key constraint %q cannot be implemented", key.Name).
			WithDetail("Key columns %q and %q are of incompatible types: %s and %s.", from.Name, to.Name, a.SQLName(), b.SQLName())
	}
	return nil
}

// dropIndex drops an index, and with cascade the foreign keys that need it.
func (d *heapDraft) dropIndex(index *catalog.Relation, cascade bool) error {
	return d.dropParts([]catalog.Object{{Relation: index}}, cascade)
}

// keeping is a statement as a heap.Keeper sees it.
type keeping struct{ x *execution }

func (x *execution) keeper() *heap.Keeper { return x.heap().Keeper(keeping{x}) }

func (k keeping) Default(r *catalog.Relation, c catalog.Column) (string, error) {
	return k.x.columnDefault(r.Heap, c)
}

func (k keeping) Explain(r *catalog.Relation, err error) error { return k.x.heapError(r, err) }

func (k keeping) MayRead(r *catalog.Relation) bool {
	return k.x.tx.Definitions().Allows(k.x.tx.Role, catalog.Select, r.ID)
}

func (k keeping) Defer(key catalog.Reference) bool {
	return !k.x.immediate && k.x.session.block.deferrals.put(key)
}

// checkWritten checks the foreign keys of the rows that the statement has given a table.
func (x *execution) checkWritten(table *catalog.Relation) error {
	k := x.keeper()
	k.Wrote(table)
	return k.Settle(x.ctx)
}

// removalBy returns how an INSERT, UPDATE, DELETE or MERGE can take keys out of its table.
func removalBy(node *pg.Node, object catalog.Object) (removal catalog.Removal) {
	removal.Deletes = node.GetDeleteStmt() != nil
	set := slices.Concat(node.GetUpdateStmt().GetTargetList(), node.GetInsertStmt().GetOnConflictClause().GetTargetList())
	for _, item := range node.GetMergeStmt().GetMergeWhenClauses() {
		switch clause := item.GetMergeWhenClause(); clause.CommandType {
		case pg.CmdType_CMD_DELETE:
			removal.Deletes = true
		case pg.CmdType_CMD_UPDATE:
			set = append(set, clause.TargetList...)
		}
	}
	for _, c := range object.Columns() {
		if slices.ContainsFunc(set, func(item *pg.Node) bool { return item.GetResTarget().Name == c.Name }) {
			removal.Updates = append(removal.Updates, c.ID)
		}
	}
	return removal
}

// keyEditor returns an editor for a plain statement that can take away a key to which a
// foreign key refers, and else nil. Only so are the old keys known.
func (x *execution) keyEditor(node *pg.Node, object catalog.Object) *editor {
	if object.Relation == nil || len(x.tx.Definitions().Concerned(object.ID(), removalBy(node, object))) == 0 {
		return nil
	}
	return &editor{execution: x, node: node, parts: []*part{{modification: modificationOf(node), node: node}}}
}

// truncatedWith returns the tables that must be truncated with one, which the statement has not named.
func (x *execution) truncatedWith(object catalog.Object, named []catalog.Object, cascade bool) (more []catalog.Object, err error) {
	for _, key := range x.tx.Definitions().Referrers(object.ID()) {
		child := catalog.Object{Relation: key.Table}
		if slices.ContainsFunc(slices.Concat(named, more), func(o catalog.Object) bool { return o.ID() == child.ID() }) {
			continue
		}
		if !cascade {
			return nil, pgerr.New(pgerr.FeatureNotSupported, "cannot truncate a table referenced in a foreign key constraint").
				WithDetail("Table %q references %q.", key.Table.Name, object.Relation.Name).
				WithHint("Truncate table %q at the same time, or use TRUNCATE ... CASCADE.", key.Table.Name)
		}
		if err := x.tx.Require(catalog.Truncate, child); err != nil {
			return nil, err
		}
		if err := x.hold(child, holdingFor(catalog.Truncate)); err != nil {
			return nil, err
		}
		x.session.notify(pgerr.Notice("truncate cascades to table %q", key.Table.Name))
		// A wait may have changed it, or dropped it.
		if now := x.tx.Definitions().Object(child.ID()); now.ID() != 0 {
			more = append(more, now)
		}
	}
	return more, nil
}
