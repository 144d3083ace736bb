package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// write is what a transaction has done under the writer lock.
type write struct {
	head      // as it was when the lock was taken, but for nextFile
	dirty     bool
	redefined bool
	changes   []string        // of the snapshot; empty if there is none
	touched   map[ID]struct{} // tables whose catalog rows changed
	versioned map[ID]int64    // tables that have a version in the snapshot, with its rewrites
	// stats has the tables whose statistics changed, with nil where they must be read.
	stats map[ID]*tableStats
}

func newWrite(latest *state) *write {
	return &write{head: latest.head, touched: map[ID]struct{}{}, versioned: map[ID]int64{}, stats: map[ID]*tableStats{}}
}

// Snapshot returns the id of the snapshot that the locked transaction will
// make, if it makes one.
func (tx *Tx) Snapshot() SnapshotID { return tx.write.nextSnapshot }

// LastSnapshot returns the newest committed snapshot in the view.
func (tx *Tx) LastSnapshot() SnapshotID { return tx.view.nextSnapshot - 1 }

// exec runs statements that change the catalog. The writer lock must be held.
func (tx *Tx) exec(ctx context.Context, format string, args ...any) error {
	tx.write.dirty, tx.changes = true, tx.changes+1
	_, err := tx.conn.Exec(ctx, fmt.Sprintf(format, args...))
	return err
}

// insert adds rows to a catalog table. The writer lock must be held.
func (tx *Tx) insert(ctx context.Context, table string, fill func(*duck.Appender)) error {
	tx.write.dirty, tx.changes = true, tx.changes+1
	return tx.conn.Append(ctx, SchemaName, table, fill)
}

// define is exec for statements that change Definitions.
func (tx *Tx) define(ctx context.Context, format string, args ...any) error {
	if err := tx.exec(ctx, format, args...); err != nil {
		return err
	}
	defs, err := readDefinitions(ctx, tx.conn)
	if err != nil {
		return err
	}
	tx.write.redefined = true
	tx.view = &state{head: tx.view.head, defs: defs}
	return nil
}

// record adds to the list of the snapshot's changes.
func (tx *Tx) record(kind, object string) {
	if change := kind + ":" + object; !slices.Contains(tx.write.changes, change) {
		tx.write.changes = append(tx.write.changes, change)
	}
}

// depend fails if a table's catalog rows have changed since the view was fixed.
func (tx *Tx) depend(tables ...*Table) error {
	for _, t := range tables {
		if tx.catalog.changed[t.ID] > tx.view.commit {
			return stale("Table " + t.String())
		}
	}
	return nil
}

// touch is depend for tables whose catalog rows the transaction changes.
func (tx *Tx) touch(tables ...*Table) error {
	for _, t := range tables {
		tx.write.touched[t.ID] = struct{}{}
	}
	return tx.depend(tables...)
}

// Commit ends the transaction, keeping what it did. An error with SQLSTATE
// 40003 means that the outcome is unknown; any other, that it was rolled back.
func (tx *Tx) Commit(ctx context.Context) error {
	defer tx.Rollback()
	if err := tx.applyOnCommit(ctx); err != nil {
		return err
	}
	err := tx.commit(ctx)
	if err == nil {
		tx.temporary.committed = tx.temporary.open
	}
	return err
}

func (tx *Tx) commit(ctx context.Context) error {
	if !tx.Locked() || !tx.write.dirty {
		return commitOutcome(tx.refreshView())
	}
	next, err := tx.writeHead(ctx)
	if err != nil {
		return err
	}
	c := tx.catalog
	before := c.published.Load()
	c.published.Store(&state{head: before.head, defs: before.defs, committing: true})
	err = commitOutcome(tx.refreshView())
	if err != nil && !pgerr.Is(err, pgerr.StatementCompletionUnknown) {
		c.published.Store(&state{head: before.head, defs: before.defs, stamps: before.stamps, committing: before.committing})
		return err
	}
	for id := range tx.write.touched {
		c.changed[id] = next.commit
		delete(c.stats, id)
	}
	c.stamps = tx.write.stamped(c.stamps)
	next.stamps = c.stamps
	if err == nil {
		c.published.Store(next)
		maps.Copy(c.stats, tx.write.stats)
	}
	return err
}

func commitOutcome(err error) error {
	switch {
	case err == nil:
		return nil
	case pgerr.Is(err, pgerr.SerializationFailure):
		return stale("A heap table")
	case pgerr.Is(err, pgerr.UniqueViolation):
		return ErrKeyTaken
	}
	return pgerr.New(pgerr.StatementCompletionUnknown, "it is not known whether the transaction committed: %w", err)
}

// commitsKept is how many rows pga_commit may gather before it is trimmed.
const commitsKept = 64

// writeHead writes the snapshot, if there is one, and the commit's own row.
func (tx *Tx) writeHead(ctx context.Context) (*state, error) {
	next := &state{head: tx.write.head, defs: tx.view.defs}
	next.commit++
	if tx.write.redefined {
		next.definitions = next.commit
	}
	if len(tx.write.changes) > 0 {
		if now := tx.catalog.Now(); now.After(next.snapshotTime) {
			next.snapshotTime = now
		}
		if err := tx.writeSnapshot(ctx, next.head); err != nil {
			return nil, err
		}
		next.nextSnapshot++
	}
	if !tx.frozen && (next.commit%commitsKept == 0 || tx.write.redefined) {
		if err := tx.exec(ctx, "DELETE FROM pga_commit"); err != nil {
			return nil, err
		}
	}
	return next, tx.insert(ctx, "pga_commit", func(a *duck.Appender) {
		a.Int(int64(next.commit)).Int(int64(next.definitions)).Int(int64(next.nextSnapshot)).
			Int(tx.catalog.nextID.Load()).Int(int64(next.nextFile)).Int(tx.catalog.nextOperation.Load()).
			Time(next.snapshotTime)
	})
}

func (tx *Tx) writeSnapshot(ctx context.Context, h head) error {
	err := tx.insert(ctx, "pga_snapshot", func(a *duck.Appender) {
		a.Int(int64(h.nextSnapshot)).Time(h.snapshotTime).Int(int64(h.definitions)).
			Int(tx.catalog.nextID.Load()).Int(int64(h.nextFile)).Bool(true).Null().Null()
	})
	if err != nil {
		return err
	}
	return tx.insert(ctx, "pga_snapshot_changes", func(a *duck.Appender) {
		a.Int(int64(h.nextSnapshot)).Text(strings.Join(tx.write.changes, ",")).Text(tx.Author)
	})
}
