package catalog

import (
	"context"
	"fmt"
)

// LastErasure returns the first version of a table that is free of every erasure
// made on it, or zero if it has had none. No older version may be made current again.
func (tx *Tx) LastErasure(ctx context.Context, t *Table) (SnapshotID, error) {
	// An erasure from before they were recorded shows only in the files that it left queued.
	first, err := tx.conn.Int(ctx, fmt.Sprintf(`
		SELECT max(snapshot_id) FROM (
			SELECT snapshot_id FROM pga_erasure WHERE table_id = %[1]d
			UNION ALL
			SELECT end_snapshot FROM pga_data_file WHERE table_id = %[1]d
			AND data_file_id IN (SELECT data_file_id FROM pga_files_scheduled_for_deletion WHERE erased))`, t.ID))
	return SnapshotID(first), err
}
