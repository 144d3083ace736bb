package sql

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/password"
	"github.com/dredge/dredge/pgerr"
)

func (x *execution) roleNamed(name string) (*catalog.Role, error) {
	if role := x.tx.Definitions().RoleNamed(name); role != nil {
		return role, nil
	}
	return nil, pgerr.New(pgerr.UndefinedObject, "role %q does not exist", name)
}

func (x *execution) roleOf(spec *pg.RoleSpec) (*catalog.Role, error) {
	switch spec.Roletype {
	case pg.RoleSpecType_ROLESPEC_CURRENT_ROLE, pg.RoleSpecType_ROLESPEC_CURRENT_USER:
		return x.roleNamed(x.tx.Author)
	case pg.RoleSpecType_ROLESPEC_SESSION_USER:
		return x.roleNamed(x.session.startup.User)
	case pg.RoleSpecType_ROLESPEC_PUBLIC:
		return x.roleNamed("public")
	}
	return x.roleNamed(spec.Rolename)
}

func (x *execution) createRole(stmt *pg.CreateRoleStmt) error {
	switch err := x.tx.RequireAdmin("to create a role"); {
	case err != nil:
		return err
	case strings.HasPrefix(stmt.Role, "pg_"):
		return pgerr.New(pgerr.ReservedName, "role name %q is reserved", stmt.Role)
	case x.tx.Definitions().RoleNamed(stmt.Role) != nil:
		return pgerr.New(pgerr.DuplicateObject, "role %q already exists", stmt.Role)
	}
	role := &catalog.Role{ID: x.tx.Lake.Catalog.NewID(), Name: stmt.Role, Login: stmt.StmtType == pg.RoleStmtType_ROLESTMT_USER}
	for _, node := range stmt.Options {
		if err := setRoleOption(role, node.GetDefElem()); err != nil {
			return err
		}
	}
	return x.tx.PutRole(x.ctx, role)
}

func setRoleOption(role *catalog.Role, option *pg.DefElem) (err error) {
	switch text := option.Arg.GetString_().GetSval(); option.Defname {
	case "canlogin":
		role.Login = option.Arg.GetBoolean().GetBoolval()
	case "password":
		if role.Verifier = text; text != "" && !password.IsVerifier(text) {
			role.Verifier, err = password.NewVerifier(text)
		}
	default:
		err = pgerr.Unsupported("the role option %q", option.Defname)
	}
	return err
}

func grantOrRevoke(isGrant bool) string {
	if isGrant {
		return "GRANT"
	}
	return "REVOKE"
}

func (x *execution) grantRole(stmt *pg.GrantRoleStmt) error {
	if err := x.tx.RequireAdmin("to change the members of a role"); err != nil {
		return err
	}
	if stmt.Opt != nil || stmt.Grantor != nil {
		return pgerr.Unsupported("WITH OPTION or GRANTED BY")
	}
	for _, granted := range stmt.GrantedRoles {
		group, err := x.roleNamed(granted.GetAccessPriv().PrivName)
		if err != nil {
			return err
		}
		for _, grantee := range stmt.GranteeRoles {
			member, err := x.roleOf(grantee.GetRoleSpec())
			if err != nil {
				return err
			}
			if err := x.setMember(group, member, stmt.IsGrant); err != nil {
				return err
			}
		}
	}
	return x.keepAnAdmin()
}

func (x *execution) setMember(group, member *catalog.Role, isMember bool) error {
	grants := []catalog.Grant{{Object: group.ID, Role: member.ID, Privilege: catalog.Member}}
	if !isMember {
		return x.tx.SetGrants(x.ctx, grants, nil)
	}
	if x.tx.Definitions().IsMember(group.ID, member.ID) {
		return pgerr.New(pgerr.InvalidGrantOperation, "role %q is a member of role %q", group.Name, member.Name)
	}
	return x.tx.SetGrants(x.ctx, nil, grants)
}

// keepAnAdmin fails if nobody could ever manage the lake again.
func (x *execution) keepAnAdmin() error {
	defs := x.tx.Definitions()
	for _, role := range defs.Roles {
		if role.Login && role.Verifier != "" && defs.IsAdmin(role.ID) {
			return nil
		}
	}
	return pgerr.New(pgerr.ObjectInUse, "this would leave no member of %s that can log in", catalog.AdminRole)
}
