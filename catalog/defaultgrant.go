package catalog

import (
	"context"

	"github.com/dredge/dredge/catalog/internal/pga"
)

// ObjectKind is a kind of object, as defaclobjtype in pg_default_acl.
type ObjectKind string

// The kinds that can have default grants. Views count as tables.
const (
	Tables    ObjectKind = "r"
	Sequences ObjectKind = "S"
	Schemas   ObjectKind = "n"
)

// DefaultGrant is a privilege that a role gets on the objects which an owner makes.
type DefaultGrant struct {
	// Schema is zero for any.
	Owner, Schema ID
	Kind          ObjectKind
	Role          ID
	Privilege     Privilege
}

func (d *Definitions) readDefaultGrant(r pga.DefaultGrant) error {
	d.DefaultGrants = append(d.DefaultGrants, DefaultGrant{ID(r.Owner), ID(r.Schema), ObjectKind(r.Kind), ID(r.Role), Privilege(r.Privilege)})
	return nil
}

// FirstGrants returns the grants that a new object has by default.
func (d *Definitions) FirstGrants(object ID, kind ObjectKind, owner, schema ID) (grants []Grant) {
	for _, g := range d.DefaultGrants {
		if g.Kind == kind && g.Owner == owner && (g.Schema == 0 || g.Schema == schema) {
			grants = append(grants, Grant{object, g.Role, g.Privilege})
		}
	}
	return grants
}

// SetDefaultGrants replaces all the default grants.
func (tx *Tx) SetDefaultGrants(ctx context.Context, grants []DefaultGrant) error {
	if err := tx.exec(ctx, "DELETE FROM pga_default_grant"); err != nil {
		return err
	}
	rows := make([]pga.DefaultGrant, len(grants))
	for i, g := range grants {
		rows[i] = pga.DefaultGrant{Owner: int64(g.Owner), Schema: int64(g.Schema), Kind: string(g.Kind), Role: int64(g.Role), Privilege: string(g.Privilege)}
	}
	return declare(ctx, tx, rows...)
}
