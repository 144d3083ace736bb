package retention

import (
	"context"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// scrubPatience is how long a scrub waits for open transactions, unless lock_timeout is less.
const scrubPatience = 10 * time.Second

// Scrub is scrub. It returns the number of erasures that it has completed.
func Scrub(ctx context.Context, tx *lake.Tx) (int64, error) {
	if !tx.Lone {
		return 0, pgerr.New(pgerr.ActiveTransaction, "metastore.scrub cannot run inside a transaction block")
	}
	// Its own view would be in the way.
	if err := tx.Commit(ctx); err != nil {
		return 0, err
	}
	return scrub(ctx, tx, true)
}

// scrubIfAwaited ends a checkpoint. It runs after the commit, where a failure is a warning,
// and is added to the checkpoint's record.
func scrubIfAwaited(tx *lake.Tx, checkpoint catalog.OperationID) {
	tx.AfterCommit(func(ctx context.Context) error {
		_, failure := scrub(ctx, tx, false)
		if failure == nil || ctx.Err() != nil {
			return failure
		}
		// The message is kept nowhere, since it may quote a row.
		code := pgerr.From(failure).Code
		warning := catalog.Detail{Warning: "could not scrub the catalog: SQLSTATE " + string(code)}
		err := settle(tx.Lake, briefly, func(s settler) error {
			return s.commit(ctx, func() error { return s.tx.Explain(ctx, checkpoint, []catalog.Detail{warning}) })
		})
		tx.Lake.Logger.Warn("a checkpoint could not scrub the catalog", "sqlstate", code, "recorded", err == nil)
		return failure
	})
}

func scrub(ctx context.Context, caller *lake.Tx, always bool) (completed int64, err error) {
	patience := scrubPatience
	if caller.LockTimeout > 0 {
		patience = min(patience, caller.LockTimeout)
	}
	err = settle(caller.Lake, patience, func(s settler) error {
		s.tx.Author = caller.Author
		if err := s.clear(ctx); err != nil {
			return err
		}
		// Only these are sure to be out of the catalog's rows before it is copied.
		waiting, err := s.tx.ErasuresToScrub(ctx)
		if err != nil {
			return err
		}
		if always || len(waiting) > 0 {
			if err := s.scrub(ctx, waiting, caller.Notify); err != nil {
				return err
			}
		}
		completed, err = s.complete(ctx)
		return err
	})
	return completed, err
}

func (s settler) scrub(ctx context.Context, waiting []catalog.OpenErasure, notify func(*pgerr.Error)) error {
	l := s.tx.Lake
	began := l.Catalog.Now()
	pause, err := l.Catalog.Scrub(ctx, s.tx.LockTimeout)
	if err != nil {
		return err
	}
	l.Logger.Info("scrubbed the catalog", "pause", pause.Round(time.Millisecond))
	notify(pgerr.Notice("scrubbed the catalog"))
	ids := make([]catalog.ErasureID, len(waiting))
	for i, e := range waiting {
		ids[i] = e.ID
	}
	return s.commit(ctx, func() error {
		if err := s.tx.MarkScrubbed(ctx, ids); err != nil {
			return err
		}
		_, err := s.tx.RecordOperation(ctx, catalog.Operation{Kind: "scrub", Began: began})
		return err
	})
}
