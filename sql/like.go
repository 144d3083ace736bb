package sql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// The bits of TableLikeClause.Options.
const (
	likeComments    = 1 << 0
	likeConstraints = 1 << 2
	likeDefaults    = 1 << 3
	likeIdentity    = 1 << 5
	likeIndexes     = 1 << 6
)

// likeness is what LIKE takes from a table or view.
type likeness struct {
	source  catalog.Object
	options uint32
}

func (l likeness) includes(option uint32) bool { return l.options&option != 0 }

func (x *execution) readLike(clause *pg.TableLikeClause) (likeness, error) {
	source, err := x.tx.Resolve(x.ctx, tableName(clause.Relation))
	switch {
	case err != nil:
	case source.Columns() == nil:
		err = pgerr.New(pgerr.WrongObjectType, "relation %q is invalid in LIKE clause", clause.Relation.Relname)
	default:
		err = x.tx.Require(catalog.Select, source)
	}
	return likeness{source, clause.Options}, err
}

// columns returns the source's, with the ids that they have there.
func (l likeness) columns() []catalog.Column {
	columns := slices.Clone(l.source.Columns())
	for i := range columns {
		columns[i].Initial = nil
		if !l.includes(likeDefaults) {
			columns[i].Default = ""
		}
	}
	return columns
}

func (l likeness) heap() *catalog.Heap {
	if r := l.source.Relation; r != nil && r.Heap != nil {
		return r.Heap
	}
	return &catalog.Heap{}
}

func constraintsOf(o catalog.Object) []catalog.Constraint {
	switch {
	case o.Table != nil:
		return o.Table.Checks
	case o.Relation.Heap != nil:
		return o.Relation.Heap.Constraints
	}
	return nil
}

// constraints returns those that it takes, as CREATE TABLE would write them.
func (l likeness) constraints() (all []*pg.Constraint, err error) {
	for _, c := range constraintsOf(l.source) {
		written := &pg.Constraint{Contype: pg.ConstrType_CONSTR_UNIQUE}
		switch {
		case c.Kind == catalog.Check && l.includes(likeConstraints):
			written.Contype, written.Conname = pg.ConstrType_CONSTR_CHECK, c.Name
			if written.RawExpr, err = parseExpression(c.Check); err != nil {
				return nil, err
			}
		case c.Index != 0 && l.includes(likeIndexes):
			if c.Kind == catalog.PrimaryKey {
				written.Contype = pg.ConstrType_CONSTR_PRIMARY
			}
			for _, name := range columnNames(l.source.Columns(), c.Columns) {
				written.Keys = append(written.Keys, pg.MakeStrNode(name))
			}
		default:
			continue
		}
		all = append(all, written)
	}
	return all, nil
}

// needsHeap reports whether it takes a sequence or an index.
func (x *execution) needsHeap(l likeness) bool {
	for column := range l.heap().Draws {
		if identity := x.identityOf(l.heap(), column) != ""; identity && l.includes(likeIdentity) || !identity && l.includes(likeDefaults) {
			return true
		}
	}
	return l.includes(likeIndexes) && len(x.indexesOf(l.source.ID())) > 0
}

// addLike adds what LIKE takes, and returns the constraints, which are for the caller to add.
func (d *heapDraft) addLike(clause *pg.TableLikeClause) ([]*pg.Constraint, error) {
	l, err := d.readLike(clause)
	if err != nil {
		return nil, err
	}
	added, err := d.tx.NewColumns(d.Columns, l.columns())
	if err != nil {
		return nil, err
	}
	for i, source := range l.columns() {
		if err := d.drawLike(&added[i], l, d.relation(l.heap().Draws[source.ID])); err != nil {
			return nil, err
		}
	}
	d.Columns = append(d.Columns, added...)
	for _, r := range d.indexesOf(l.source.ID()) {
		if !l.includes(likeIndexes) || constraintOf(l.heap(), r.ID) != "" {
			continue
		}
		key, err := indexKey(r.Index)
		if err != nil {
			return nil, err
		}
		if r.Index.Keys == nil {
			for _, name := range columnNames(l.source.Columns(), r.Index.Columns) {
				key.Expressions = append(key.Expressions, columnNode(name))
			}
		}
		if err := d.addIndexOn("", key.Expressions, key.Where, r.Index.Unique); err != nil {
			return nil, err
		}
	}
	if !d.table.Temporary {
		if err := d.commentLike(l, d.Columns); err != nil {
			return nil, err
		}
	}
	return l.constraints()
}

// drawLike gives a column its source's sequence, or for an identity, one like it.
func (d *heapDraft) drawLike(c *catalog.Column, l likeness, sequence *catalog.Relation) error {
	switch {
	case sequence == nil:
	case sequence.Sequence.Identity != "" && l.includes(likeIdentity):
		return d.ownSequence(c, new(*sequence.Sequence), "")
	case c.Default == "":
	case sequence.Temporary && !d.table.Temporary:
		return pgerr.Unsupported("a default that joins a temporary and a permanent relation")
	default:
		d.Draws[c.ID] = sequence.ID
		if defs := d.tx.Definitions(); !defs.Allows(d.tx.Role, catalog.Usage, sequence.ID) && !defs.Allows(d.tx.Role, catalog.Update, sequence.ID) {
			return d.tx.Require(catalog.Usage, catalog.Object{Relation: sequence})
		}
	}
	return nil
}

// commentLike gives a new table's columns the comments of those that they are like.
func (x *execution) commentLike(l likeness, columns []catalog.Column) error {
	for _, source := range l.source.Columns() {
		if comment := x.tx.Definitions().Comments[source.ID]; comment != "" && l.includes(likeComments) {
			i := slices.IndexFunc(columns, func(c catalog.Column) bool { return c.Name == source.Name })
			if err := x.tx.SetComment(x.ctx, columns[i].ID, comment); err != nil {
				return err
			}
		}
	}
	return nil
}
