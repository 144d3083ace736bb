package catalog

import (
	"context"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// unconfirmedRestore is a hold on the whole lake, whose value is the time of the
// backup. It is kept among the options, where users see it, but none can set it.
const unconfirmedRestore Option = "unconfirmed_restore"

const restoreHold = "hold until the restore is confirmed (see metastore.confirm_restore)"

// LastSnapshotTime returns the time of the last snapshot.
func (c *Catalog) LastSnapshotTime() time.Time { return c.published.Load().snapshotTime }

// ReadThrough reads every row, so that the engine checks each block of the file.
func (tx *Tx) ReadThrough(ctx context.Context) error {
	tables, err := duck.Collect(ctx, tx.conn, "SELECT schema_name, table_name FROM duckdb_tables() WHERE NOT temporary",
		func(r duck.Row) string { return duck.Ident(r.Text(0)) + "." + duck.Ident(r.Text(1)) })
	if err != nil {
		return err
	}
	for _, table := range tables {
		if _, err := tx.conn.Exec(ctx, "SELECT max(hash(COLUMNS(*))) FROM "+table); err != nil {
			return err
		}
	}
	return nil
}

// HoldRestored puts a catalog that has come from a backup on hold. Its queued files
// may have been deleted since, which an undo must know.
func (tx *Tx) HoldRestored(ctx context.Context, taken time.Time) error {
	if err := tx.exec(ctx, "UPDATE pga_files_scheduled_for_deletion SET attempts = greatest(attempts, 1)"); err != nil {
		return err
	}
	return tx.SetOption(ctx, unconfirmedRestore, Lake, new(taken.UTC().Format(time.DateTime)+" UTC"))
}

// ConfirmRestore lifts that hold.
func (tx *Tx) ConfirmRestore(ctx context.Context) error {
	return tx.SetOption(ctx, unconfirmedRestore, Lake, nil)
}

// Unconfirmed returns nil, or for a lake that HoldRestored has put on hold, an error
// that tells what an admin must know before lifting it.
func (d *Definitions) Unconfirmed() *pgerr.Error {
	taken, held := d.Option(unconfirmedRestore, nil)
	if !held {
		return nil
	}
	return pgerr.New(pgerr.NotInPrerequisiteState, "this lake was restored from a backup, and nothing expires or is deleted until an admin confirms").
		WithDetail("All that came after %s is missing, legal holds, tags and erasures too. "+
			"So retention could delete what must be kept, and erased rows may be back.", taken).
		WithHint("Set those holds and tags again, run metastore.confirm_restore(accept_losses => true), and then repeat the erasures.")
}

// restoreHoldRows is a relation with a row if the restore is unconfirmed.
const restoreHoldRows = "(FROM pga_option WHERE option_name = '" + string(unconfirmedRestore) + "')"
