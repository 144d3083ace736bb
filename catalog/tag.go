package catalog

import (
	"time"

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

const selectTags = "SELECT tag_name, table_id, snapshot_id, expires_at FROM pga_tag ORDER BY ALL"

func (d *Definitions) readTag(r duck.Row) error {
	d.Tags = append(d.Tags, Tag{r.Text(0), ID(r.Int(1)), SnapshotID(r.Int(2)), r.Time(3)})
	return nil
}

// activeTags returns a relation with the rows of pga_tag that have not run out.
func (tx *Tx) activeTags() string {
	return "(SELECT * FROM pga_tag WHERE expires_at IS NULL OR expires_at > " + duck.Instant(tx.catalog.Now()) + ")"
}

// Readable reports whether a version is unexpired or tagged.
func (tx *Tx) Readable(t *Table, v Version) bool {
	for _, tag := range tx.view.defs.Tags {
		if tag.Table == t.ID && tag.Version == v.Snapshot && tag.Active(tx.catalog.Now()) {
			return true
		}
	}
	return !v.Expired
}
