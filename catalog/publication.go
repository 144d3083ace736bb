package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// PublishedTag is the tag that holds the version of a table that is published.
const PublishedTag = "iceberg"

// Publication is a version of a table that Iceberg metadata describes.
type Publication struct {
	Version SnapshotID
	// Path is that of its root file in the table's folder, and URI where engines find it.
	Path, URI string
	Files     []File // with Path, Size and Checksum
}

func (t Tag) publishes(table *Table) bool { return t.Name == PublishedTag && t.Table == table.ID }

// IsPublished reports whether a table has a publication.
func (d *Definitions) IsPublished(t *Table) bool {
	return slices.ContainsFunc(d.Tags, func(tag Tag) bool { return tag.publishes(t) })
}

// Publication returns a table's publication, which is zero if it has none.
func (tx *Tx) Publication(ctx context.Context, t *Table) (p Publication, err error) {
	err = tx.conn.Each(ctx, fmt.Sprintf("SELECT snapshot_id, root_uri, path, file_size_bytes, checksum_crc32 FROM pga_iceberg_file WHERE table_id = %d", t.ID),
		func(r duck.Row) error {
			if !r.Null(1) {
				p.Version, p.URI, p.Path = SnapshotID(r.Int(0)), r.Text(1), r.Text(2)
			}
			p.Files = append(p.Files, File{Path: r.Text(2), Size: r.Int(3), Checksum: uint32(r.Int(4))})
			return nil
		})
	return p, err
}

// Publish records a publication, in the place of any other.
func (tx *Tx) Publish(ctx context.Context, t *Table, p Publication) error {
	if err := tx.Unpublish(ctx, t); err != nil {
		return err
	}
	err := tx.insert(ctx, "pga_iceberg_file", func(a *duck.Appender) {
		for _, f := range p.Files {
			a.Int(int64(tx.write.nextFile)).Int(int64(t.ID)).Int(int64(p.Version)).Text(f.Path).Int(f.Size).Int(int64(f.Checksum))
			if tx.write.nextFile++; f.Path == p.Path {
				a.Text(p.URI)
			} else {
				a.Null()
			}
		}
	})
	if err != nil {
		return err
	}
	return tx.AddTags(ctx, []Tag{{Name: PublishedTag, Table: t.ID, Version: p.Version}})
}

// Unpublish ends a table's publication, if it has one. Its files
// become data files that no version sees, and so enter the queue by the usual rule.
func (tx *Tx) Unpublish(ctx context.Context, t *Table) error {
	if dropped, err := tx.DropTags(ctx, func(tag Tag) bool { return tag.publishes(t) }); err != nil || dropped == 0 {
		return err
	}
	// Engines may be reading until now, so the grace period of what it held begins now.
	err := tx.exec(ctx, `
		UPDATE pga_files_scheduled_for_deletion SET schedule_start = %[2]s WHERE data_file_id IN (
			SELECT data_file_id FROM pga_data_file, (SELECT max(snapshot_id) AS version FROM pga_iceberg_file WHERE table_id = %[1]d)
			WHERE table_id = %[1]d AND begin_snapshot <= version AND version < end_snapshot);
		INSERT INTO pga_data_file
		SELECT data_file_id, snapshot_id, snapshot_id, table_id, data_file_id, path, true, 'iceberg', 0, file_size_bytes,
		       NULL, checksum_crc32, NULL, NULL
		FROM pga_iceberg_file WHERE table_id = %[1]d;
		DELETE FROM pga_iceberg_file WHERE table_id = %[1]d`, t.ID, duck.Instant(tx.catalog.Now()))
	if err != nil {
		return err
	}
	return tx.enqueue(ctx, "("+tx.unseenFiles([]*Table{t}, noFiles, noVersions)+")")
}

// checkUnpublished fails if the transaction has published its own version of a
// table. A further change could end a file that the metadata names and no tag holds.
func (tx *Tx) checkUnpublished(t *Table) error {
	for _, tag := range tx.view.defs.Tags {
		if tag.publishes(t) && tag.Version == tx.Snapshot() {
			return pgerr.New(pgerr.ObjectInUse, "cannot change table %s, because this transaction has changed and then published it", t).
				WithHint("Publish it last, or commit first.")
		}
	}
	return nil
}
