package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dredge/dredge/duck"
)

// Succeed gives a new table, with the same columns as an old one, all that is attached
// to that: its grants and comments, the views that read it, and the erasures that it owes.
func (tx *Tx) Succeed(ctx context.Context, old, successor Object) error {
	ids := map[ID]ID{old.ID(): successor.ID()}
	for i, c := range old.Columns() {
		ids[c.ID] = successor.Columns()[i].ID
	}
	for _, r := range tx.Definitions().Dependents(old.ID()) {
		if r.View == nil {
			continue
		}
		changed := *r
		changed.View = r.View.following(ids)
		if err := tx.PutRelation(ctx, &changed); err != nil {
			return err
		}
	}
	for _, t := range tx.Definitions().Tables {
		if t.Materialized == nil {
			continue
		}
		m := *t.Materialized
		m.View = *m.following(ids)
		if slices.Contains(m.Sources, old.ID()) {
			m.Sources = append(slices.Clip(m.Sources), successor.ID())
		}
		if err := tx.putMaterialized(ctx, t.ID, m); err != nil {
			return err
		}
	}
	pairs := duck.Join(slices.Collect(maps.Keys(ids)), func(id ID) string { return fmt.Sprintf("(%d, %d)", id, ids[id]) })
	return tx.define(ctx, `
		DELETE FROM pga_grant WHERE object_id = %[2]d;
		INSERT INTO pga_grant (object_id, role_id, privilege) SELECT %[2]d, role_id, privilege FROM pga_grant WHERE object_id = %[1]d;
		INSERT INTO pga_comment (object_id, comment) SELECT successor, comment FROM pga_comment JOIN (VALUES %[3]s) p(old, successor) ON object_id = old;
		UPDATE pga_erasure SET table_id = %[2]d WHERE table_id = %[1]d AND deferred`, old.ID(), successor.ID(), pairs)
}

// following returns a view that uses other tables and columns in the place of some.
func (v View) following(ids map[ID]ID) *View {
	v.Uses = slices.Clone(v.Uses)
	for i, use := range v.Uses {
		use.Object, use.Columns = cmp.Or(ids[use.Object], use.Object), slices.Clone(use.Columns)
		for j, c := range use.Columns {
			use.Columns[j].ID = cmp.Or(ids[c.ID], c.ID)
		}
		v.Uses[i] = use
	}
	return &v
}
