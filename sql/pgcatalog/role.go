package pgcatalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
)

// hiddenPassword is shown for every role, whether or not it has a password.
const hiddenPassword = "********"

func (c *Catalog) pgRoles() (rows []row) {
	for _, r := range c.Definitions.Roles {
		admin := c.Definitions.IsAdmin(r.ID)
		rows = append(rows, row{
			"oid": oidOf(r.ID), "rolname": r.Name, "rolsuper": admin, "rolinherit": true, "rolcreaterole": admin, "rolcreatedb": false,
			"rolcanlogin": r.Login, "rolreplication": false, "rolconnlimit": *cmp.Or(r.ConnectionLimit, new(int64(-1))), "rolpassword": hiddenPassword,
			"rolbypassrls": false, "rolconfig": c.config(r),
		})
	}
	return rows
}

// config returns a role's settings as name=value, or nil.
func (c *Catalog) config(r *catalog.Role) (items []string) {
	for name, value := range c.Definitions.RoleSettings(r.ID) {
		items = append(items, name+"="+value)
	}
	slices.Sort(items)
	return items
}

func (c *Catalog) pgRoleSettings() (rows []row) {
	for _, r := range c.Definitions.Roles {
		if config := c.config(r); config != nil {
			rows = append(rows, row{"setrole": oidOf(r.ID), "setconfig": config})
		}
	}
	return rows
}

func (c *Catalog) pgUser() (rows []row) {
	for _, r := range c.Definitions.Roles {
		if r.Login {
			rows = append(rows, row{
				"usename": r.Name, "usesysid": oidOf(r.ID), "usecreatedb": false, "usesuper": c.Definitions.IsAdmin(r.ID),
				"userepl": false, "usebypassrls": false, "passwd": hiddenPassword, "useconfig": c.config(r),
			})
		}
	}
	return rows
}

func (c *Catalog) members(group *catalog.Role) []oid {
	members := []oid{}
	for _, g := range c.Definitions.Grants(group.ID) {
		if g.Privilege == catalog.Member {
			members = append(members, oidOf(g.Role))
		}
	}
	return members
}

func (c *Catalog) pgGroup() (rows []row) {
	for _, r := range c.Definitions.Roles {
		if !r.Login {
			rows = append(rows, row{"groname": r.Name, "grosysid": oidOf(r.ID), "grolist": c.members(r)})
		}
	}
	return rows
}

func (c *Catalog) pgAuthMembers() (rows []row) {
	for _, r := range c.Definitions.Roles {
		for _, member := range c.members(r) {
			rows = append(rows, row{"roleid": oidOf(r.ID), "member": member, "grantor": oidOf(c.owner(0).ID)})
		}
	}
	return rows
}

func (c *Catalog) pgShdescription() (rows []row) {
	for _, r := range c.Definitions.Roles {
		if text := c.Definitions.Comments[r.ID]; text != "" {
			rows = append(rows, row{"objoid": oidOf(r.ID), "classoid": roleCatalog, "description": text})
		}
	}
	return rows
}

// aclLetters are the privileges as an aclitem writes them, in its order.
const aclLetters = "arwdDUC"

var aclPrivileges = [...]catalog.Privilege{
	catalog.Insert, catalog.Select, catalog.Update, catalog.Delete, catalog.Truncate, catalog.Usage, catalog.Create,
}

var tablePrivileges = aclPrivileges[:5]

// acl returns the grants on an object, whose owner has the privileges in all. As
// in PostgreSQL, it is nil while only the owner has any.
func (c *Catalog) acl(id catalog.ID, all string) []string {
	grants, owner := c.Definitions.Grants(id), c.owner(id)
	items := []string{catalog.QuoteName(owner.Name) + "=" + all + "/" + catalog.QuoteName(owner.Name)}
	seen := []catalog.ID{owner.ID}
	for _, g := range grants {
		if slices.Contains(seen, g.Role) {
			continue
		}
		seen = append(seen, g.Role)
		var name, letters strings.Builder
		if role := c.Definitions.Role(g.Role); role != nil {
			name.WriteString(catalog.QuoteName(role.Name))
		}
		for i, privilege := range aclPrivileges {
			if slices.Contains(grants, catalog.Grant{Object: id, Role: g.Role, Privilege: privilege}) {
				letters.WriteByte(aclLetters[i])
			}
		}
		items = append(items, name.String()+"="+letters.String()+"/"+catalog.QuoteName(owner.Name))
	}
	if len(items) == 1 {
		return nil
	}
	return items
}

// may reports whether a role has a privilege on a relation. Anyone may read a
// system relation, and no one may do more.
func (c *Catalog) may(role catalog.ID, privilege catalog.Privilege, k *class) bool {
	switch {
	case k.id == 0:
		return privilege == catalog.Select
	case k.table != nil:
		return c.Definitions.Allows(role, privilege, k.table.ID)
	}
	return c.Definitions.Allows(role, privilege, k.id)
}

func (c *Catalog) mayUse(role catalog.ID, s *schema) bool {
	return s.id == 0 || c.Definitions.Allows(role, catalog.Usage, s.id)
}
