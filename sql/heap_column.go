package sql

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/internal/heap"
	"github.com/dredge/dredge/sql/translate"
)

// addElements adds columns and constraints. The columns come first, since a
// constraint may name one that is written after it.
func (d *heapDraft) addElements(elements ...*pg.Node) error {
	type pending struct {
		*pg.Constraint
		column string
	}
	var constraints []pending
	for _, element := range elements {
		var err error
		definition, rest := element.GetColumnDef(), []*pg.Constraint{element.GetConstraint()}
		if definition != nil {
			rest, err = d.addColumn(definition)
		} else if like := element.GetTableLikeClause(); like != nil {
			rest, err = d.addLike(like)
		}
		if err != nil {
			return err
		}
		for _, c := range rest {
			constraints = append(constraints, pending{c, definition.GetColname()})
		}
	}
	// A foreign key may refer to a key that is written after it.
	for _, foreign := range []bool{false, true} {
		for _, c := range constraints {
			if (c.Contype == pg.ConstrType_CONSTR_FOREIGN) != foreign {
				continue
			}
			if err := d.addConstraint(c.Constraint, c.column); err != nil {
				return err
			}
		}
	}
	return nil
}

// serialType returns the integer type for which a serial type stands, or nil.
func serialType(t *pg.TypeName) *pg.TypeName {
	integer, ok := map[string]string{
		"smallserial": "int2", "serial2": "int2", "serial": "int4", "serial4": "int4", "bigserial": "int8", "serial8": "int8",
	}[nameOf(t.Names).String()]
	if !ok || t.ArrayBounds != nil {
		return nil
	}
	return &pg.TypeName{Names: []*pg.Node{pg.MakeStrNode(integer)}}
}

// addColumn adds a column, and returns the constraints on it that are the table's.
func (d *heapDraft) addColumn(definition *pg.ColumnDef) (rest []*pg.Constraint, err error) {
	serial := serialType(definition.TypeName)
	bare, err := d.bareColumn(definition, cmp.Or(serial, definition.TypeName))
	if err != nil {
		return nil, err
	}
	added, err := d.tx.NewColumns(d.Columns, []catalog.Column{bare})
	if err != nil {
		return nil, err
	}
	d.Columns = append(d.Columns, added...)
	c := &d.Columns[len(d.Columns)-1]
	if serial != nil {
		if err := d.addCounter(c, "", nil); err != nil {
			return nil, err
		}
	}
	for _, node := range definition.Constraints {
		switch constraint := node.GetConstraint(); constraint.Contype {
		case pg.ConstrType_CONSTR_NULL, pg.ConstrType_CONSTR_ATTR_NOT_DEFERRABLE, pg.ConstrType_CONSTR_ATTR_IMMEDIATE:
		case pg.ConstrType_CONSTR_NOTNULL:
			c.NotNull = true
		case pg.ConstrType_CONSTR_DEFAULT, pg.ConstrType_CONSTR_IDENTITY:
			switch {
			case c.Default != "" || d.Draws[c.ID] != 0:
				err = pgerr.New(pgerr.SyntaxError, "multiple default values specified for column %q of table %q", c.Name, d.table.Name)
			case constraint.Contype == pg.ConstrType_CONSTR_DEFAULT:
				err = d.changeDefault(c, constraint.RawExpr)
			default:
				err = d.addCounter(c, constraint.GeneratedWhen, constraint.Options)
			}
		case pg.ConstrType_CONSTR_ATTR_DEFERRABLE, pg.ConstrType_CONSTR_ATTR_DEFERRED:
			if len(rest) == 0 {
				return nil, pgerr.New(pgerr.SyntaxError, "misplaced DEFERRABLE clause")
			}
			last := proto.CloneOf(rest[len(rest)-1])
			last.Deferrable, last.Initdeferred = true, last.Initdeferred || constraint.Contype == pg.ConstrType_CONSTR_ATTR_DEFERRED
			rest[len(rest)-1] = last
		default:
			rest = append(rest, constraint)
		}
		if err != nil {
			return nil, err
		}
	}
	return rest, nil
}

// addCounter gives a column a sequence of its own. With an identity, which is
// "a" or "d", the column shows no default; without one it is a serial column.
func (d *heapDraft) addCounter(c *catalog.Column, identity string, options []*pg.Node) error {
	var name lake.Name
	if i := slices.IndexFunc(options, func(o *pg.Node) bool { return o.GetDefElem().Defname == "sequence_name" }); i >= 0 {
		name, options = nameOf(options[i].GetDefElem().Arg.GetList().GetItems()), slices.Concat(options[:i], options[i+1:])
	}
	if name.Schema != "" && name.Schema != d.tx.Definitions().Schema(d.table.Schema).Name {
		return pgerr.New(pgerr.NotInPrerequisiteState, "sequence must be in same schema as table it is linked to")
	}
	sequence, err := readSequence(c.Type, options)
	if err != nil {
		return err
	}
	sequence.Identity = identity
	return d.ownSequence(c, sequence, name.Name)
}

// addIdentity makes an identity column of one that is there.
func (d *heapDraft) addIdentity(c *catalog.Column, identity *pg.Constraint) error {
	fault := ""
	switch {
	case !c.NotNull:
		fault = "must be declared NOT NULL before identity can be added"
	case c.Default != "":
		fault = "already has a default value"
	case d.Draws[c.ID] != 0:
		fault = "is already an identity column"
	default:
		return d.addCounter(c, identity.GeneratedWhen, identity.Options)
	}
	return pgerr.New(pgerr.NotInPrerequisiteState, "column %q of relation %q %s", c.Name, d.table.Name, fault)
}

// ownSequence chooses a name for the sequence if it is given none.
func (d *heapDraft) ownSequence(c *catalog.Column, sequence *catalog.Sequence, name string) error {
	sequence.Table, sequence.Column = d.table.ID, c.ID
	r := &catalog.Relation{Sequence: sequence}
	if err := d.addBeside(cmp.Or(name, d.freeName([]string{c.Name}, "seq")), r); err != nil {
		return err
	}
	if c.NotNull, d.Draws[c.ID] = true, r.ID; sequence.Identity == "" {
		c.Default = "nextval(" + duck.Quote(d.sequenceName(r)) + "::regclass)"
	}
	return d.startSequence(r, sequence.Start)
}

// identityOf returns a column's attidentity.
func (x *execution) identityOf(heap *catalog.Heap, column catalog.ID) string {
	if r := x.relation(heap.Draws[column]); r != nil && r.Sequence.Column == column {
		return r.Sequence.Identity
	}
	return ""
}

func (d *heapDraft) refuseIdentity(c *catalog.Column) error {
	if d.identityOf(d.Heap, c.ID) != "" {
		return pgerr.New(pgerr.SyntaxError, "column %q of relation %q is an identity column", c.Name, d.table.Name)
	}
	return nil
}

// changeDefault sets a default, and ties it to the sequence that it calls.
func (d *heapDraft) changeDefault(c *catalog.Column, expr *pg.Node) error {
	if err := d.refuseIdentity(c); err != nil {
		return err
	}
	delete(d.Draws, c.ID)
	var sequence *catalog.Relation
	if calls := sequenceCalls(expr); len(calls) > 0 {
		name := drawnName(calls[0])
		if len(calls) > 1 || name == nil {
			return pgerr.Unsupported("a default that does more with sequences than one nextval('name')")
		}
		var err error
		if sequence, err = d.sequenceNamed(name.Sval, catalog.Usage, catalog.Update); err != nil {
			return err
		}
		if sequence.Temporary != d.table.Temporary {
			return pgerr.Unsupported("a default that joins a temporary and a permanent relation")
		}
		d.Draws[c.ID] = sequence.ID
	}
	return d.setDrawingDefault(c, expr, sequence)
}

// columnDefault translates the default of a heap table's column, which may be NULL.
func (x *execution) columnDefault(heap *catalog.Heap, c catalog.Column) (string, error) {
	sequence := x.relation(heap.Draws[c.ID])
	switch {
	case c.Default != "":
		return x.drawingDefault(c, sequence)
	case sequence == nil:
		return duck.Cast("NULL", c.Type), nil
	}
	next, err := x.nextValue(sequence)
	return duck.Cast(next, c.Type), err
}

// alter applies one action of ALTER TABLE.
func (d *heapDraft) alter(cmd *pg.AlterTableCmd) error {
	switch cmd.Subtype {
	case pg.AlterTableType_AT_AddColumn:
		return d.appendColumn(cmd.Def, cmd.MissingOk)
	case pg.AlterTableType_AT_AddConstraint:
		return d.addElements(cmd.Def)
	case pg.AlterTableType_AT_ValidateConstraint: // as each has been already
		if d.constraintAt(cmd.Name) < 0 {
			return d.missingConstraint(cmd.Name)
		}
		return nil
	case pg.AlterTableType_AT_DropConstraint:
		return d.skip(cmd.MissingOk, pgerr.UndefinedObject, d.dropConstraint(cmd.Name, cmd.Behavior == pg.DropBehavior_DROP_CASCADE))
	case pg.AlterTableType_AT_DropColumn, pg.AlterTableType_AT_SetNotNull, pg.AlterTableType_AT_DropNotNull,
		pg.AlterTableType_AT_AlterColumnType, pg.AlterTableType_AT_ColumnDefault, pg.AlterTableType_AT_AddIdentity:
	default:
		return unsupportedAlteration(cmd)
	}
	c, err := d.column(cmd.Name)
	if err != nil {
		return d.skip(cmd.MissingOk, pgerr.UndefinedColumn, err)
	}
	switch cmd.Subtype {
	case pg.AlterTableType_AT_DropColumn:
		return d.dropColumn(c.ID, cmd.Behavior == pg.DropBehavior_DROP_CASCADE)
	case pg.AlterTableType_AT_AlterColumnType:
		return d.changeType(c, cmd.Def.GetColumnDef())
	case pg.AlterTableType_AT_ColumnDefault:
		return d.changeDefault(c, cmd.Def)
	case pg.AlterTableType_AT_AddIdentity:
		return d.addIdentity(c, cmd.Def.GetConstraint())
	}
	switch c.NotNull = cmd.Subtype == pg.AlterTableType_AT_SetNotNull; {
	case c.NotNull:
		return nil
	case slices.Contains(d.primaryKey(), c.ID):
		return pgerr.New(pgerr.InvalidTableDefinition, "column %q is in a primary key", c.Name)
	}
	return d.refuseIdentity(c)
}

func (d *heapDraft) appendColumn(definition *pg.Node, ifNotExists bool) (err error) {
	if err := lake.CheckColumnName(d.Columns, definition.GetColumnDef().Colname); err != nil {
		return d.skip(ifNotExists, pgerr.DuplicateColumn, err)
	}
	if err := d.addElements(definition); err != nil {
		return err
	}
	c := d.Columns[len(d.Columns)-1]
	d.values[c.ID], err = d.columnDefault(d.Heap, c)
	return err
}

// dropColumn drops a column with its constraints, indexes and sequence.
func (d *heapDraft) dropColumn(id catalog.ID, cascade bool) error {
	d.Columns = slices.DeleteFunc(d.Columns, func(c catalog.Column) bool { return c.ID == id })
	d.Constraints = slices.DeleteFunc(d.Constraints, func(c catalog.Constraint) bool { return slices.Contains(c.Columns, id) })
	delete(d.Draws, id)
	var parts []catalog.Object
	for _, r := range d.tx.Definitions().Dependents(d.table.ID) {
		if r.Index != nil && slices.Contains(r.Index.Columns, id) || r.Sequence != nil && r.Sequence.Column == id {
			parts = append(parts, catalog.Object{Relation: r})
		}
	}
	if err := d.dropParts(parts, cascade); err != nil || d.table.Temporary {
		return err
	}
	return d.tx.SetComment(d.ctx, id, "")
}

// dropParts drops some of the table's indexes and sequences.
func (d *heapDraft) dropParts(parts []catalog.Object, cascade bool) error {
	if err := d.tx.PutRelation(d.ctx, d.table); err != nil {
		return err
	}
	if err := d.tx.Drop(d.ctx, parts, cascade); err != nil {
		return err
	}
	// The cascade may have reached its own defaults and foreign keys.
	*d.Heap = *d.relation(d.table.ID).Heap.Clone()
	return nil
}

func (d *heapDraft) changeType(c *catalog.Column, definition *pg.ColumnDef) error {
	changed, err := d.bareColumn(definition, definition.TypeName)
	if err != nil {
		return err
	}
	to := pgdata.Column{Name: c.Name, Type: lake.ColumnType(changed.Type)}
	using := cmp.Or(definition.RawDefault, columnNode(c.Name))
	d.values[c.ID], err = d.walk.Using(using, catalog.Shape(d.Columns), to)
	switch {
	case pgerr.Is(err, pgerr.DatatypeMismatch) && definition.RawDefault == nil:
		return pgerr.New(pgerr.DatatypeMismatch, "column %q cannot be cast automatically to type %s", c.Name, to.Type.SQLName()).
			WithHint("You might need to specify \"USING %s::%s\".", c.Name, to.Type.SQLName())
	case err != nil:
		return err
	case d.identityOf(d.Heap, c.ID) != "" && !to.Type.Kind.Integer():
		return notCountable()
	}
	c.Type = to.Type
	value, err := d.columnDefault(d.Heap, *c)
	if err == nil && d.Draws[c.ID] == 0 {
		_, err = d.tx.Conn().Exec(d.ctx, "SELECT "+value)
	}
	if err != nil && d.ctx.Err() == nil {
		return pgerr.New(pgerr.DatatypeMismatch, "default for column %q cannot be cast automatically to type %s", c.Name, to.Type.SQLName())
	}
	return err
}

func (d *heapDraft) renameColumn(from, to string) error {
	c, err := d.column(from)
	if err != nil {
		return err
	}
	if err := lake.CheckColumnName(d.Columns, to); err != nil {
		return err
	}
	c.Name = to
	for i, constraint := range d.Constraints {
		if constraint.Kind != catalog.Check {
			continue
		}
		d.Constraints[i].Check, err = withColumnRenamed(constraint.Check, from, to)
		if err != nil {
			return err
		}
	}
	return d.renameInIndexes(from, to)
}

// heapTarget adds to a target what only a heap table has.
func (x *execution) heapTarget(r *catalog.Relation, target *translate.Target) {
	target.Table, target.Mover = r.EngineName(), heap.Mover
	for i, c := range r.Heap.Columns {
		if r.Heap.Draws[c.ID] != 0 {
			column := &target.Columns[i]
			column.Default = func() (string, error) { return x.columnDefault(r.Heap, c) }
			identity := x.identityOf(r.Heap, c.ID)
			column.Identity, column.Always = identity != "", identity == "a"
		}
	}
	for _, index := range x.indexesOf(r.ID) {
		switch {
		case !index.Index.Unique:
		case index.Index.Keys != nil:
			// What was stored can be read, and the engine enforces the key in any case.
			if key, err := indexKey(index.Index); err == nil {
				target.Keys = append(target.Keys, key)
			}
		default:
			target.Keys = append(target.Keys, translate.Key{
				Constraint: constraintOf(r.Heap, index.ID), Columns: columnNames(r.Heap.Columns, index.Index.Columns),
			})
		}
	}
}
