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
		if tag.Name == name && tag.Table == t.ID && tag.Active(tx.Lake.Catalog.Now()) {
			return Version{t, tag.Version}, nil
		}
	}
	return Version{}, pgerr.New(pgerr.UndefinedObject, "table %s has no tag %q", t, name).WithHint("metastore.tags lists the tags.")
}
