package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/pgerr"
)

// writerLock guards the catalog's rows, and Catalog's fields that say so. DuckDB's
// own check would let an UPDATE and a DELETE of one row both commit. Its holder's
// view is always the newest state.
var writerLock = locks.Claim{Key: locks.Key{Kind: locks.Writer}, Exclusive: true}

// Locked reports whether the transaction holds the writer lock.
func (tx *Tx) Locked() bool { return tx.write != nil }

// LockState reports whether the transaction waits for the writer lock, and
// whether it holds it. Any goroutine may ask.
func (tx *Tx) LockState() (waiting, holding bool) { return tx.owner.State(writerLock.Key) }

// HoldsLake reports whether writers of the lake may be waiting for the transaction.
func (tx *Tx) HoldsLake() bool {
	return slices.ContainsFunc(tx.held.Claims(), func(c locks.Claim) bool { return c.Kind == locks.Writer || c.Kind == locks.Rewrite })
}

// Lock takes the writer lock, which is held until the transaction ends. The view
// moves on to the newest state, and the pending changes are applied to it.
func (tx *Tx) Lock(ctx context.Context) error { return tx.lock(ctx, tx.mode == repeatable) }

func (tx *Tx) lock(ctx context.Context, sameDefinitions bool) (err error) {
	if tx.Locked() {
		return nil
	}
	if err := tx.lockChanged(ctx); err != nil {
		return err
	}
	before := tx.held.Len()
	if err := tx.awaitWriter(ctx); err != nil {
		return err
	}
	defer func() {
		if err != nil && !tx.Locked() {
			tx.held.Truncate(before)
		}
	}()
	newest, err := tx.catalog.resolve(ctx)
	switch {
	case err != nil:
		return err
	case sameDefinitions && tx.fixed.definitions != newest.definitions:
		return stale("Table definitions, roles or options")
	case tx.view != nil && tx.view.commit != newest.commit:
		if err := tx.catchUp(ctx); err != nil {
			return err
		}
	}
	if _, err := tx.View(ctx); err != nil {
		return err
	}
	if err := tx.admit(ctx, tx.newJudge(), tx.pending, nil); err != nil {
		return err
	}
	pending := tx.pending
	tx.work = work{write: newWrite(tx.view), copied: tx.copied}
	tx.write.heldBefore = before
	return tx.apply(ctx, pending...)
}

// UnlockUnused gives up the writer lock if nothing has been written under it. No
// savepoint may have been made since it was taken.
func (tx *Tx) UnlockUnused() {
	if tx.Locked() && !tx.write.dirty {
		tx.held.Truncate(tx.write.heldBefore)
		tx.write = nil
	}
}

func (tx *Tx) awaitWriter(ctx context.Context) error {
	return tx.await(ctx, "the lake's writer lock", writerLock)
}

// await takes some locks, and holds no file back while it waits.
func (tx *Tx) await(ctx context.Context, what string, claims ...locks.Claim) error {
	if tx.held.Try(claims...) {
		return nil
	}
	tx.Unpin()
	err := tx.held.Acquire(ctx, tx.LockTimeout, claims...)
	if errors.Is(err, locks.ErrTimeout) {
		return pgerr.From(err).WithDetail("Another transaction holds %s.", what)
	}
	return err
}

func rewriteClaims(tables []*Table) []locks.Claim {
	claims := make([]locks.Claim, len(tables))
	for i, t := range tables {
		claims[i] = locks.Claim{Key: locks.Key{Kind: locks.Rewrite, First: int64(t.ID)}, Exclusive: true}
	}
	return claims
}

// LockTables makes the transaction the one rewriter of some lake tables, until it
// ends. Appends go on. The view may then move, so names must be resolved again.
//
// The holder of the writer lock does not wait: the other rewriters could only roll
// back meanwhile, and it is left to their commits to find a conflict.
func (tx *Tx) LockTables(ctx context.Context, tables ...*Table) error {
	if tx.Locked() {
		tx.held.Seize(rewriteClaims(tables)...)
		return nil
	}
	what := "a table that is to be rewritten"
	if len(tables) == 1 {
		what = "table " + tables[0].String()
	}
	before := tx.held.Len()
	if err := tx.await(ctx, what, rewriteClaims(tables)...); err != nil || tx.held.Len() == before {
		return err
	}
	tx.Unpin()
	_, err := tx.View(ctx)
	return err
}

// TryLockTables is LockTables if that needs no wait. The view does not move.
func (tx *Tx) TryLockTables(tables ...*Table) bool { return tx.held.Try(rewriteClaims(tables)...) }

func appendClaim(t *Table, exclusive bool) locks.Claim {
	return locks.Claim{Key: locks.Key{Kind: locks.Append, First: int64(t.ID)}, Exclusive: exclusive}
}

// BarAppends keeps new files out of a table until the transaction ends, but for those
// of one that has the writer lock already. The view moves on.
func (tx *Tx) BarAppends(ctx context.Context, t *Table) error {
	if err := tx.await(ctx, "table "+t.String(), appendClaim(t, true)); err != nil {
		return err
	}
	tx.Unpin()
	_, err := tx.View(ctx)
	return err
}

// lockChanged lets the pending changes commit only after those who hold their tables.
func (tx *Tx) lockChanged(ctx context.Context) error {
	var claims []locks.Claim
	for _, c := range tx.pending {
		var claim locks.Claim
		switch {
		case len(c.ended)+len(c.thinned) > 0 || c.search != nil:
			claim = rewriteClaims([]*Table{c.table})[0]
		case c.table != nil:
			claim = appendClaim(c.table, false)
		default:
			continue
		}
		if !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return tx.await(ctx, "a table that this one has changed", claims...)
}
