package sql

import (
	"context"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// isTemporary reports whether a new relation is to be temporary.
func isTemporary(name *pg.RangeVar) (bool, error) {
	switch {
	case name.Schemaname == catalog.TemporarySchema:
		return true, nil
	case name.Relpersistence == "t" && name.Schemaname != "":
		return false, pgerr.New(pgerr.InvalidTableDefinition, "cannot create temporary relation in non-temporary schema")
	}
	return name.Relpersistence == "t", nil
}

// noteUnlogged tells whoever asks for an unlogged relation that it gets a safer one.
func (x *execution) noteUnlogged(name *pg.RangeVar) {
	if name.Relpersistence == "u" {
		x.tx.Notify(pgerr.Notice("%s will be logged, as every relation is, and so survives a crash", name.Relname))
	}
}

// usesTemporary reports whether a view reads a temporary relation.
func (x *execution) usesTemporary(view *catalog.View) bool {
	return slices.ContainsFunc(view.Uses, func(u catalog.Use) bool {
		r := x.relation(u.Object)
		return r != nil && r.Temporary
	})
}

// readLifetime reads TEMPORARY and ON COMMIT.
func (t *newTable) readLifetime(name *pg.RangeVar, onCommit pg.OnCommitAction) (err error) {
	switch t.temporary, err = isTemporary(name); {
	case err != nil:
		return err
	case t.temporary && t.isLake:
		return pgerr.Unsupported("a temporary lake table")
	case !t.temporary && onCommit > pg.OnCommitAction_ONCOMMIT_NOOP:
		return pgerr.New(pgerr.InvalidTableDefinition, "ON COMMIT can only be used on temporary tables")
	case onCommit == pg.OnCommitAction_ONCOMMIT_DELETE_ROWS:
		t.onCommit = catalog.DeleteRows
	case onCommit == pg.OnCommitAction_ONCOMMIT_DROP:
		t.onCommit = catalog.DropTable
	}
	return nil
}

// vacancy fails unless a new table's name is free.
func (x *execution) vacancy(t newTable) error {
	if t.temporary {
		return x.tx.TemporaryVacancy(t.Name.Name)
	}
	_, err := x.tx.Vacancy(x.ctx, t.Name)
	return err
}

// dropTemporary drops the session's temporary relations, as part of its
// transaction. Closing the session needs no such step: they go with its connection.
func (s *Session) dropTemporary(ctx context.Context) error { return s.tx.DropTemporary(ctx) }
