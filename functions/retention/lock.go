package retention

import (
	"context"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// needs is what must be so before a plan is applied.
type needs struct {
	// tables is those whose current files it changes, which the transaction must hold.
	tables []*catalog.Table
	// write is nil if the files that it needs are written, and else writes them, in
	// the place of any that were written for an earlier plan.
	write func() error
}

// maxPlans is how often a call lets go of the writer lock before it keeps it.
const maxPlans = 5

// planLocked makes a plan under the writer lock, and returns with the lock held and
// the plan's needs met. To wait for a table or to write files it lets go of the
// lock, if that was not held before, and plans again afterwards.
func planLocked(ctx context.Context, tx *lake.Tx, plan func() (needs, error)) error {
	// The transaction's own files have other ids while the lock is held.
	mayUnlock, ownFiles := !tx.Locked(), slices.ContainsFunc(tx.Definitions().Tables, tx.Pending)
	unwritten, err := tx.Savepoint(ctx)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		if err := tx.Lock(ctx); err != nil {
			return err
		}
		n, notices, err := quietly(tx, plan)
		if err != nil {
			return err
		}
		free := tx.TryLockTables(n.tables...)
		if !mayUnlock || free && (n.write == nil || ownFiles) {
			for _, notice := range notices {
				tx.Notify(notice)
			}
			if err := tx.LockTables(ctx, n.tables...); err != nil || n.write == nil {
				return err
			}
			return n.write()
		}
		if err := tx.RollbackTo(ctx, unwritten); err != nil {
			return err
		}
		if err := tx.LockTables(ctx, n.tables...); err != nil {
			return err
		}
		if unwritten, err = tx.Savepoint(ctx); err != nil {
			return err
		}
		mayUnlock = attempt < maxPlans
		if free && mayUnlock {
			if err := n.write(); err != nil {
				return err
			}
		}
	}
}

// quietly keeps back the notices of a plan that may not be the last.
func quietly(tx *lake.Tx, plan func() (needs, error)) (n needs, notices []*pgerr.Error, err error) {
	notify := tx.Notify
	defer func() { tx.Notify = notify }()
	tx.Notify = func(notice *pgerr.Error) { notices = append(notices, notice) }
	n, err = plan()
	return n, notices, err
}
