package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// Role is a user or a group of users.
type Role struct {
	ID    ID
	Name  string
	Login bool
	// Verifier is the SCRAM verifier of its password, or empty.
	Verifier string
	// ConnectionLimit is the most sessions that it may have, or nil for any number.
	ConnectionLimit *int64
}

// AdminRole is the role whose members may do anything.
const AdminRole = "metastore_admin"

// Public stands for every role in a grant.
const Public ID = 0

// Database is the object of the grants on the database, which is the lake under any name.
const Database ID = -2

// Privilege is what a grant allows.
type Privilege string

// The privileges. Membership is a grant on a role, and ownership, which allows
// everything, a grant on the object.
const (
	Member    Privilege = "MEMBER"
	Owner     Privilege = "OWNER"
	Select    Privilege = "SELECT"
	Insert    Privilege = "INSERT"
	Update    Privilege = "UPDATE"
	Delete    Privilege = "DELETE"
	Truncate  Privilege = "TRUNCATE"
	Usage     Privilege = "USAGE"
	Create    Privilege = "CREATE"
	Connect   Privilege = "CONNECT"
	Temporary Privilege = "TEMPORARY"
)

// Grant gives a role a privilege on an object.
type Grant struct {
	Object    ID
	Role      ID
	Privilege Privilege
}

func (d *Definitions) readRole(r pga.Role) error {
	d.Roles = append(d.Roles, &Role{ID(r.ID), r.Name, r.Login, r.Verifier, r.ConnectionLimit})
	return nil
}

func (d *Definitions) readGrant(r pga.Grant) error {
	g := Grant{ID(r.Object), ID(r.Role), Privilege(r.Privilege)}
	d.grants[g.Object] = append(d.grants[g.Object], g)
	return nil
}

// Role returns the role with an id, or nil.
func (d *Definitions) Role(id ID) *Role {
	return find(d.Roles, func(r *Role) bool { return r.ID == id })
}

// RoleNamed returns the role with a name, or nil.
func (d *Definitions) RoleNamed(name string) *Role {
	return find(d.Roles, func(r *Role) bool { return r.Name == name })
}

// Grants returns the grants on an object.
func (d *Definitions) Grants(object ID) []Grant { return d.grants[object] }

// Owner returns the role that owns an object, or zero.
func (d *Definitions) Owner(object ID) ID {
	if table := d.relations[object].Parent(); table != 0 {
		object = table
	}
	for _, g := range d.grants[object] {
		if g.Privilege == Owner {
			return g.Role
		}
	}
	return 0
}

// IsMember reports whether a role is a group, or is in it at any depth.
func (d *Definitions) IsMember(role, group ID) bool {
	return role == group || group == Public || slices.ContainsFunc(d.grants[group], func(g Grant) bool {
		return g.Privilege == Member && d.IsMember(role, g.Role)
	})
}

// IsAdmin reports whether a role is a member of AdminRole.
func (d *Definitions) IsAdmin(role ID) bool {
	admin := d.RoleNamed(AdminRole)
	return admin != nil && d.IsMember(role, admin.ID)
}

// Allows reports whether a role has a privilege on an object.
func (d *Definitions) Allows(role ID, privilege Privilege, object ID) bool {
	if table := d.relations[object].Parent(); table != 0 && d.Allows(role, Owner, table) {
		return true
	}
	return d.IsAdmin(role) || slices.ContainsFunc(d.grants[object], func(g Grant) bool {
		return (g.Privilege == privilege || g.Privilege == Owner) && d.IsMember(role, g.Role)
	})
}

// PutRole records a new or changed role.
func (tx *Tx) PutRole(ctx context.Context, r *Role) error {
	if err := tx.exec(ctx, "DELETE FROM pga_role WHERE role_id = %d", r.ID); err != nil {
		return err
	}
	return declare(ctx, tx, pga.Role{ID: int64(r.ID), Name: r.Name, Login: r.Login, Verifier: r.Verifier, ConnectionLimit: r.ConnectionLimit})
}

func (d *Definitions) readRoleSetting(r pga.RoleSetting) error {
	d.roleSettings = append(d.roleSettings, r)
	return nil
}

// RoleSettings returns, in a new map, the settings with which a role's sessions begin.
func (d *Definitions) RoleSettings(role ID) map[string]string {
	settings := map[string]string{}
	for _, s := range d.roleSettings {
		if ID(s.Role) == role {
			settings[s.Name] = s.Value
		}
	}
	return settings
}

// SetRoleSettings replaces all of a role's settings.
func (tx *Tx) SetRoleSettings(ctx context.Context, role ID, settings map[string]string) error {
	if err := tx.exec(ctx, "DELETE FROM pga_role_setting WHERE role_id = %d", role); err != nil {
		return err
	}
	var rows []pga.RoleSetting
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		rows = append(rows, pga.RoleSetting{Role: int64(role), Name: name, Value: settings[name]})
	}
	return declare(ctx, tx, rows...)
}

// RemoveRole removes a role, and every grant on it or to it.
func (tx *Tx) RemoveRole(ctx context.Context, r *Role) error {
	return tx.define(ctx, `%[1]s
		DELETE FROM pga_grant WHERE role_id = %[2]d;
		DELETE FROM pga_role_setting WHERE role_id = %[2]d;
		DELETE FROM pga_role WHERE role_id = %[2]d`, forget(fmt.Sprint(r.ID)), r.ID)
}

// SetGrants takes back some grants, and then gives others.
func (tx *Tx) SetGrants(ctx context.Context, revoke, grant []Grant) error {
	values := func(g Grant) string {
		return fmt.Sprintf("(%d, %d, %s)", g.Object, g.Role, duck.Quote(string(g.Privilege)))
	}
	if all := slices.Concat(revoke, grant); len(all) > 0 {
		err := tx.exec(ctx, "DELETE FROM pga_grant USING (VALUES %s) g(o, r, p) WHERE object_id = o AND role_id = r AND privilege = p", duck.Join(all, values))
		if err != nil {
			return err
		}
	}
	var rows []pga.Grant
	given := map[Grant]bool{}
	for _, g := range grant {
		if !given[g] {
			given[g], rows = true, append(rows, pga.Grant{Object: int64(g.Object), Role: int64(g.Role), Privilege: string(g.Privilege)})
		}
	}
	return declare(ctx, tx, rows...)
}

// HasGrants reports whether a role owns, or has a privilege on, anything that
// has not been dropped.
func (d *Definitions) HasGrants(role ID) bool {
	for object, grants := range d.grants {
		live := object == Database || d.Object(object).ID() != 0 || d.Schema(object) != nil || slices.ContainsFunc(d.Folders, func(f *Folder) bool { return f.ID == object })
		if live && slices.ContainsFunc(grants, func(g Grant) bool { return g.Role == role }) {
			return true
		}
	}
	return slices.ContainsFunc(d.DefaultGrants, func(g DefaultGrant) bool { return g.Owner == role || g.Role == role })
}
