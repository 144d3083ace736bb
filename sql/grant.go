package sql

import (
	"cmp"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

func (x *execution) grant(stmt *pg.GrantStmt) error {
	if stmt.GrantOption || stmt.Grantor != nil {
		return pgerr.Unsupported("GRANT OPTION or GRANTED BY")
	}
	var privileges []string
	for _, node := range stmt.Privileges {
		if node.GetAccessPriv().Cols != nil {
			return pgerr.Unsupported("a privilege on columns").WithHint("Grant SELECT on a view that has only those columns.")
		}
		privileges = append(privileges, node.GetAccessPriv().PrivName)
	}
	var roles []catalog.ID
	for _, node := range stmt.Grantees {
		role, err := x.tx.Grantee(x.roleName(node.GetRoleSpec()))
		if err != nil {
			return err
		}
		roles = append(roles, role)
	}
	var targets []lake.Grantable
	for _, node := range stmt.Objects {
		found, err := x.grantables(stmt, node)
		if err != nil {
			return err
		}
		targets = append(targets, found...)
	}
	return x.tx.Grant(x.ctx, stmt.IsGrant, privileges, targets, roles)
}

func (x *execution) grantables(stmt *pg.GrantStmt, node *pg.Node) (found []lake.Grantable, err error) {
	sequences := stmt.Objtype == pg.ObjectType_OBJECT_SEQUENCE
	if !sequences && stmt.Objtype != pg.ObjectType_OBJECT_TABLE && stmt.Objtype != pg.ObjectType_OBJECT_SCHEMA {
		return nil, pgerr.Unsupported("a privilege on a %s", strings.ToLower(objectKind(stmt.Objtype)))
	}
	if name := node.GetRangeVar(); name != nil {
		object, err := x.resolve(tableName(name))
		if err != nil {
			return nil, err
		}
		return []lake.Grantable{lake.OnObject(object)}, nil
	}
	schema, err := x.tx.Schema(node.GetString_().GetSval())
	if err != nil {
		return nil, err
	}
	if stmt.Objtype == pg.ObjectType_OBJECT_SCHEMA {
		return []lake.Grantable{lake.OnSchema(schema)}, nil
	}
	for _, object := range x.tx.Definitions().Contents(schema.ID) {
		r := cmp.Or(object.Relation, &catalog.Relation{})
		if r.Alias != 0 {
			object = x.tx.Definitions().Object(r.Alias)
		}
		if r.Index == nil && sequences == (r.Sequence != nil) {
			found = append(found, lake.OnObject(object))
		}
	}
	return found, nil
}

// ownerChange returns the new owner in an ALTER TABLE that does nothing else, or nil.
func ownerChange(stmt *pg.AlterTableStmt) *pg.RoleSpec {
	if len(stmt.Cmds) != 1 {
		return nil
	}
	return stmt.Cmds[0].GetAlterTableCmd().GetNewowner()
}

func (x *execution) setTableOwner(stmt *pg.AlterTableStmt) error {
	object, err := x.resolve(tableName(stmt.Relation))
	if err != nil {
		return x.skip(stmt.MissingOk, pgerr.UndefinedTable, err)
	}
	return x.setOwner(lake.OnObject(object), ownerChange(stmt))
}

func (x *execution) setSchemaOwner(stmt *pg.AlterOwnerStmt) error {
	if stmt.ObjectType != pg.ObjectType_OBJECT_SCHEMA {
		return pgerr.Unsupported("changing the owner of a %s", strings.ToLower(objectKind(stmt.ObjectType)))
	}
	schema, err := x.tx.Schema(stmt.Object.GetString_().GetSval())
	if err != nil {
		return err
	}
	return x.setOwner(lake.OnSchema(schema), stmt.Newowner)
}

func (x *execution) setOwner(target lake.Grantable, spec *pg.RoleSpec) error {
	owner, err := x.roleOf(spec)
	if err != nil {
		return err
	}
	return x.tx.SetOwner(x.ctx, target, owner)
}

// rightsChange routes a statement on roles, owners or privileges. The change is
// nil for any other.
func (x *execution) rightsChange(node *pg.Node) (tag string, change func() error) {
	switch n := node.Node.(type) {
	case *pg.Node_CreateRoleStmt:
		return "CREATE ROLE", func() error { return x.createRole(n.CreateRoleStmt) }
	case *pg.Node_AlterRoleStmt:
		return "ALTER ROLE", func() error { return x.alterRole(n.AlterRoleStmt) }
	case *pg.Node_AlterRoleSetStmt:
		return "ALTER ROLE", func() error { return x.alterRoleSet(n.AlterRoleSetStmt) }
	case *pg.Node_DropRoleStmt:
		return "DROP ROLE", func() error { return x.dropRoles(n.DropRoleStmt) }
	case *pg.Node_GrantRoleStmt:
		return grantOrRevoke(n.GrantRoleStmt.IsGrant) + " ROLE", func() error { return x.grantRole(n.GrantRoleStmt) }
	case *pg.Node_GrantStmt:
		return grantOrRevoke(n.GrantStmt.IsGrant), func() error { return x.grant(n.GrantStmt) }
	case *pg.Node_AlterOwnerStmt:
		return "ALTER SCHEMA", func() error { return x.setSchemaOwner(n.AlterOwnerStmt) }
	case *pg.Node_RenameStmt:
		if n.RenameStmt.RenameType == pg.ObjectType_OBJECT_ROLE {
			return "ALTER ROLE", func() error { return x.renameRole(n.RenameStmt) }
		}
	case *pg.Node_AlterTableStmt:
		if ownerChange(n.AlterTableStmt) != nil {
			return "ALTER " + objectKind(n.AlterTableStmt.Objtype), func() error { return x.setTableOwner(n.AlterTableStmt) }
		}
	}
	return "", nil
}
