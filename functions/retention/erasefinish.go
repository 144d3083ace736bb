package retention

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// finish expires history, records each table's erasure, and sweeps.
func (e *erasure) finish(ctx context.Context, targets []*target, plan *catalog.Expiry, deferred map[catalog.ID]catalog.ErasureID, done []Erased) error {
	tables := unheldLake(changed(targets))
	if err := e.expire(ctx, targets, plan, done); err != nil {
		return err
	}
	for _, t := range tables {
		if err := e.tx.Erase(ctx, t); err != nil {
			return err
		}
	}
	if err := e.record(ctx, targets, deferred, done); err != nil {
		return err
	}
	if len(tables) > 0 {
		sweep := e.Scope
		sweep.Table = nil
		sweep.among = func(t *catalog.Table) bool {
			return slices.ContainsFunc(tables, func(erased *catalog.Table) bool { return erased.ID == t.ID })
		}
		if _, err := SweepQueue(ctx, e.tx, sweep, nil); err != nil {
			return err
		}
	}
	e.tx.AfterCommit(func(ctx context.Context) error { return reportOpen(ctx, e.tx, done) })
	return nil
}

// expire applies the plan, and records one operation for all the tables, heap ones too.
func (e *erasure) expire(ctx context.Context, targets []*target, plan *catalog.Expiry, done []Erased) error {
	op, err := e.tx.ApplyExpiry(ctx, e.Kind, plan, nil)
	switch {
	case err != nil:
	case op == 0:
		op, err = e.tx.RecordOperation(ctx, catalog.Operation{Kind: e.Kind})
	default:
		e.tx.Notify(e.describe(Expired{plan, op}))
	}
	if err != nil {
		return err
	}
	details := make([]catalog.Detail, len(targets))
	for i, t := range targets {
		details[i] = e.detail(t.table)
		details[i].RowsRemoved = done[i].Rows
	}
	return explain(ctx, e.tx, op, details)
}

func (e *erasure) record(ctx context.Context, targets []*target, deferred map[catalog.ID]catalog.ErasureID, done []Erased) (err error) {
	reference := e.Reference
	if reference == "" && slices.ContainsFunc(targets, func(t *target) bool { return t.hold != "" }) {
		// Without one, a later call for somebody else would be taken for the repeat.
		first, err := e.tx.NextErasure(ctx)
		if err != nil {
			return err
		}
		reference = fmt.Sprint("erasure-", first)
		once := "the hold is lifted"
		if slices.ContainsFunc(targets, func(t *target) bool { return t.blocked }) {
			once = "nothing is in the way"
		}
		e.tx.Notify(pgerr.Notice("when %s, repeat the call with reference => '%s'", once, reference))
	}
	for i, t := range targets {
		done[i].ID, err = e.tx.RecordErasure(ctx, catalog.Erasure{
			ID: deferred[t.ID()], Object: t.Object, Reference: reference, Column: e.column, Rows: done[i].Rows,
			Deferred: t.hold != "", Idle: !t.matched, Obstacle: t.obstacle(),
		})
		if err != nil {
			return err
		}
	}
	return nil
}
