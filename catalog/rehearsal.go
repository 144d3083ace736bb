package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Now reads the transaction's clock, which is the catalog's unless it pretends.
func (tx *Tx) Now() time.Time {
	if tx.pretended != nil {
		return tx.pretended()
	}
	return tx.catalog.Now()
}

// Pretend sets the transaction's clock for a dry run, until what it returns is called.
func (tx *Tx) Pretend(now time.Time) (stop func()) {
	since := tx.catalog.Now()
	tx.pretended = func() time.Time { return now.UTC().Add(tx.catalog.Now().Sub(since)) }
	return func() { tx.pretended = nil }
}

// Rehearsal applies the plans of dry runs to the catalog alone, so that each of
// several can see what the one before would have done.
type Rehearsal struct{ tx *Tx }

// Rehearse does some work under the writer lock, and takes it all back. After an
// error the transaction must be rolled back, at least to an earlier savepoint, but
// the lock does not wait for that.
func (tx *Tx) Rehearse(ctx context.Context, work func(Rehearsal) error) error {
	before, err := tx.Savepoint(ctx)
	if err != nil {
		return err
	}
	if err := tx.Lock(ctx); err != nil {
		return err
	}
	tx.write.rehearsal = true
	err = work(Rehearsal{tx})
	return cmp.Or(err, tx.RollbackTo(context.WithoutCancel(ctx), before))
}

// Rehearsing reports whether the transaction is within Rehearse.
func (tx *Tx) Rehearsing() bool { return tx.Locked() && tx.write.rehearsal }

// Commit ends the open snapshot, as a commit would.
func (r Rehearsal) Commit(ctx context.Context) error {
	b := r.tx.newBatch()
	b.seal(r.tx.Author)
	return b.flush(ctx)
}

// Unwritten is the path of a file that a rehearsal only supposes.
const Unwritten = "unwritten"

// Expire applies an expiry. In the place of each mixed file it puts a likeness,
// with the share of the bytes that its remaining rows have.
func (r Rehearsal) Expire(ctx context.Context, plan *Expiry) error {
	if _, err := r.tx.ApplyExpiry(ctx, "", plan, nil); err != nil {
		return err
	}
	return r.tx.copyFiles(ctx, fmt.Sprintf(`
		SELECT data_file_id, '`+Unwritten+`' AS path, (file_size_bytes * (1 - rows_removed / record_count))::BIGINT AS file_size_bytes
		FROM %s WHERE end_snapshot IS NULL AND rows_removed < record_count`, plan.hits))
}

// Merge puts one likeness in the place of the inputs of a compaction.
func (r Rehearsal) Merge(ctx context.Context, t *Table, files []File) error {
	if err := r.tx.change(ctx, change{table: t, kind: Compacted, ended: files, rewrites: r.tx.view.stamps[t.ID].rewrites}); err != nil {
		return err
	}
	return r.tx.copyFiles(ctx, fmt.Sprintf("SELECT %d AS data_file_id, '%s' AS path, %d AS file_size_bytes", files[0].ID, Unwritten, TallyOf(files).Bytes))
}

// Restore applies a restoration, with a likeness in the place of each copy.
func (r Rehearsal) Restore(ctx context.Context, plan *Restoration) error {
	return r.tx.ApplyRestore(ctx, "", plan, slices.Repeat([]string{Unwritten}, len(plan.Wanted)))
}

// Sweep forgets the files that a sweep of some tables would delete, and the dropped
// tables that are then left with nothing.
func (r Rehearsal) Sweep(ctx context.Context, plan *Sweep, tables []*Table) error {
	err := r.tx.exec(ctx, "DELETE FROM pga_data_file WHERE data_file_id IN (SELECT data_file_id FROM %s WHERE status = '%s')", plan.files, WouldDelete)
	if err != nil {
		return err
	}
	if err := r.tx.DropLapsedTags(ctx); err != nil {
		return err
	}
	return r.tx.PurgeDropped(ctx, tables)
}
