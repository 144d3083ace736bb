package retention

import (
	"context"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// This file has what an erasure does about the foreign keys of heap tables.

// referrersFirst returns the heap tables, each after those that refer to it, whose rows
// would otherwise block the delete of its own.
func referrersFirst(defs *catalog.Definitions) (tables []catalog.Object) {
	seen := map[catalog.ID]bool{}
	var visit func(r *catalog.Relation)
	visit = func(r *catalog.Relation) {
		if r.Heap == nil || r.Temporary || seen[r.ID] {
			return
		}
		seen[r.ID] = true
		for _, key := range defs.Referrers(r.ID) {
			visit(key.Table)
		}
		tables = append(tables, catalog.Object{Relation: r})
	}
	for _, r := range defs.Relations {
		visit(r)
	}
	return tables
}

func (e *erasure) isReferredTo(t *target) bool {
	return t.hold == "" && len(e.tx.Definitions().Referrers(t.ID())) > 0
}

// holdHeaps keeps other writers out of the heap tables among the targets, and of those that refer to them.
func (e *erasure) holdHeaps(ctx context.Context, targets []*target) error {
	for _, t := range targets {
		if t.Table != nil || t.hold != "" {
			continue
		}
		if err := e.tx.HoldReferrers(ctx, t.ID(), catalog.Removal{Deletes: true}); err != nil {
			return err
		}
		if err := e.tx.LockHeap(ctx, t.Relation, catalog.Exclusive, true); err != nil {
			return err
		}
	}
	return nil
}

// removeReferred deletes a heap table's rows, or if a foreign key forbids that, leaves them all.
func (e *erasure) removeReferred(ctx context.Context, t *target) error {
	before, err := e.tx.Savepoint(ctx)
	if err != nil {
		return err
	}
	err = e.search(ctx, t, true)
	// An action may also break another constraint, as SET NULL can.
	if err == nil || !strings.HasPrefix(string(pgerr.From(err).Code), "23") {
		return err
	}
	t.matched, t.rows, t.blocked = true, 0, true
	t.hold = "a foreign key that blocks the delete (" + pgerr.From(err).Message + ")" // whose detail has the key
	return e.tx.RollbackTo(ctx, before)
}

func (t *target) obstacle() string {
	if t.blocked {
		return t.hold
	}
	return ""
}

// rehearseHeaps is the dry run of heap tables with foreign keys: what those do is found out
// by deleting the rows, and going back.
func (e *erasure) rehearseHeaps(ctx context.Context, targets []*target) error {
	before, err := e.tx.Savepoint(ctx)
	if err != nil {
		return err
	}
	if err := e.holdHeaps(ctx, targets); err != nil {
		return err
	}
	for _, t := range targets {
		if t.Table != nil {
			continue
		}
		if err := e.searchOne(ctx, t, true); err != nil {
			return err
		}
	}
	return e.tx.RollbackTo(ctx, before)
}
