package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// batch turns changes into rows, and writes each table of the catalog once however
// many changes and snapshots it has. The writer lock must be held.
type batch struct {
	tx *Tx

	layouts    []*Layout
	versions   []pga.Version
	files      []pga.DataFile
	fileStats  []pga.FileColumnStats
	partitions []pga.PartitionValue
	origins    []pga.FileOrigin
	deletions  []pga.Deletion
	sources    []pga.Source
	operations []pga.Operation
	details    []pga.OperationDetail
	snapshots  []pga.Snapshot
	summaries  []pga.SnapshotChanges
	commits    []pga.Commit
	// ended is files that have their rows already, and endedIn the snapshot of each.
	ended   []FileID
	endedIn []SnapshotID
	// mend is statements on the versions that have their rows already.
	mend strings.Builder

	// drafts gives the place in files of each provisional id, and opened that in
	// versions of each table in the open snapshot.
	drafts map[FileID]int
	opened map[ID]int
	tables map[ID]*batchedTable
}

// batchedTable is a table whose files change.
type batchedTable struct {
	*Table
	stats tableStats
	// before is what the catalog's rows say of its columns.
	before map[ID]ColumnStats
	// recount says that the statistics of its columns cannot be told from the old ones.
	recount bool
	// requeue says that files may have ended which no version ever saw.
	requeue bool
}

func (tx *Tx) newBatch() *batch {
	return &batch{tx: tx, drafts: map[FileID]int{}, opened: map[ID]int{}, tables: map[ID]*batchedTable{}}
}

// apply adds changes to the open snapshot.
func (b *batch) apply(ctx context.Context, changes []change) error {
	for _, c := range changes {
		if c.operation.ID != 0 {
			b.operations = append(b.operations, c.operation)
		}
		b.details = append(b.details, c.details...)
		if err := b.noteSources(ctx, c); err != nil {
			return err
		}
		if c.table == nil || c.search != nil || c.forgets != 0 {
			continue
		}
		t, err := b.table(ctx, b.tx.view.defs.Table(c.table.ID))
		if err != nil {
			return err
		}
		b.tx.record(c.kind, fmt.Sprint(t.ID))
		// Deletions leave the statistics of columns as they are.
		if len(c.ended) > 0 {
			_, changedBefore := b.tx.write.versioned[t.ID]
			t.recount, t.requeue = true, t.requeue || changedBefore
		}
		if err := b.version(t.Table, effectOf(c.kind)); err != nil {
			return err
		}
		b.end(t, c.ended)
		b.remove(t, c.deletions)
		b.add(t, c.addedTo(t.Table))
	}
	return nil
}

func (b *batch) table(ctx context.Context, t *Table) (*batchedTable, error) {
	if known := b.tables[t.ID]; known != nil {
		return known, nil
	}
	stats, err := b.tx.tableStats(ctx, t)
	if err != nil {
		return nil, err
	}
	b.tables[t.ID] = &batchedTable{Table: t, stats: stats, before: maps.Clone(stats.columns)}
	return b.tables[t.ID], nil
}

// version makes the open snapshot a version of a table.
func (b *batch) version(t *Table, e effect) error {
	if err := b.tx.checkUnpublished(t); err != nil {
		return err
	}
	before, exists := b.tx.write.versioned[t.ID]
	b.tx.write.versioned[t.ID] = before
	if e != appendOnly {
		b.tx.write.versioned[t.ID]++
	}
	var rewrites int64
	if e == rewrite {
		rewrites = 1
	}
	switch i, opened := b.opened[t.ID]; {
	case opened:
		b.versions[i].Rewrites += rewrites
	case !exists:
		b.opened[t.ID] = len(b.versions)
		b.versions = append(b.versions, pga.Version{Table: int64(t.ID), Snapshot: int64(b.tx.Snapshot()), Rewrites: rewrites})
	case e == rewrite:
		fmt.Fprintf(&b.mend, "UPDATE pga_table_version SET rewrites = rewrites + 1 WHERE table_id = %d AND snapshot_id = %d;", t.ID, b.tx.Snapshot())
	}
	return nil
}

func (b *batch) end(t *batchedTable, files []File) {
	for _, f := range files {
		t.stats.rows, t.stats.size = t.stats.rows-f.Live(), t.stats.size-f.Size
		if i, own := b.drafts[f.ID]; own {
			b.files[i].End = int64(b.tx.Snapshot())
		} else {
			b.ended, b.endedIn = append(b.ended, f.ID), append(b.endedIn, b.tx.Snapshot())
		}
	}
}

func (b *batch) add(t *batchedTable, files []NewFile) {
	w, table, layouts := b.tx.write, int64(t.ID), map[*Layout]ID{}
	for _, f := range files {
		id, origin := int64(w.nextFile), soleOrigin(f.Origins, w.nextSnapshot)
		w.nextFile++
		if layouts[f.Layout] == 0 {
			layouts[f.Layout] = b.layoutID(t.Table, f.Layout)
		}
		b.drafts[f.ID] = len(b.files)
		b.files = append(b.files, pga.DataFile{
			ID: id, Begin: int64(w.nextSnapshot), Table: table, Order: id, Path: f.Path, Relative: true, Format: "parquet", Rows: f.Rows,
			Size: f.Size, FirstRow: t.stats.nextRow, Checksum: int64(f.Checksum), Layout: int64(layouts[f.Layout]), Origin: int64(origin),
		})
		t.stats.rows, t.stats.size, t.stats.nextRow = t.stats.rows+f.Rows, t.stats.size+f.Size, t.stats.nextRow+f.Rows
		for i, s := range f.Stats {
			column := t.Columns[i]
			b.fileStats = append(b.fileStats, pga.FileColumnStats{
				File: id, Table: table, Column: int64(column.ID), Size: s.Size, Values: s.Values, Nulls: s.Nulls, Min: s.Min, Max: s.Max, NaN: s.NaN,
			})
			t.recount = t.recount || !t.stats.merge(column, s)
		}
		for i, value := range f.Partition {
			b.partitions = append(b.partitions, pga.PartitionValue{
				File: id, Table: table, Index: int64(i), Value: value, Partitioning: int64(cmp.Or(f.Partitioning, t.Partitioning.ID)),
			})
		}
		for each, rows := range f.Origins {
			if origin == 0 {
				b.origins = append(b.origins, pga.FileOrigin{File: id, Table: table, Origin: int64(each), Rows: rows})
			}
		}
	}
}

// layoutID returns the id of a table's layout, which it records if it is new.
func (b *batch) layoutID(t *Table, l *Layout) ID {
	text := l.Key()
	if known := b.tx.view.defs.layoutOf(t, text); known != nil {
		return known.id
	}
	recorded := *l
	recorded.id, recorded.table, recorded.text = b.tx.catalog.NewID(), t.ID, text
	b.layouts = append(b.layouts, &recorded)
	b.tx.setDefinitions(b.tx.view.defs.withLayout(&recorded))
	return recorded.id
}

// seal ends the open snapshot, if there is one, and opens the next.
func (b *batch) seal(author string) {
	c, w := b.tx.catalog, b.tx.write
	if len(w.changes) == 0 {
		return
	}
	if now := b.tx.Now(); now.After(w.snapshotTime) {
		w.snapshotTime = now
	}
	id := int64(w.nextSnapshot)
	b.snapshots = append(b.snapshots, pga.Snapshot{
		ID: id, Time: w.snapshotTime, Definitions: int64(w.definitionsID()), NextID: c.nextID.Load(), NextFile: int64(w.nextFile), Visible: true,
	})
	b.summaries = append(b.summaries, pga.SnapshotChanges{Snapshot: id, Changes: strings.Join(w.changes, ","), Author: author})
	if w.stamps == nil && len(w.versioned) > 0 {
		w.stamps = map[ID]stamp{}
		maps.Copy(w.stamps, w.view.stamps)
	}
	for table, rewrites := range w.versioned {
		w.stamps[table] = stamp{w.stamps[table].versions + 1, w.stamps[table].rewrites + rewrites}
		if i, opened := b.opened[table]; opened {
			b.versions[i].Rows = b.tables[table].stats.rows
		}
	}
	if len(b.opened) < len(w.versioned) {
		fmt.Fprintf(&b.mend, `
			UPDATE pga_table_version v SET record_count = s.record_count
			FROM pga_table_stats s WHERE v.table_id = s.table_id AND v.snapshot_id = %d;`, id)
	}
	w.nextSnapshot++
	w.changes = nil
	clear(w.versioned)
	clear(b.opened)
}

// flush writes the batch, which is then spent, and the statistics of its tables. It issues
// no id, since the row of the commit may be among those that it writes.
func (b *batch) flush(ctx context.Context) error {
	if err := b.writeRows(ctx); err != nil {
		return err
	}
	return b.writeTables(ctx)
}

func (b *batch) writeRows(ctx context.Context) error {
	tx := b.tx
	layouts := make([]pga.Layout, len(b.layouts))
	for i, l := range b.layouts {
		layouts[i] = pga.Layout{ID: int64(l.id), Table: int64(l.table), Text: l.text}
	}
	if len(b.ended) > 0 {
		fmt.Fprintf(&b.mend, `
			UPDATE pga_data_file SET end_snapshot = e.snapshot FROM (SELECT unnest(%s) AS id, unnest(%s) AS snapshot) e
			WHERE data_file_id = e.id AND data_file_id BETWEEN %d AND %d;`,
			duck.Ints(b.ended), duck.Ints(b.endedIn), slices.Min(b.ended), slices.Max(b.ended))
	}
	inserts := []func() error{
		func() error { return insert(ctx, tx, layouts...) },
		func() error { return insert(ctx, tx, b.versions...) },
		func() error { return insert(ctx, tx, b.files...) },
		func() error { return insert(ctx, tx, b.fileStats...) },
		func() error { return insert(ctx, tx, b.partitions...) },
		func() error { return insert(ctx, tx, b.origins...) },
		func() error { return insert(ctx, tx, b.sources...) },
		func() error { return b.writeDeletions(ctx) },
		func() error { return insert(ctx, tx, b.operations...) },
		func() error { return insert(ctx, tx, b.details...) },
		func() error { return insert(ctx, tx, b.snapshots...) },
		func() error { return insert(ctx, tx, b.summaries...) },
		func() error { return insert(ctx, tx, b.commits...) },
	}
	err := tx.conn.Together(ctx, inserts...)
	if err != nil || b.mend.Len() == 0 {
		return err
	}
	return tx.exec(ctx, "%s", b.mend.String())
}

func (b *batch) writeTables(ctx context.Context) error {
	var merged []*batchedTable
	var recount, requeue []*Table
	for _, id := range slices.Sorted(maps.Keys(b.tables)) {
		t := b.tables[id]
		if t.recount {
			recount = append(recount, t.Table)
		} else {
			merged = append(merged, t)
		}
		if t.requeue {
			requeue = append(requeue, t.Table)
		}
	}
	if err := b.tx.writeStats(ctx, merged); err != nil {
		return err
	}
	if err := b.tx.Recount(ctx, recount...); err != nil || len(requeue) == 0 {
		return err
	}
	return b.tx.enqueueUnseen(ctx, requeue...)
}
