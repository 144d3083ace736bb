package sql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

func (x *execution) comment(stmt *pg.CommentStmt) error {
	id, err := x.commented(stmt)
	if err != nil {
		return err
	}
	return x.tx.SetComment(x.ctx, id, stmt.Comment)
}

// commented returns the id of what COMMENT names, which the role must own.
func (x *execution) commented(stmt *pg.CommentStmt) (catalog.ID, error) {
	parts := stmt.Object.GetList().GetItems()
	switch stmt.Objtype {
	case pg.ObjectType_OBJECT_SCHEMA:
		schema, err := x.tx.Schema(stmt.Object.GetString_().GetSval())
		if err != nil {
			return 0, err
		}
		if !x.tx.Definitions().Allows(x.tx.Role, catalog.Owner, schema.ID) {
			return 0, pgerr.New(pgerr.InsufficientPrivilege, "must be owner of schema %s", schema.Name)
		}
		return schema.ID, nil
	case pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_VIEW, pg.ObjectType_OBJECT_MATVIEW, pg.ObjectType_OBJECT_INDEX, pg.ObjectType_OBJECT_SEQUENCE:
		object, err := x.owned(nameOf(parts), stmt.Objtype)
		if err != nil {
			return 0, err
		}
		return object.ID(), commentable(object)
	case pg.ObjectType_OBJECT_TYPE:
		object, err := x.ownedEnum(stmt.Object.GetTypeName().Names)
		return object.ID(), err
	case pg.ObjectType_OBJECT_EXTENSION:
		e, err := x.extension(stmt.Object.GetString_().GetSval())
		if err != nil {
			return 0, err
		}
		return e.ID, nil
	case pg.ObjectType_OBJECT_COLUMN:
		last := len(parts) - 1
		if last == 0 {
			return 0, pgerr.New(pgerr.SyntaxError, "column name must be qualified")
		}
		return x.commentedColumn(nameOf(parts[:last]), parts[last].GetString_().GetSval())
	}
	return 0, pgerr.Unsupported("COMMENT ON %s", objectKind(stmt.Objtype))
}

func (x *execution) commentedColumn(table lake.Name, name string) (catalog.ID, error) {
	object, err := x.resolve(table)
	if err == nil {
		err = x.tx.Require(catalog.Owner, object)
	}
	if err != nil {
		return 0, err
	}
	i := slices.IndexFunc(object.Columns(), func(c catalog.Column) bool { return c.Name == name })
	if i < 0 {
		return 0, pgerr.New(pgerr.UndefinedColumn, "column %q of relation %q does not exist", name, table.Name)
	}
	return object.Columns()[i].ID, commentable(object)
}

// commentable refuses a comment that would outlast what it is on.
func commentable(object catalog.Object) error {
	if object.Relation != nil && object.Relation.Temporary {
		return pgerr.Unsupported("a comment on a temporary relation")
	}
	return nil
}
