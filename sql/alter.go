package sql

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

func (x *execution) alterTable(stmt *pg.AlterTableStmt) error {
	object, err := x.owned(tableName(stmt.Relation), stmt.Objtype)
	if err != nil {
		return x.skip(stmt.MissingOk, pgerr.UndefinedTable, err)
	}
	if object.Materialized() != nil {
		return pgerr.Unsupported("altering %s", object)
	}
	if object.Table == nil && object.Relation.View != nil {
		return x.alterView(*object.Relation, stmt.Cmds)
	}
	if object.Table == nil && object.Relation.Heap == nil {
		return pgerr.Unsupported("altering %s", object)
	}
	if slices.ContainsFunc(stmt.Cmds, func(node *pg.Node) bool { return x.hasKey(node.GetAlterTableCmd().Def) }) {
		if object, err = x.keyable(object); err != nil {
			return err
		}
	}
	for _, node := range stmt.Cmds {
		if cmd := node.GetAlterTableCmd(); cmd.Subtype == pg.AlterTableType_AT_SetAccessMethod {
			object, err = x.setAccessMethod(x.tx.Definitions().Object(object.ID()), cmd.Name)
		} else if object.Table != nil {
			err = x.alterLakeTable(x.tx.Definitions().Table(object.ID()), cmd)
		} else {
			err = x.changeHeap(object.ID(), func(d *heapDraft) error { return d.alter(cmd) })
		}
		if err != nil {
			return err
		}
	}
	return x.checkViews(object.ID())
}

func (x *execution) alterLakeTable(t *catalog.Table, cmd *pg.AlterTableCmd) error {
	switch cmd.Subtype {
	case pg.AlterTableType_AT_AddColumn:
		if err := x.addLakeColumn(t, cmd.Def.GetColumnDef()); err != nil {
			return x.skip(cmd.MissingOk, pgerr.DuplicateColumn, err)
		}
		return x.addChecks(t.ID, checksOf(cmd.Def.GetColumnDef())...)
	case pg.AlterTableType_AT_DropColumn:
		return x.skip(cmd.MissingOk, pgerr.UndefinedColumn, x.tx.DropColumn(x.ctx, t, cmd.Name))
	case pg.AlterTableType_AT_SetNotNull, pg.AlterTableType_AT_DropNotNull:
		return x.tx.SetNotNull(x.ctx, t, cmd.Name, cmd.Subtype == pg.AlterTableType_AT_SetNotNull)
	case pg.AlterTableType_AT_AlterColumnType:
		definition := cmd.Def.GetColumnDef()
		if definition.RawDefault != nil || definition.CollClause != nil {
			return pgerr.Unsupported("USING or COLLATE in a change of a lake column's type")
		}
		to, err := x.walk.Type(definition.TypeName)
		if err != nil {
			return err
		}
		return x.tx.ChangeColumnType(x.ctx, t, cmd.Name, to)
	case pg.AlterTableType_AT_ColumnDefault:
		c, err := lake.ColumnOf(t, cmd.Name)
		if err == nil {
			err = x.setDefault(&c, cmd.Def)
		}
		if err != nil {
			return err
		}
		return x.tx.ChangeColumn(x.ctx, t, c)
	case pg.AlterTableType_AT_AddConstraint:
		return x.addChecks(t.ID, cmd.Def.GetConstraint())
	case pg.AlterTableType_AT_DropConstraint:
		return x.skip(cmd.MissingOk, pgerr.UndefinedObject, x.changeChecks(t.ID, func(d *heapDraft) error { return d.dropConstraint(cmd.Name, false) }))
	case pg.AlterTableType_AT_SetRelOptions, pg.AlterTableType_AT_ResetRelOptions:
		return x.alterParameters(t, cmd.Def.GetList().GetItems(), cmd.Subtype == pg.AlterTableType_AT_ResetRelOptions)
	}
	return unsupportedAlteration(cmd)
}

// alterParameters runs SET (...) and RESET (...) on a lake table.
func (x *execution) alterParameters(t *catalog.Table, options []*pg.Node, reset bool) error {
	var terms []lake.PartitionTerm
	for i, node := range options {
		switch option := node.GetDefElem(); {
		case option.Defname == "storage":
			return pgerr.Unsupported("moving a table to another storage")
		case option.Defname != "partition_by" || option.Defnamespace != "":
			return unrecognizedParameter(strings.TrimPrefix(option.Defnamespace+"."+option.Defname, "."))
		case reset && option.Arg != nil:
			return pgerr.New(pgerr.SyntaxError, "RESET must not include values for parameters")
		case reset:
		case i > 0:
			return pgerr.New(pgerr.InvalidParameterValue, "parameter %q specified more than once", option.Defname)
		default:
			text, err := settingText(option.Arg)
			if err == nil {
				terms, err = lake.ParsePartitionBy(text)
			}
			if err != nil {
				return err
			}
		}
	}
	return x.tx.PartitionBy(x.ctx, t, terms)
}

func unsupportedAlteration(cmd *pg.AlterTableCmd) error {
	alone := &pg.AlterTableStmt{
		Relation: &pg.RangeVar{Relname: "t", Inh: true}, Objtype: pg.ObjectType_OBJECT_TABLE,
		Cmds: []*pg.Node{{Node: &pg.Node_AlterTableCmd{AlterTableCmd: cmd}}},
	}
	words := strings.Join(keywordsOf(&pg.Node{Node: &pg.Node_AlterTableStmt{AlterTableStmt: alone}}, false), " ")
	return pgerr.Unsupported("this form of ALTER TABLE (%s)", strings.TrimPrefix(words, "ALTER TABLE "))
}

// addLakeColumn adds a column. Its default is evaluated once, for all the rows
// that are there.
func (x *execution) addLakeColumn(t *catalog.Table, definition *pg.ColumnDef) error {
	c, err := x.readColumn(definition)
	if err != nil {
		return err
	}
	if c.Default == "" {
		return x.tx.AddColumn(x.ctx, t, c, "")
	}
	initial, err := x.defaultOf(c)
	if err != nil {
		return err
	}
	if varies, err := x.varies(c.Default); err != nil || varies {
		return cmp.Or(err, error(pgerr.Unsupported("adding a lake column whose default differs from row to row").
			WithHint("Add it without a default, fill it with UPDATE, and then set the default.")))
	}
	return x.tx.AddColumn(x.ctx, t, c, initial)
}

// varies reports whether an expression can differ from one row to the next.
func (x *execution) varies(text string) (bool, error) {
	node, err := parseExpression(text)
	if err != nil {
		return false, err
	}
	expr, err := x.walk.Expr(node)
	return expr.Volatile, err
}

// altered is owned for a statement that renames or moves. As in PostgreSQL, ALTER TABLE does that to any relation.
func (x *execution) altered(name lake.Name, kind pg.ObjectType) (catalog.Object, error) {
	object, err := x.owned(name, kind)
	isRelation := object.Materialized() != nil || object.Relation != nil && object.Relation.Alias == 0 && !isEnum(object)
	if kind == pg.ObjectType_OBJECT_TABLE && pgerr.Is(err, pgerr.WrongObjectType) && isRelation {
		err = x.tx.Require(catalog.Owner, object)
	}
	return object, err
}

func renamedKind(stmt *pg.RenameStmt) pg.ObjectType {
	if stmt.RenameType == pg.ObjectType_OBJECT_COLUMN {
		return stmt.RelationType
	}
	if stmt.RenameType == pg.ObjectType_OBJECT_TABCONSTRAINT {
		return pg.ObjectType_OBJECT_TABLE
	}
	return stmt.RenameType
}

func (x *execution) rename(stmt *pg.RenameStmt) error {
	if stmt.RenameType == pg.ObjectType_OBJECT_TYPE {
		return x.moveEnum(stmt.Object, "", stmt.Newname)
	}
	isConstraint := stmt.RenameType == pg.ObjectType_OBJECT_TABCONSTRAINT
	if stmt.Relation == nil || stmt.Subname != "" && stmt.RenameType != pg.ObjectType_OBJECT_COLUMN && !isConstraint {
		return pgerr.Unsupported("renaming a %s", strings.ToLower(objectKind(stmt.RenameType)))
	}
	object, err := x.altered(tableName(stmt.Relation), renamedKind(stmt))
	switch {
	case err != nil:
		return x.skip(stmt.MissingOk, pgerr.UndefinedTable, err)
	case object.Materialized() != nil && stmt.Subname != "":
		return pgerr.Unsupported("renaming a column of %s", object)
	case object.Table != nil && isConstraint:
		return x.changeChecks(object.ID(), func(d *heapDraft) error { return d.renameConstraint(stmt.Subname, stmt.Newname) })
	case object.Table != nil && stmt.Subname == "":
		return x.tx.Rename(x.ctx, object, lake.Name{Name: stmt.Newname})
	case object.Table != nil:
		return x.tx.RenameColumn(x.ctx, object.Table, stmt.Subname, stmt.Newname)
	case stmt.Subname == "" && object.Relation.Index != nil:
		return x.renameIndex(object.Relation, stmt.Newname)
	case stmt.Subname == "":
		return x.moveRelation(object.Relation, "", stmt.Newname)
	case object.Relation.Heap == nil:
		return pgerr.Unsupported("renaming a column of %s", object)
	case isConstraint:
		return x.changeHeap(object.ID(), func(d *heapDraft) error { return d.renameConstraint(stmt.Subname, stmt.Newname) })
	}
	return x.changeHeap(object.ID(), func(d *heapDraft) error { return d.renameColumn(stmt.Subname, stmt.Newname) })
}

// moveRelation gives a relation another name, in another schema unless that is empty.
func (x *execution) moveRelation(r *catalog.Relation, schema, name string) (err error) {
	switch {
	case !r.Temporary:
		err = x.tx.Rename(x.ctx, catalog.Object{Relation: r}, lake.Name{Schema: schema, Name: name})
	case schema != "":
		err = pgerr.Unsupported("moving a temporary relation to another schema")
	default:
		renamed := *r
		if renamed.Name, err = name, x.tx.TemporaryVacancy(name); err == nil {
			err = x.tx.PutRelation(x.ctx, &renamed)
		}
	}
	if err != nil || r.Sequence == nil {
		return err
	}
	return x.renameInDefaults(x.relation(r.ID))
}

func (x *execution) setSchema(stmt *pg.AlterObjectSchemaStmt) error {
	if stmt.ObjectType == pg.ObjectType_OBJECT_TYPE {
		return x.moveEnum(stmt.Object, stmt.Newschema, "")
	}
	if stmt.Relation == nil {
		return pgerr.Unsupported("moving a %s", strings.ToLower(objectKind(stmt.ObjectType)))
	}
	object, err := x.altered(tableName(stmt.Relation), stmt.ObjectType)
	if err != nil {
		return x.skip(stmt.MissingOk, pgerr.UndefinedTable, err)
	}
	switch {
	case object.Table != nil:
		err = x.tx.Rename(x.ctx, object, lake.Name{Schema: stmt.Newschema, Name: stmt.Relation.Relname})
	case object.Relation.Parent() != 0:
		return pgerr.Unsupported("moving %s without its table", object)
	default:
		err = x.moveRelation(object.Relation, stmt.Newschema, object.Relation.Name)
	}
	for _, r := range x.tx.Definitions().Dependents(object.ID()) {
		if err == nil && r.Parent() != 0 {
			err = x.moveRelation(r, stmt.Newschema, r.Name)
		}
	}
	return err
}
