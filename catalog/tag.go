package catalog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// Tag keeps one version of one table readable. A tag on the whole lake is one
// Tag for each table, all with the same name.
type Tag struct {
	Name    string
	Table   ID
	Version SnapshotID
	Expires time.Time // zero for never
}

// Active reports whether the tag has not yet run out.
func (t Tag) Active(now time.Time) bool { return t.Expires.IsZero() || t.Expires.After(now) }

func (d *Definitions) readTag(r pga.Tag) error {
	d.Tags = append(d.Tags, Tag{r.Name, ID(r.Table), SnapshotID(r.Snapshot), r.Expires})
	return nil
}

// activeTags returns a relation with the rows of pga_tag that have not run out.
func (tx *Tx) activeTags() string {
	return "(SELECT * FROM pga_tag WHERE expires_at IS NULL OR expires_at > " + duck.Instant(tx.Now()) + ")"
}

// Readable reports whether a version is unexpired or tagged.
func (tx *Tx) Readable(t *Table, v Version) bool {
	for _, tag := range tx.view.defs.Tags {
		if tag.Table == t.ID && tag.Version == v.Snapshot && tag.Active(tx.Now()) {
			return true
		}
	}
	return !v.Expired
}

// Versions returns each table's newest version at or before a snapshot.
func (tx *Tx) Versions(ctx context.Context, tables []*Table, snapshot SnapshotID) (map[ID]Version, error) {
	versions := map[ID]Version{}
	return versions, tx.conn.Each(ctx, fmt.Sprintf(`
		SELECT table_id, max(snapshot_id), arg_max(expired_at IS NOT NULL, snapshot_id)
		FROM pga_table_version WHERE %s AND snapshot_id <= %d GROUP BY table_id`, inTables(tables), snapshot), func(r duck.Row) error {
		versions[ID(r.Int(0))] = Version{SnapshotID(r.Int(1)), r.Bool(2)}
		return nil
	})
}

// AddTags records tags on unexpired versions.
func (tx *Tx) AddTags(ctx context.Context, tags []Tag) error {
	rows := make([]pga.Tag, len(tags))
	for i, tag := range tags {
		if err := tx.depend(tx.view.defs.Table(tag.Table)); err != nil {
			return err
		}
		rows[i] = pga.Tag{Name: tag.Name, Table: int64(tag.Table), Snapshot: int64(tag.Version), Created: tx.Now(), Expires: tag.Expires}
	}
	return declare(ctx, tx, rows...)
}

// DropTags removes the tags that match, and returns their number. A reader that
// began under a tag may be newer than its queued files, so they count as queued now.
func (tx *Tx) DropTags(ctx context.Context, match func(Tag) bool) (int64, error) {
	tags := slices.DeleteFunc(slices.Clone(tx.view.defs.Tags), func(tag Tag) bool { return !match(tag) })
	if len(tags) == 0 {
		return 0, nil
	}
	values := duck.Join(tags, func(tag Tag) string { return fmt.Sprintf("(%s, %d, %d)", duck.Quote(tag.Name), tag.Table, tag.Version) })
	return int64(len(tags)), tx.define(ctx, `
		UPDATE pga_files_scheduled_for_deletion SET commit_id = %[2]d WHERE data_file_id IN (
			SELECT data_file_id FROM pga_data_file JOIN (VALUES %[1]s) g(name, table_id, version) USING (table_id)
			WHERE begin_snapshot <= version AND version < end_snapshot);
		DELETE FROM pga_tag USING (VALUES %[1]s) g(name, tagged, version) WHERE tag_name = name AND table_id = tagged`,
		values, tx.write.commit+1)
}

// DropLapsedTags removes the tags that have run out.
func (tx *Tx) DropLapsedTags(ctx context.Context) error {
	now := tx.Now()
	_, err := tx.DropTags(ctx, func(tag Tag) bool { return !tag.Active(now) })
	return err
}
