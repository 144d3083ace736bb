package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/dredge/dredge/duck"
)

// effect is how far a change goes. A version counts its rewrites, since an expiry
// can be undone only across versions that have none.
type effect uint8

const (
	appendOnly effect = iota
	// compaction ends files, and changes no row.
	compaction
	rewrite
)

func effectOf(kind string) effect {
	switch kind {
	case inserted:
		return appendOnly
	case Compacted:
		return compaction
	}
	return rewrite
}

// newVersion makes the transaction's snapshot a version of a table. Its number of
// rows is recorded when the snapshot is sealed.
func (tx *Tx) newVersion(ctx context.Context, t *Table, e effect) error {
	if err := tx.depend(t); err != nil {
		return err
	}
	if e != appendOnly {
		tx.held.Seize(rewriteClaims([]*Table{t})...)
	}
	b := tx.newBatch()
	if err := b.version(t, e); err != nil {
		return err
	}
	return b.writeRows(ctx)
}

// Version is a snapshot that changed a table.
type Version struct {
	Snapshot SnapshotID
	Expired  bool
}

// Snapshots is a set of snapshots.
type Snapshots struct {
	ids         []SnapshotID
	first, last SnapshotID // if ids is nil
}

// SnapshotsOf returns the set of some ids.
func SnapshotsOf(ids []SnapshotID) Snapshots { return Snapshots{ids: ids, first: 0, last: -1} }

// SnapshotsBetween returns the committed snapshots with from <= time < until.
// Times never go backwards, so they are a range of ids.
func (tx *Tx) SnapshotsBetween(ctx context.Context, from, until time.Time) (Snapshots, error) {
	var set Snapshots
	err := tx.conn.Each(ctx, fmt.Sprintf(`
		SELECT coalesce(min(snapshot_id), 0), coalesce(max(snapshot_id), -1) FROM pga_snapshot
		WHERE snapshot_time >= %s AND snapshot_time < %s`, duck.Instant(from), duck.Instant(until)),
		func(r duck.Row) error {
			set.first, set.last = SnapshotID(r.Int(0)), SnapshotID(r.Int(1))
			return nil
		})
	return set, err
}

// Last returns the newest snapshot of a range, or -1 if it is empty.
func (s Snapshots) Last() SnapshotID { return s.last }

// Contain returns a condition that says that a column is in the set.
func (s Snapshots) Contain(column string) string {
	if len(s.ids) > 0 {
		return column + " IN (SELECT unnest(" + duck.Ints(s.ids) + "))"
	}
	return fmt.Sprintf("%s BETWEEN %d AND %d", column, s.first, s.last)
}
