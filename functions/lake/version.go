package lake

import (
	"context"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// CheckIssued fails unless a snapshot has been committed at some time.
func (tx *Tx) CheckIssued(id catalog.SnapshotID) error {
	if id < 0 || id > tx.LastSnapshot() {
		return pgerr.New(pgerr.InvalidParameterValue, "snapshot %d does not exist", id).
			WithDetail("The newest snapshot is %d.", tx.LastSnapshot()).
			WithHint("metastore.history lists the snapshots of each table.")
	}
	return nil
}

// VersionAt returns a table as of a snapshot, if that is still readable.
func (tx *Tx) VersionAt(ctx context.Context, t *catalog.Table, snapshot catalog.SnapshotID) (Version, error) {
	if err := tx.CheckIssued(snapshot); err != nil {
		return Version{}, err
	}
	versions, err := tx.Versions(ctx, []*catalog.Table{t}, snapshot)
	found, ok := versions[t.ID]
	switch {
	case err != nil:
		return Version{}, err
	case len(t.ColumnsAt(snapshot)) == 0:
		return Version{}, pgerr.New(pgerr.UndefinedTable, "table %s did not exist at snapshot %d", t, snapshot)
	case !ok || !tx.Readable(t, found):
		return Version{}, pgerr.New(pgerr.SnapshotTooOld, "the version of table %s at snapshot %d has expired", t, snapshot).
			WithHint("metastore.history shows which versions can still be read.")
	}
	return Version{t, found.Snapshot}, nil
}

// VersionAtTime returns a table as it was at a time.
func (tx *Tx) VersionAtTime(ctx context.Context, t *catalog.Table, at time.Time) (Version, error) {
	until, err := tx.SnapshotsBetween(ctx, time.Time{}, at.Add(time.Microsecond))
	if err != nil {
		return Version{}, err
	}
	if until.Last() < 0 {
		return Version{}, pgerr.New(pgerr.UndefinedTable, "table %s did not exist at that time", t)
	}
	return tx.VersionAt(ctx, t, until.Last())
}

// VersionAtTag returns the version of a table that a tag keeps.
func (tx *Tx) VersionAtTag(t *catalog.Table, name string) (Version, error) {
	for _, tag := range tx.Definitions().Tags {
		if tag.Name == name && tag.Table == t.ID && tag.Active(tx.Now()) {
			return Version{t, tag.Version}, nil
		}
	}
	return Version{}, pgerr.New(pgerr.UndefinedObject, "table %s has no tag %q", t, name).WithHint("metastore.tags lists the tags.")
}

// ErrDropped says how a dropped table can still be read.
func ErrDropped(t *catalog.Table) error {
	return pgerr.New(pgerr.UndefinedTable, "table %s was dropped in snapshot %d", t, t.Dropped).
		WithHint("metastore.table_at('#%d', %d) reads it as it last was, and metastore.undrop_table('#%[1]d') brings it back.", t.ID, t.Dropped-1)
}

// Undrop brings a dropped table back under a name, and returns its rows. The writer lock must be held.
func (tx *Tx) Undrop(ctx context.Context, kind string, t *catalog.Table, name Name) (int64, error) {
	if t.Dropped == tx.Snapshot() {
		return 0, pgerr.New(pgerr.NotInPrerequisiteState, "table %s was dropped by this transaction", t).WithHint("Roll back instead.")
	}
	schema, err := tx.Vacancy(ctx, name)
	if pgerr.Is(err, pgerr.DuplicateTable) || pgerr.Is(err, pgerr.InvalidSchemaName) {
		return 0, pgerr.From(err).WithHint("Give the table another name with new_name => 'schema.name'.")
	} else if err != nil {
		return 0, err
	}
	last, err := tx.VersionAt(ctx, t, t.Dropped-1)
	if err != nil {
		return 0, err
	}
	alone, err := tx.DroppedAlone(ctx, t)
	if err != nil {
		return 0, err
	}
	rows, err := tx.Tx.Undrop(ctx, kind, t, last.At, schema.ID, name.Name)
	if err == nil && !alone {
		err = tx.recheck(ctx, t, last.At)
	}
	if err == nil && tx.Definitions().Owner(t.ID) == 0 { // its owner has been dropped too
		err = tx.own(ctx, t.ID)
	}
	return rows, err
}

// recheck tries the checks of a table that has just been brought back. The transaction
// that dropped it also changed it, so they may be newer than its rows and its columns.
func (tx *Tx) recheck(ctx context.Context, dropped *catalog.Table, last catalog.SnapshotID) error {
	t := tx.Definitions().Table(dropped.ID)
	suited, rest := dropped.ChecksAt(last)
	if len(rest) > 0 {
		if err := tx.Tx.SetChecks(ctx, t, suited); err != nil {
			return err
		}
	}
	for _, check := range rest {
		tx.Notify(pgerr.Warning("table %s comes back without check constraint %q", t, check.Name).
			WithDetail("It uses a column that was added or changed by the transaction that dropped the table."))
	}
	return tx.validate(ctx, tx.Definitions().Table(t.ID), suited)
}
