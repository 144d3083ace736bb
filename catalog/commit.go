package catalog

import (
	"context"
	"maps"
	"slices"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/redo"
	"github.com/dredge/dredge/pgerr"
)

// Commit ends the transaction, keeping what it did. An error with SQLSTATE
// 40003 means that the outcome is unknown; any other, that it was rolled back.
func (tx *Tx) Commit(ctx context.Context) error {
	defer tx.Rollback()
	if tx.log.Broken() {
		return redo.ErrLost
	}
	if err := tx.applyOnCommit(ctx); err != nil {
		return err
	}
	if err := tx.commitWork(ctx); err != nil {
		return err
	}
	tx.temporary.committed = tx.temporary.open
	if tx.Locked() && tx.write.redefined {
		tx.held.Truncate(0)
		tx.catalog.deletions.stopHeld(ctx, tx.write.view.defs)
	}
	return nil
}

func (tx *Tx) commitWork(ctx context.Context) error {
	if len(tx.pending) > 0 && tx.log.Empty() {
		return tx.submit(ctx)
	}
	if len(tx.pending) > 0 {
		// Its changes must commit with its heap rows, and so on its own connection.
		if err := tx.lock(ctx, false); err != nil {
			return err
		}
	}
	if err := tx.catalog.published.Load().checkUnerased(tx.copied); err != nil {
		return err
	}
	if !tx.Locked() || !tx.write.dirty {
		return tx.commitEngine()
	}
	b := tx.newBatch()
	b.seal(tx.Author)
	return tx.publish(ctx, b)
}

// set is a transaction that has nothing but changes to lake tables.
type set struct {
	author  string
	changes []change
	copied  []read
}

func (s set) rewrites() bool {
	return slices.ContainsFunc(s.changes, func(c change) bool { return c.kind != inserted })
}

// submit hands the transaction to the committer.
func (tx *Tx) submit(ctx context.Context) error {
	if err := tx.commitView(); err != nil {
		return err
	}
	tx.Unpin()
	tx.pin.Release()
	if err := tx.lockChanged(ctx); err != nil {
		return err
	}
	return tx.catalog.queue.Submit(ctx, set{tx.Author, tx.pending, tx.copied}, func(ctx context.Context) (func(), error) {
		before := tx.held.Len()
		return func() { tx.held.Truncate(before) }, tx.awaitWriter(ctx)
	})
}

// commitGroup gives each set that can follow those before it a snapshot of its
// own, and commits them together. The writer lock must be held.
func (c *Catalog) commitGroup(sets []set) []error {
	// No one client's cancel may fail the others.
	ctx, tx := context.Background(), c.committer
	defer tx.Rollback()
	refusals := make([]error, len(sets))
	err := func() error {
		newest, err := c.resolve(ctx)
		if err != nil {
			return err
		}
		tx.write = newWrite(newest)
		// To optimize the statements of an append takes longer than to run them.
		if err := tx.conn.Optimize(slices.ContainsFunc(sets, set.rewrites)); err != nil {
			return err
		}
		if err := tx.open(ctx); err != nil {
			return err
		}
		judge, b := tx.newJudge(), tx.newBatch()
		var admitted []change
		for i, s := range sets {
			refusals[i] = newest.checkUnerased(s.copied)
			if refusals[i] == nil {
				refusals[i] = tx.admit(ctx, judge, s.changes, admitted)
			}
			if refusals[i] != nil {
				continue
			}
			if err := b.apply(ctx, s.changes); err != nil {
				return err
			}
			b.seal(s.author)
			admitted = append(admitted, s.changes...)
		}
		if admitted == nil {
			return nil
		}
		return tx.publish(ctx, b)
	}()
	for i := range refusals {
		if refusals[i] == nil {
			refusals[i] = err
		}
	}
	return refusals
}

// commitsKept is how many rows pga_commit may gather before it is trimmed.
const commitsKept = 64

// publish writes a last batch, commits, and only then shows the new state. Nothing
// else changes what the catalog has in memory.
func (tx *Tx) publish(ctx context.Context, b *batch) error {
	c, w := tx.catalog, tx.write
	if w.rehearsal {
		return pgerr.New(pgerr.FailedTransaction, "a dry run was cut short, so the transaction was rolled back")
	}
	next := &link{state: &state{head: w.head, defs: tx.view.defs, stamps: tx.view.stamps, erased: w.erasedAfter()}}
	next.commit, next.definitions = w.commit+1, w.definitionsID()
	if w.stamps != nil {
		next.stamps = w.stamps
	}
	if next.commit%commitsKept == 0 || w.redefined {
		if err := tx.exec(ctx, "DELETE FROM pga_commit"); err != nil {
			return err
		}
	}
	b.commits = []pga.Commit{{
		ID: int64(next.commit), Definitions: int64(next.definitions), NextSnapshot: int64(next.nextSnapshot), NextID: c.nextID.Load(),
		NextFile: int64(next.nextFile), NextOperation: c.nextOperation.Load(), SnapshotTime: next.snapshotTime,
	}}
	err := b.flush(ctx)
	if err != nil {
		return err
	}
	last := c.published.Load()
	last.next.Store(next)
	switch err = tx.commitEngine(); {
	case err == nil:
		c.published.Store(next)
		maps.Copy(c.stats, w.stats)
		if c.onCommit != nil {
			c.onCommit()
		}
	case pgerr.Is(err, pgerr.StatementCompletionUnknown):
		clear(c.stats)
		for _, op := range w.sweeps {
			c.Abandon(op)
		}
		_, _ = c.resolve(context.WithoutCancel(ctx)) // or else the next holder of the lock does
	default:
		last.next.Store(nil)
	}
	return err
}

// definitionsID returns what head.definitions will be after the commit.
func (w *write) definitionsID() CommitID {
	if w.redefined {
		return w.commit + 1
	}
	return w.definitions
}

func (tx *Tx) commitEngine() error {
	if tx == tx.catalog.committer || tx.Uncommitted() {
		tx.catalog.Scarce()
	}
	switch err := tx.catalog.heaps.during(tx.held.Claims(), tx.commitView); {
	case err == nil || pgerr.Is(err, pgerr.FailedTransaction):
		return err
	case duck.LogFull(err):
		return pgerr.New(pgerr.DiskFull, "the disk of the data folder has no room for the commit, so the transaction was rolled back").
			WithDetail("%v.", err)
	case pgerr.Is(err, pgerr.SerializationFailure):
		return stale("A heap table")
	case pgerr.Is(err, pgerr.UniqueViolation):
		return ErrKeyTaken
	default:
		return pgerr.New(pgerr.StatementCompletionUnknown, "it is not known whether the transaction committed: %w", err)
	}
}
