package lake

import (
	"context"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Grantable is something on which privileges are granted.
type Grantable struct {
	id   catalog.ID
	what string
	all  []catalog.Privilege
}

// OnObject returns a table or relation as a Grantable.
func OnObject(o catalog.Object) Grantable {
	if o.Relation != nil && o.Relation.Sequence != nil {
		return Grantable{o.ID(), o.String(), []catalog.Privilege{catalog.Usage, catalog.Select, catalog.Update}}
	}
	return Grantable{o.ID(), o.String(), []catalog.Privilege{catalog.Select, catalog.Insert, catalog.Update, catalog.Delete, catalog.Truncate}}
}

// OnSchema returns a schema as a Grantable.
func OnSchema(s *catalog.Schema) Grantable {
	return Grantable{s.ID, "schema " + s.Name, []catalog.Privilege{catalog.Usage, catalog.Create}}
}

// OnFolder returns a drop folder as a Grantable.
func OnFolder(f *catalog.Folder) Grantable {
	return Grantable{f.ID, "folder " + f.Name, []catalog.Privilege{catalog.Select}}
}

// RoleNamed returns the role with a name.
func (tx *Tx) RoleNamed(name string) (*catalog.Role, error) {
	if role := tx.Definitions().RoleNamed(name); role != nil {
		return role, nil
	}
	return nil, pgerr.New(pgerr.UndefinedObject, "role %q does not exist", name)
}

// Grantee returns the id of a role, or of every role for the name public.
func (tx *Tx) Grantee(name string) (catalog.ID, error) {
	if name == "public" {
		return catalog.Public, nil
	}
	role, err := tx.RoleNamed(name)
	if err != nil {
		return 0, err
	}
	return role.ID, nil
}

// Grant gives roles privileges, or with give false takes them back. No privileges
// means all. The writer lock must be held.
func (tx *Tx) Grant(ctx context.Context, give bool, privileges []string, targets []Grantable, roles []catalog.ID) error {
	var grants []catalog.Grant
	for _, target := range targets {
		if err := tx.require(catalog.Owner, target.id, target.what); err != nil {
			return err
		}
		chosen := target.all
		if privileges != nil {
			chosen = nil
		}
		for _, name := range privileges {
			privilege := catalog.Privilege(strings.ToUpper(strings.TrimSpace(name)))
			if chosen = append(chosen, privilege); !slices.Contains(target.all, privilege) {
				return pgerr.New(pgerr.InvalidGrantOperation, "invalid privilege type %s for %s", privilege, target.what).
					WithHint("It takes %s.", duck.Join(target.all, func(p catalog.Privilege) string { return string(p) }))
			}
		}
		for _, privilege := range chosen {
			for _, role := range roles {
				grants = append(grants, catalog.Grant{Object: target.id, Role: role, Privilege: privilege})
			}
		}
	}
	if give {
		return tx.SetGrants(ctx, nil, grants)
	}
	return tx.SetGrants(ctx, grants, nil)
}

// SetOwner hands something to another role, which the present owner must be able
// to act as: a view reads with its owner's rights. The writer lock must be held.
func (tx *Tx) SetOwner(ctx context.Context, target Grantable, owner *catalog.Role) error {
	if err := tx.require(catalog.Owner, target.id, target.what); err != nil {
		return err
	}
	defs := tx.Definitions()
	if !defs.IsAdmin(tx.Role) && !defs.IsMember(tx.Role, owner.ID) {
		return pgerr.New(pgerr.InsufficientPrivilege, "must be member of role %q", owner.Name)
	}
	owning := func(role catalog.ID) []catalog.Grant {
		return []catalog.Grant{{Object: target.id, Role: role, Privilege: catalog.Owner}}
	}
	return tx.SetGrants(ctx, owning(defs.Owner(target.id)), owning(owner.ID))
}
