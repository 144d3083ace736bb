package sql

import (
	"cmp"
	"context"
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// deferrals is what a transaction knows of its deferrable foreign keys.
type deferrals struct {
	// deferred has what SET CONSTRAINTS has said of each, and under zero of all. It is never changed in place.
	deferred map[catalog.ID]bool
	// owed is those whose whole tables are yet to be checked. The locks that make that safe are held until the end.
	owed []catalog.Reference
}

func (d *deferrals) defers(key catalog.Reference) bool {
	deferred := key.Deferred
	for _, id := range []catalog.ID{0, key.ID} {
		if said, ok := d.deferred[id]; ok {
			deferred = said && key.Deferrable
		}
	}
	return deferred
}

// put leaves the check of a foreign key until later, if it may, and reports whether it has.
func (d *deferrals) put(key catalog.Reference) bool {
	deferred := d.defers(key)
	if deferred && !slices.ContainsFunc(d.owed, func(owed catalog.Reference) bool { return owed.ID == key.ID }) {
		d.owed = append(slices.Clip(d.owed), key)
	}
	return deferred
}

// checkDeferred makes the checks that are owed for some foreign keys, unless those have been dropped.
func (s *Session) checkDeferred(ctx context.Context, due func(catalog.Reference) bool) error {
	var left []catalog.Reference
	for _, owed := range s.block.deferrals.owed {
		if !due(owed) {
			left = append(left, owed)
			continue
		}
		for _, key := range s.tx.Definitions().Referrers(owed.References) {
			if key.ID != owed.ID {
				continue
			}
			if err := s.newExecution(ctx, &statement{}, nil).keeper().Check(ctx, key); err != nil {
				return err
			}
		}
	}
	s.block.deferrals.owed = left
	return nil
}

func (x *execution) setConstraints(stmt *pg.ConstraintsSetStmt) error {
	d, said := &x.session.block.deferrals, map[catalog.ID]bool{}
	if stmt.Constraints == nil {
		said[0] = stmt.Deferred
	} else {
		maps.Copy(said, d.deferred)
	}
	for _, node := range stmt.Constraints {
		named, err := x.constraintsNamed(tableName(node.GetRangeVar()))
		if err != nil {
			return err
		}
		for _, c := range named {
			if stmt.Deferred && !c.Deferrable {
				return pgerr.New(pgerr.WrongObjectType, "constraint %q is not deferrable", c.Name)
			}
			said[c.ID] = stmt.Deferred
		}
	}
	d.deferred = said
	return x.session.checkDeferred(x.ctx, func(key catalog.Reference) bool { return !d.defers(key) })
}

// constraintsNamed returns those with a name, in the first schema that has any.
func (x *execution) constraintsNamed(name lake.Name) (named []catalog.Constraint, err error) {
	defs, err := x.tx.Look(x.ctx)
	if err != nil {
		return nil, err
	}
	schemas := append([]string{catalog.TemporarySchema}, x.tx.SearchPath...)
	if name.Schema != "" {
		schemas = []string{name.Schema}
	}
	for _, in := range schemas {
		for _, o := range defs.Contents(cmp.Or(defs.SchemaNamed(in), &catalog.Schema{}).ID) {
			named = append(named, slices.DeleteFunc(slices.Clone(constraintsOf(o)), func(c catalog.Constraint) bool { return c.Name != name.Name })...)
		}
		if len(named) > 0 {
			return named, nil
		}
	}
	return nil, pgerr.New(pgerr.UndefinedObject, "constraint %q does not exist", name.Name)
}
