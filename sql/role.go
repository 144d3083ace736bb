package sql

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/password"
	"github.com/dredge/dredge/pgerr"
)

func (x *execution) roleName(spec *pg.RoleSpec) string {
	switch spec.Roletype {
	case pg.RoleSpecType_ROLESPEC_CURRENT_ROLE, pg.RoleSpecType_ROLESPEC_CURRENT_USER:
		return x.tx.Author
	case pg.RoleSpecType_ROLESPEC_SESSION_USER:
		return x.session.startup.User
	case pg.RoleSpecType_ROLESPEC_PUBLIC:
		return "public"
	}
	return spec.Rolename
}

func (x *execution) roleOf(spec *pg.RoleSpec) (*catalog.Role, error) {
	return x.tx.RoleNamed(x.roleName(spec))
}

// checkRoleName fails unless an admin may give a role this name.
func (x *execution) checkRoleName(name string) error {
	switch err := x.tx.RequireAdmin("to create or rename a role"); {
	case err != nil:
		return err
	case strings.HasPrefix(name, "pg_"):
		return pgerr.New(pgerr.ReservedName, "role name %q is reserved", name)
	case x.tx.Definitions().RoleNamed(name) != nil:
		return pgerr.New(pgerr.DuplicateObject, "role %q already exists", name)
	}
	return nil
}

func (x *execution) createRole(stmt *pg.CreateRoleStmt) error {
	if err := x.checkRoleName(stmt.Role); err != nil {
		return err
	}
	role := catalog.Role{ID: x.tx.Lake.Catalog.NewID(), Name: stmt.Role, Login: stmt.StmtType == pg.RoleStmtType_ROLESTMT_USER}
	return x.putRole(role, stmt.Options)
}

func (x *execution) alterRole(stmt *pg.AlterRoleStmt) error {
	role, err := x.roleOf(stmt.Role)
	if err != nil {
		return err
	}
	if ownPassword := role.ID == x.tx.Role && len(stmt.Options) == 1 && stmt.Options[0].GetDefElem().Defname == "password"; ownPassword {
		changed := *role
		if err := x.setRoleOption(&changed, stmt.Options[0].GetDefElem()); err != nil {
			return err
		}
		return x.changeRole(role, func(ctx context.Context, now *catalog.Role) error {
			updated := *now
			updated.Verifier = changed.Verifier
			return cmp.Or(x.tx.PutRole(ctx, &updated), x.keepAnAdmin())
		})
	}
	if err := x.tx.RequireAdmin("to alter a role"); err != nil {
		return err
	}
	return x.changeRole(role, func(_ context.Context, now *catalog.Role) error {
		return cmp.Or(x.putRole(*now, stmt.Options), x.keepAnAdmin())
	})
}

func (x *execution) putRole(role catalog.Role, options []*pg.Node) error {
	for _, node := range options {
		if err := x.setRoleOption(&role, node.GetDefElem()); err != nil {
			return err
		}
	}
	return x.tx.PutRole(x.ctx, &role)
}

func (x *execution) setRoleOption(role *catalog.Role, option *pg.DefElem) (err error) {
	text, on := option.Arg.GetString_().GetSval(), option.Arg.GetBoolean().GetBoolval()
	switch name := option.Defname; {
	case name == "canlogin":
		role.Login = on
	case name == "password" && md5Password.MatchString(text):
		err = pgerr.Unsupported("an MD5 password").WithHint("Give the password itself, or a SCRAM-SHA-256 verifier.")
	case name == "password":
		if role.Verifier = text; text != "" && !password.IsVerifier(text) {
			role.Verifier, err = password.NewVerifier(text)
		}
	case name == "connectionlimit":
		limit := int64(option.Arg.GetInteger().GetIval())
		role.ConnectionLimit = &limit
		if limit == -1 {
			role.ConnectionLimit = nil
		} else if limit < 0 {
			err = pgerr.New(pgerr.InvalidParameterValue, "invalid connection limit: %d", limit)
		}
	case name == "addroleto":
		for _, node := range option.Arg.GetList().GetItems() {
			group, err := x.roleOf(node.GetRoleSpec())
			if err == nil {
				err = x.setMember(group, role, true)
			}
			if err != nil {
				return err
			}
		}
	case option.Arg.GetBoolean() != nil && on == (name == "inherit"): // as every role is anyway
	default:
		err = pgerr.Unsupported("the role option %q", name).WithHint("A member of %s may do anything.", catalog.AdminRole)
	}
	return err
}

var md5Password = regexp.MustCompile(`^md5[0-9a-f]{32}$`)

// removable returns a role that an admin may drop or rename.
func (x *execution) removable(name string) (*catalog.Role, error) {
	if err := x.tx.RequireAdmin("to drop or rename a role"); err != nil {
		return nil, err
	}
	role, err := x.tx.RoleNamed(name)
	if err == nil && (role.ID == x.tx.Role || role.ID == x.session.user || name == catalog.AdminRole || role.ID == catalog.Monitor) {
		err = pgerr.New(pgerr.ObjectInUse, "role %q is in use by this session or by Dredge itself", name)
	}
	return role, err
}

func (x *execution) renameRole(stmt *pg.RenameStmt) error {
	role, err := x.removable(stmt.Subname)
	if role != nil && role.ID == catalog.Monitor && stmt.Newname == catalog.MonitorRole {
		err = nil // it takes the name that a user's role had
	}
	if err = cmp.Or(err, x.checkRoleName(stmt.Newname)); err != nil {
		return err
	}
	renamed := *role
	renamed.Name = stmt.Newname
	return x.tx.PutRole(x.ctx, &renamed)
}

func (x *execution) dropRoles(stmt *pg.DropRoleStmt) error {
	for _, node := range stmt.Roles {
		role, err := x.removable(x.roleName(node.GetRoleSpec()))
		switch {
		case err != nil:
			err = x.skip(stmt.MissingOk, pgerr.UndefinedObject, err)
		case x.tx.Definitions().HasGrants(role.ID):
			err = pgerr.New(pgerr.DependentObjectsExist, "role %q cannot be dropped because some objects depend on it", role.Name).
				WithHint("Revoke its privileges, and give what it owns another owner.")
		default:
			err = x.tx.RemoveRole(x.ctx, role)
		}
		if err != nil {
			return err
		}
	}
	return x.keepAnAdmin()
}

// noRole is the setting role while the session acts as the role that logged in.
const noRole = "none"

func checkRole(_ context.Context, s *Session, name string) (string, error) {
	defs := s.tx.Definitions()
	switch role := defs.RoleNamed(name); {
	case name == noRole:
	case role == nil:
		return "", pgerr.New(pgerr.InvalidParameterValue, "role %q does not exist", name)
	case !defs.IsAdmin(s.user) && !defs.IsMember(s.user, role.ID):
		return "", pgerr.New(pgerr.InsufficientPrivilege, "permission denied to set role %q", name)
	}
	return name, nil
}

// applyRole makes the session act as the role that its setting names. The name
// is looked up once, so that a later role of the same name gives it nothing.
func (s *Session) applyRole() {
	switch name := s.settings.text("role"); {
	case name == noRole:
		s.tx.Role, s.tx.Author = s.user, s.startup.User
	case name != s.tx.Author:
		if _, err := checkRole(context.Background(), s, name); err == nil {
			s.tx.Role, s.tx.Author = s.tx.Definitions().RoleNamed(name).ID, name
		}
	}
}

func checkSessionAuthorization(_ context.Context, s *Session, name string) (string, error) {
	if name != s.startup.User {
		return "", errUnsupportedValue
	}
	return name, nil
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
		group, err := x.tx.RoleNamed(granted.GetAccessPriv().PrivName)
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
